// The load stage for camera formats: pixels as 8-bit RGB. core/plan.py gives the layouts.

// `chroma` is U and V, less 128.
First to_rgb(int luma, ivec2 chroma) {
    ivec3 rgb = ivec3(max(luma, params.yuv_offset) * params.yuv_y + ((1 << 19) - params.yuv_offset * params.yuv_y));
    rgb.x += params.yuv_r_v * chroma.y;
    rgb.y += params.yuv_g_u * chroma.x;
    rgb.y += params.yuv_g_v * chroma.y;
    rgb.z += params.yuv_b_u * chroma.x;
    return First(clamp(rgb >> 20, 0, 255), 0);
}

#if !BY_PIXEL
// Once aligned, `chroma` starts with the pair of the run's first pixel, and `later` with its second's.
struct Run {
    Words luma, chroma, later;
};

int chroma_offset(int start, int row) {
    return start - ((start - item.src_offset) & 1) + (item.src_height + (row >> 1)) * item.src_row_stride;
}

Run fetch_run(int start, int row) {
    Run run;
    run.chroma = run.later = fetch_words(chroma_offset(start, row));
    run.luma = fetch_words(start + row * item.src_row_stride);
    return run;
}

Run align_run(Run run, int start, int row) {
    run.luma = align_words(run.luma, start + row * item.src_row_stride);
    run.chroma = align_words(run.chroma, chroma_offset(start, row));
    UNROLL for (int w = 0; w < RUN_WORDS; ++w) run.chroma.words[w] ^= 0x80808080u;
    uint bits = uint((start - item.src_offset) & 1) * 16u;
    UNROLL for (int w = 0; w < RUN_WORDS; ++w) {
        run.later.words[w] = funnel(run.chroma.words[w], run.chroma.words[min(w + 1, RUN_WORDS - 1)], bits);
    }
    return run;
}

ivec2 chroma_pair(uint word, int pixel) {
    ivec2 pair = ivec2(bitfieldExtract(int(word), (pixel & 2) * 8, 8), bitfieldExtract(int(word), (pixel & 2) * 8 + 8, 8));
    return FORMAT == FORMAT_NV12 ? pair : ivec2(pair.y, pair.x);
}

#define CHROMA_WORD(run, p) ((p) % 2 == 0 ? run.chroma.words[(p) / 4] : run.later.words[(p) / 4])
#define RUN_PIXEL(run, p) to_rgb(RUN_ELEMENT(run.luma, p), chroma_pair(CHROMA_WORD(run, p), p))

#else
// The bytes from `offset` to the end of its word.
int load_bytes(int offset) { return int(load_vector(offset >> 2) >> ((offset & 3) * 8)); }
int load_byte(int offset) { return load_bytes(offset) & 0xFF; }

#if SRC_SPREAD
#define X_BYTES params.src_pixel_stride
#elif FORMAT == FORMAT_YUYV
#define X_BYTES 2
#else
#define X_BYTES 1
#endif

// Two bytes that are neighbours, unless the tensor is padded between them.
ivec2 load_pair(int offset, int apart) {
#if SRC_ALIGN >= 2 && !SRC_SPREAD
    return ivec2(load_bytes(offset)) >> ivec2(0, 8) & 0xFF;
#else
    return ivec2(load_byte(offset), load_byte(offset + apart));
#endif
}

int offset_of(int x, int row) { return item.src_offset + row * item.src_row_stride + x * X_BYTES; }

// An array row holds two of I420's chroma rows.
int load_i420(int x, int line) {
    return load_byte(offset_of((line & 1) * (item.src_width >> 1) + (x >> 1), item.src_height + (line >> 1)));
}

ivec3 load_yuv(int x, int row) {
#if FORMAT == FORMAT_YUYV
    int offset = offset_of(x & ~1, row), apart = item.src_channel_stride;
    ivec2 even = load_pair(offset, apart), odd = load_pair(offset + X_BYTES, apart);
    return ivec3((x & 1) == 0 ? even.x : odd.x, even.y, odd.y);
#elif FORMAT == FORMAT_I420
    return ivec3(load_byte(offset_of(x, row)), load_i420(x, row >> 1), load_i420(x, (row + item.src_height) >> 1));
#else
    ivec2 pair = load_pair(offset_of(x & ~1, item.src_height + (row >> 1)), X_BYTES);
    return ivec3(load_byte(offset_of(x, row)), FORMAT == FORMAT_NV12 ? pair : ivec2(pair.y, pair.x));
#endif
}

First load_pixel(Column column, int tap, int row) {
    ivec3 yuv = load_yuv(column.start + tap, row);
    return to_rgb(yuv.x, ivec2(yuv.y, yuv.z) - 128);
}
#endif
