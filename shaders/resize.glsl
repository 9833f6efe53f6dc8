// Load, filter across, filter down, store: one strip of one unit for each invocation.
#include "params.glsl"
#include "math.glsl"
#include "columns.glsl"
#include "load.glsl"
#include "encode.glsl"
#include "store.glsl"
#include "rows.glsl"
#include "walk.glsl"

// The strip's rows above and below the content.
void fill_rows() {
#if BORDER
    ivec4 pixels[COLUMNS];
    for (int c = 0; c < COLUMNS; ++c) pixels[c] = columns[c].stored_fill;
    for (int row = first_row; row < end_row; ++row) {
        if (row < item.top || row >= item.top + item.height) store_unit(row, pixels);
    }
#endif
}

void main() {
    if (!find_strip()) return;
    open_item();
    open_columns();
    fill_rows();
    int first = max(first_row - item.top, 0), end = min(end_row - item.top, item.height);
    if (first < end) walk(first, end);
}
