// The store stage: from a filtered pixel to the bits of its channels.

#if DST_TYPE == TYPE_U8
#define DST_LIMITS 0, 255
#elif DST_TYPE == TYPE_S8
#define DST_LIMITS -128, 127
#elif DST_TYPE == TYPE_U16
#define DST_LIMITS 0, 65535
#else
#define DST_LIMITS -32768, 32767
#endif

// Some drivers' packHalf2x16 turns overflow into NaN, or lets it spill into the other half.
int half_bits(float value) {
#if EXACT_HALF_PACKING
    return int(packHalf2x16(vec2(value, 0.0f)));
#else
    int bits = floatBitsToInt(value), magnitude = bits & 0x7FFFFFFF;
    int special = (bits >> 16 & 0x8000) | (magnitude > 0x7F800000 ? 0x7E00 : 0x7C00);
    return magnitude >= 0x477FF000 ? special : int(packHalf2x16(vec2(value, 0.0f))); // from 65520 up
#endif
}

int bfloat_bits(float value) {
    int bits = floatBitsToInt(value);
    return (bits & 0x7FFFFFFF) > 0x7F800000 ? 0x7FC0 : (bits + 0x7FFF + (bits >> 16 & 1)) >> 16;
}

ivec4 encode(vec4 value) {
#if DST_TYPE == TYPE_F32
    return floatBitsToInt(value);
#elif DST_TYPE == TYPE_F16
    return ivec4(half_bits(value.x), half_bits(value.y), half_bits(value.z), half_bits(value.w));
#elif DST_TYPE == TYPE_BF16
    return ivec4(bfloat_bits(value.x), bfloat_bits(value.y), bfloat_bits(value.z), bfloat_bits(value.w));
#elif AFFINE || ROUND_AWAY
    return clamp(ivec4(round_to_whole(clamp(value, -1e9f, 1e9f))) + params.zero_point, DST_LIMITS);
#else
    // Adding 1.5 * 2^23 rounds to even and leaves the integer in the low bits. A conversion
    // instruction runs at an eighth of the rate on NVIDIA.
    const ivec2 limits = ivec2(DST_LIMITS);
    return floatBitsToInt(clamp(value, float(limits.x), float(limits.y)) + 12582912.0f);
#endif
}

ivec4 encode(ivec4 value) {
#if DST_IS_FLOAT
    return encode(vec4(value));
#elif MATH == MATH_COPY || DST_BYTES == 4 || (NARROW_AFTER && DST_TYPE == SRC_TYPE)
    return value;
#else
    return clamp(value, DST_LIMITS);
#endif
}

ivec4 finish_pixel(Second sum, Column column) {
    Second pixel = end_second_pass(sum);
#if UNPREMULTIPLY
    Second straight = over_alpha(pixel, pixel[ALPHA_LANE]);
    straight[ALPHA_LANE] = pixel[ALPHA_LANE];
    pixel = ALPHA_APART == 1 && column.channel == params.last_channel ? pixel : straight;
#endif
    const ivec4 order = ivec4(DST_ORDER);
    Second ordered = Second(pixel[order.x], pixel[order.y], pixel[order.z], pixel[order.w]);
#if AFFINE
    ivec4 bits = encode(vec4(ordered) * params.gain + params.bias);
#else
    ivec4 bits = encode(ordered);
#endif
#if BORDER
    bits = column.inside ? bits : column.stored_fill;
#endif
    return bits;
}
