// Load, filter across, filter down, store: one strip of one unit for each invocation.
#include "params.glsl"
#include "math.glsl"
#include "columns.glsl"
#include "load.glsl"
#include "encode.glsl"
#include "store.glsl"
#include "rows.glsl"
#if WALK == WALK_TEAM
#include "team.glsl"
#endif
#include "walk.glsl"

// Fills the strip where it lies outside the content, and says whether any of the unit lies inside.
bool fill_rows() {
#if BORDER
    bool inside = false;
    ivec4 pixels[COLUMNS];
    UNROLL for (int c = 0; c < COLUMNS; ++c) {
        inside = inside || columns[c].inside;
        pixels[c] = columns[c].stored_fill;
    }
    for (int row = first_row; row < end_row; ++row) {
        if (!inside || row < item.top || row >= item.top + item.height) store_unit(row, pixels);
    }
    return inside;
#else
    return true;
#endif
}

void main() {
    if (!find_strip()) return;
#if WALK == WALK_TEAM
    image *= params.teams;
    open_item();
    ivec2 rows = open_team();
    walk(rows.x, rows.y);
#else
    open_item();
    open_columns();
    int first = max(first_row - item.top, 0), end = min(end_row - item.top, item.height);
    if (fill_rows() && first < end) walk(first, end);
#endif
}
