// Doubling 16-bit planes: read four values and write each twice, on two rows. No table is needed.
#include "params.glsl"

SOURCE_BUFFER(1, Src, uvec2, src);
OUTPUT_BUFFER(2, Dst, uvec4, dst);

void main() {
    if (!find_strip()) return;
    open_item();
    for (int row = first_row; row < end_row; row += 2) { // strips start on even rows
        uvec2 four = src[((item.src_offset + (row >> 1) * item.src_row_stride) >> 3) + unit];
        uvec4 eight = (uvec4(four.x, four.x, four.y, four.y) >> uvec4(0u, 16u, 0u, 16u) & 0xFFFFu) * 0x10001u;
        int at = ((dst_image_offset + row * params.dst_row_stride) >> 4) + unit;
        dst[at] = eight;
        if (row + 1 < end_row) dst[at + (params.dst_row_stride >> 4)] = eight;
    }
}
