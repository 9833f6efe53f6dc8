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

// Some compilers round, saturate and pack two bytes in one instruction. `pack_piece` then does the saturating.
#define SATURATES_BYTES (PACKS_BYTES && DST_TYPE == TYPE_U8 && !(SECOND_IS_INT || AFFINE || ROUND_AWAY || BORDER || PIECE_ROWS))

// Rounds to the nearest float16, ties to even. packHalf2x16 may round any way: AMD's rounds toward
// zero, and ANGLE's turns overflow into NaN.
int half_bits(float value) {
#if EXACT_HALF_PACKING
    return int(packHalf2x16(vec2(value, 0.0f)));
#else
    int bits = floatBitsToInt(value), magnitude = bits & 0x7FFFFFFF;
    // The exponent's bias goes from 127 to 15, and 13 bits are rounded off. From 65520 up it is infinite.
    int normal = min((magnitude - 0x38000000 + 0xFFF + (magnitude >> 13 & 1)) >> 13, 0x7C00);
    // Below 2^-14 a float16 counts steps of 2^-24, which is the last place of a float just over 0.5.
    int subnormal = floatBitsToInt(abs(value) + 0.5f) - 0x3F000000;
    int rounded = magnitude < 0x38800000 ? subnormal : normal;
    return (bits >> 16 & 0x8000) | (magnitude > 0x7F800000 ? 0x7E00 : rounded);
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
#elif SATURATES_BYTES
    return round_to_int(value);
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
#if RELOADS_FILLS
    if (!column.inside) bits = STORED_FILL(column);
#elif BORDER
    bits = column.inside ? bits : STORED_FILL(column);
#endif
    return bits;
}
