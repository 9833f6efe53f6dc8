// Copies a texture into a buffer, rows packed. OpenGL ES can read back only a few formats, but sample all.
// Each invocation owns one word of the output.

layout(local_size_x = 128) in;
layout(binding = 0) uniform highp SAMPLER src;
layout(std430, binding = 2) writeonly restrict buffer Dst { uint dst[]; };

uniform int first_word;
uniform int words;

const int PER_WORD = 32 / BITS;

uint stored_bits(ivec2 at, int channel) {
#if INTEGER
    return uint(texelFetch(src, at, 0)[channel]);
#else
    highp vec4 texel = texelFetch(src, at, 0);
    highp float value = texel[channel];
#if SRGB
    // Sampling decoded the colour; the user's numbers are the encoded ones.
    if (channel < 3) value = value <= 0.0031308 ? 12.92 * value : 1.055 * pow(value, 1.0 / 2.4) - 0.055;
#endif
#if NORMALISED_MAX
    return uint(int(roundEven(value * float(NORMALISED_MAX))));
#elif BITS == 16
    return packHalf2x16(vec2(value, 0.0));
#else
    return floatBitsToUint(value);
#endif
#endif
}

void main() {
    int word = int(gl_GlobalInvocationID.x);
    if (word >= words) return;
    ivec2 size = textureSize(src, 0);
    uint bits = 0u;
    for (int part = 0; part < PER_WORD; ++part) {
        int element = (first_word + word) * PER_WORD + part;
        int pixel = min(element / CHANNELS, size.x * size.y - 1);
        uint value = stored_bits(ivec2(pixel % size.x, pixel / size.x), element % CHANNELS);
        bits |= (value & (0xFFFFFFFFu >> (32 - BITS))) << (part * BITS);
    }
    dst[word] = bits;
}
