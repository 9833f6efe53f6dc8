// The load stage for camera formats: one pixel as 8-bit RGB. core/plan.py gives the layouts.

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
    int offset = offset_of(x & ~1, row), apart = params.src_channel_stride;
    ivec2 even = load_pair(offset, apart), odd = load_pair(offset + X_BYTES, apart);
    return ivec3((x & 1) == 0 ? even.x : odd.x, even.y, odd.y);
#elif FORMAT == FORMAT_I420
    return ivec3(load_byte(offset_of(x, row)), load_i420(x, row >> 1), load_i420(x, (row + item.src_height) >> 1));
#else
    ivec2 pair = load_pair(offset_of(x & ~1, item.src_height + (row >> 1)), X_BYTES);
    return ivec3(load_byte(offset_of(x, row)), FORMAT == FORMAT_NV12 ? pair : pair.yx);
#endif
}

First load_pixel(Column column, int tap, int row) {
    ivec3 yuv = load_yuv(column.start + tap, row) - ivec3(params.yuv_offset, 128, 128);
    ivec3 rgb = ivec3(max(yuv.x, 0) * params.yuv_y + (1 << 19));
    rgb += ivec3(params.yuv_r_v * yuv.z, params.yuv_g_u * yuv.y + params.yuv_g_v * yuv.z, params.yuv_b_u * yuv.y);
    return First(clamp(rgb >> 20, 0, 255), 0);
}
