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
// PIECE_ROWS needs its rows in order, so there those below the content wait for a second call.
bool fill_rows(bool second) {
#if BORDER
    bool inside = false;
    ivec4 pixels[COLUMNS];
    UNROLL for (int c = 0; c < COLUMNS; ++c) {
        inside = inside || columns[c].inside;
        pixels[c] = STORED_FILL(columns[c]);
    }
    for (int row = first_row; row < end_row; ++row) {
        bool above = !inside || row < item.top, below = !above && row >= item.top + item.height;
        if (PIECE_ROWS == 0 ? above || below : second ? below : above) store_unit(row, pixels);
    }
    return inside;
#else
    return true;
#endif
}

#if SRC_GUARD
bool nears_an_end(int first, int end, int images) {
    int last_images = (WALK == WALK_TEAM ? params.team_images : params.images) - params.guard_images;
    bool in_first = image < params.guard_images, in_last = image + images > last_images;
    if (!in_first && !in_last) return false;
    ivec2 rows = source_rows(first, end);
    return (in_first && min(rows.x, rows.y) < params.guard_rows)
        || (in_last && max(rows.x, rows.y) > item.src_height - params.guard_rows);
}
#else
#define open_guard(near)
#endif

void walk_guarded(int first, int end) { CHECKED_IF(!CHECKS_BURSTS && near_an_end, walk(first, end)) }

void main() {
    if (!find_strip()) return;
#if WALK == WALK_TEAM
    image *= params.teams;
    open_item();
    open_guard(nears_an_end(first_row, end_row, params.teams));
    ivec2 rows = open_team();
    walk_guarded(rows.x, rows.y);
#else
    open_item();
#if ITEMISED
    if (item.slot < 0) return; // it only rounds the number of items up
    SELECT_PAGE(src, item.src_page);
#endif
#if ITEMISED && SRC_BUFFERS > 1
    SELECT_PAGE(second_src, u_plane.page);
#endif
#if ITEMISED && SRC_BUFFERS > 2
    SELECT_PAGE(third_src, v_plane.page);
#endif
#if PATCH_SIZE // the grid suits the largest picture, and each writes only the patches that it touches
    end_row = min(end_row, (item.height + PATCH_SIZE - 1) / PATCH_SIZE * PATCH_SIZE);
    if (first_row >= end_row || unit * COLUMNS / PATCH_SIZE * PATCH_SIZE >= item.width) return;
#endif
    open_columns();
    int first = max(first_row - item.top, 0), end = min(end_row - item.top, item.height);
    if (fill_rows(false) && first < end) {
        open_guard(nears_an_end(first, end, 1));
        walk_guarded(first, end);
    }
    if (PIECE_ROWS != 0) fill_rows(true);
#endif
}
