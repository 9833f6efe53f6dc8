// The load stage for camera formats: one pixel as 8-bit RGB. core/plan.py gives the layouts.

// The bytes from `offset` to the end of its word.
int load_bytes(int offset) { return int(load_vector(offset >> 2) >> ((offset & 3) * 8)); }
int load_byte(int offset) { return load_bytes(offset) & 0xFF; }

ivec2 load_pair(int offset) {
#if SRC_ALIGN >= 2
    return ivec2(load_bytes(offset)) >> ivec2(0, 8) & 0xFF;
#else
    return ivec2(load_byte(offset), load_byte(offset + 1));
#endif
}

int row_offset(int row) { return item.src_offset + row * item.src_row_stride; }

// An array row holds two of I420's chroma rows.
int i420_offset(int line) { return row_offset(item.src_height + (line >> 1)) + (line & 1) * (item.src_width >> 1); }

ivec3 load_yuv(int x, int row) {
#if FORMAT == FORMAT_YUYV
    int offset = row_offset(row) + 2 * (x & ~1);
    ivec2 even = load_pair(offset), odd = load_pair(offset + 2);
    return ivec3((x & 1) == 0 ? even.x : odd.x, even.y, odd.y);
#elif FORMAT == FORMAT_I420
    int u = i420_offset(row >> 1), v = i420_offset((row + item.src_height) >> 1);
    return ivec3(load_byte(row_offset(row) + x), load_byte(u + (x >> 1)), load_byte(v + (x >> 1)));
#else
    ivec2 pair = load_pair(row_offset(item.src_height + (row >> 1)) + (x & ~1));
    return ivec3(load_byte(row_offset(row) + x), FORMAT == FORMAT_NV12 ? pair : pair.yx);
#endif
}

First load_pixel(Column column, int tap, int row) {
    ivec3 yuv = load_yuv(column.start + tap, row) - ivec3(params.yuv_offset, 128, 128);
    ivec3 rgb = ivec3(max(yuv.x, 0) * params.yuv_y + (1 << 19));
    rgb += ivec3(params.yuv_r_v * yuv.z, params.yuv_g_u * yuv.y + params.yuv_g_v * yuv.z, params.yuv_b_u * yuv.y);
    return First(clamp(rgb >> 20, 0, 255), 0);
}
