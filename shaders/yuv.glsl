// The load stage for YUV: a run of each component, and from them pixels as RGB.
// Every format is a few build options, which gpu/plan/variant.py describes.

// With fewer buffers than three, the last holds what is left.
#define U_SOURCE 1
#define V_SOURCE 2
#define ONE_CHROMA_RUN (U_AT != V_AT)

struct Run {
    Words y, u, v;
    // Two pixels that share their chroma may be the run's first and second, or its second and third.
    // These start with the second pixel's chroma.
    Words later_u, later_v;
};

int luma_offset(int x, int row) { return item.src_offset + x * LUMA_STEP + row * item.src_row_stride; }

int chroma_offset(Chroma plane, int x, int row) {
    return plane.offset + (x >> CHROMA_X_SHIFT) * CHROMA_STEP + (row >> CHROMA_Y_SHIFT) * plane.row_stride;
}

Run fetch_run(int x, int row) {
    Run run;
    run.u = run.v = run.later_u = run.later_v = fetch_words(U_SOURCE, chroma_offset(u_plane, x, row));
#if !ONE_CHROMA_RUN
    run.v = fetch_words(V_SOURCE, chroma_offset(v_plane, x, row));
#endif
    run.y = fetch_words(0, luma_offset(x, row));
    return run;
}

// With its top bit flipped, a sample read as a signed number is itself less half its range.
Words align_chroma(Words run, int offset) {
    const uint top_bits = SAMPLE_BITS == 8 ? 0x80808080u : 0x10001u << (SAMPLE_LOW_BIT + SAMPLE_BITS - 1);
    run = align_words(run, offset);
    UNROLL for (int w = 0; w < RUN_WORDS; ++w) run.words[w] ^= top_bits;
    return run;
}

// If `x` is odd, without the first sample.
Words second_pixel_on(Words run, int x) {
    UNROLL for (int w = 0; w < RUN_WORDS; ++w) {
        uint next = run.words[min(w + 1, RUN_WORDS - 1)];
#if CHROMA_STEP == 4
        run.words[w] = (x & 1) != 0 ? next : run.words[w];
#else
        run.words[w] = funnel(run.words[w], next, uint(x & 1) * uint(8 * CHROMA_STEP));
#endif
    }
    return run;
}

Run align_run(Run run, int x, int row) {
    run.y = align_words(run.y, luma_offset(x, row));
    run.u = run.later_u = align_chroma(run.u, chroma_offset(u_plane, x, row));
#if CHROMA_X_SHIFT
    run.later_u = second_pixel_on(run.u, x);
#endif
#if ONE_CHROMA_RUN
    run.v = run.u, run.later_v = run.later_u;
#else
    run.v = run.later_v = align_chroma(run.v, chroma_offset(v_plane, x, row));
#if CHROMA_X_SHIFT
    run.later_v = second_pixel_on(run.v, x);
#endif
#endif
    return run;
}

// `u` and `v` are less half their range. core/pixel_formats.py defines the matrix.
First to_rgb(int y, int u, int v) {
    const int fraction_bits = 8 * (SRC_BYTES - 1), one_half = 1 << (19 - fraction_bits);
    ivec3 rgb = ivec3(max(y, params.yuv_offset) * params.yuv_y + (one_half - params.yuv_offset * params.yuv_y));
    rgb.x += params.yuv_r_v * v;
    rgb.y += params.yuv_g_u * u;
    rgb.y += params.yuv_g_v * v;
    rgb.z += params.yuv_b_u * u;
    ivec4 pixel = ivec4(clamp(rgb >> (20 - fraction_bits), 0, 255 << fraction_bits), 0);
    return MATH == MATH_SUBNORMAL ? first_from_bits(pixel) : First(pixel);
}

// Pixel `p` of an aligned run. These are macros, so that every index is a constant once loops unroll.
#define SAMPLE_AT(Type, run, byte) int(bitfieldExtract(Type(run.words[(byte) / 4]), (byte) % 4 * 8 + SAMPLE_LOW_BIT, SAMPLE_BITS))
#define CHROMA_BYTE(p, at) (((p) >> CHROMA_X_SHIFT) * CHROMA_STEP + at)
#define CHROMA_OF(run, later, p, at) ((p) % 2 == 0 ? SAMPLE_AT(int, run, CHROMA_BYTE(p, at)) : SAMPLE_AT(int, later, CHROMA_BYTE(p, at)))
#define RUN_PIXEL(run, p) to_rgb(SAMPLE_AT(uint, run.y, (p) * LUMA_STEP), CHROMA_OF(run.u, run.later_u, p, U_AT), CHROMA_OF(run.v, run.later_v, p, V_AT))
