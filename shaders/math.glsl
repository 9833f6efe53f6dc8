// The arithmetic of the two passes. A pixel is four lanes; compilers drop the unused ones.

#define FIRST_IS_INT (MATH == MATH_MIXED || MATH == MATH_FIXED || MATH == MATH_COPY)
#define SECOND_IS_INT (MATH == MATH_FIXED || MATH == MATH_COPY)

#if FIRST_IS_INT
#define First ivec4
#else
#define First vec4
#endif
#if SECOND_IS_INT
#define Second ivec4
#else
#define Second vec4
#endif

#if ALPHA_APART
#define ALPHA_LANE 1
#else
#define ALPHA_LANE (CHANNELS - 1)
#endif

// Tables hold integers, or the bits of floats.
#if FIRST_IS_INT
ivec4 first_from_bits(ivec4 bits) { return bits; }
#else
vec4 first_from_bits(ivec4 bits) { return intBitsToFloat(bits); }
#endif
#if SECOND_IS_INT
ivec4 second_from_bits(ivec4 bits) { return bits; }
#else
vec4 second_from_bits(ivec4 bits) { return intBitsToFloat(bits); }
#endif

// Near float32's limits a partial sum could overflow where the result does not. So sources that can get
// there are filtered at a quarter of their size.
#define QUARTERED (MATH == MATH_FLOAT && SRC_TYPE >= TYPE_F32 && NARROW_BETWEEN == 0)
#if QUARTERED
#define TO_SUM_SCALE(value) ((value) * 0.25f)
#else
#define TO_SUM_SCALE(value) (value)
#endif

// ES 3.1 has no `precise`. No compiler can fuse or reorder across an XOR with a uniform.
vec4 rounded(vec4 value) { return intBitsToFloat(floatBitsToInt(value) ^ params.zero); }

void add_tap(INOUT(ivec4) sum, int weight, ivec4 value) {
#if MATH == MATH_COPY
    sum = X_SHARED == 0 ? value : sum | weight & value; // in a shared run, weights are masks
#else
    sum += weight * value;
#endif
}

void add_tap(INOUT(vec4) sum, int weight_bits, vec4 value) {
    float weight = intBitsToFloat(weight_bits);
#if SRC_IS_FLOAT
    if (weight == 0.0f) return; // zero times NaN or Inf would be NaN
#endif
#if MATH == MATH_STRICT
    sum = rounded(sum + rounded(weight * value));
#else
    sum += weight * value;
#endif
}

void add_second_tap(INOUT(Second) sum, int weight, Second value) {
#if MATH == MATH_COPY
    sum = value;
#elif PRODUCT_SHIFT
    sum += ((weight & 0xFFFF) * value) >> PRODUCT_SHIFT;
    if (weight > 0xFFFF) sum += ((weight >> 16) * value) >> PRODUCT_SHIFT; // two taps on an edge row
#else
    add_tap(sum, weight, value);
#endif
}

#if MATH == MATH_FIXED
#define FIRST_START ivec4(params.first_bias)
#define SECOND_START ivec4(params.second_bias)
#else
#define FIRST_START First(0)
#define SECOND_START Second(0)
#endif

ivec4 narrow(ivec4 value) { return clamp(value, params.lowest, params.highest); }
vec4 narrow(vec4 value) { return clamp(value, float(params.lowest), float(params.highest)); }

vec4 round_to_whole(vec4 value) {
#if ROUND_AWAY
    vec4 whole = trunc(value);
    return whole + trunc(2.0f * (value - whole));
#else
    return roundEven(value);
#endif
}

Second end_first_pass(First sum) {
#if MATH == MATH_FIXED && NARROW_BETWEEN
    return narrow(sum >> params.first_shift);
#elif MATH == MATH_FIXED
    return sum >> params.first_shift;
#elif NARROW_BETWEEN
    return narrow(floor(rounded(sum) + 0.5f));
#else
    return Second(sum);
#endif
}

Second end_second_pass(Second sum) {
#if MATH == MATH_FIXED
    sum >>= params.second_shift;
#elif MATH == MATH_STRICT
    sum = rounded(sum * params.sum_gain);
#elif QUARTERED
    // A finite sum stops at the limits. The term that is too small to count carries Inf and NaN.
    sum = clamp(sum, -8.50705867e37f, 8.50705867e37f) * 4.0f + sum * 7.4505806e-9f;
#endif
#if NARROW_AFTER && SECOND_IS_INT
    sum = narrow(sum);
#elif NARROW_AFTER
    sum = narrow(round_to_whole(sum));
#endif
    return sum;
}

// Fixed point premultiplies in 8 bits, as Pillow does.
ivec4 times_alpha(ivec4 colour, int alpha) {
    ivec4 product = colour * alpha + 128;
    return (product + (product >> 8)) >> 8;
}
vec4 times_alpha(vec4 colour, float alpha) { return colour * alpha; }

ivec4 over_alpha(ivec4 colour, int alpha) {
    return alpha == 0 ? colour : ivec4(min(uvec4(255 * colour) / uint(max(alpha, 1)), 255u));
}
vec4 over_alpha(vec4 colour, float alpha) { return alpha <= 0.0f ? vec4(0.0f) : colour / alpha; }
