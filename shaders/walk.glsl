// The vertical pass: the ways to walk down a strip of the content. Sums stay in registers.

#if WALK != WALK_TEAM
// `outside` is the border's weight in the second pass.
void store_row(int y, Row sum, int outside) {
    ivec4 pixels[COLUMNS];
#if BORDER && MATH != MATH_COPY && WALK != WALK_Y_FIRST
    if (outside != 0) {
        Row fill;
        UNROLL for (int c = 0; c < COLUMNS; ++c) fill.pixels[c] = SECOND_FILL(columns[c]);
        add_row(sum, outside, fill);
    }
#endif
    UNROLL for (int c = 0; c < COLUMNS; ++c) {
#if BORDER && MATH != MATH_COPY && WALK == WALK_Y_FIRST
        if (columns[c].outside != 0) add_second_tap(sum.pixels[c], columns[c].outside, SECOND_FILL(columns[c]));
#endif
        pixels[c] = finish_pixel(sum.pixels[c], columns[c]);
    }
    store_unit(item.top + y, pixels);
}
#endif

// One output row's line of the table.
struct Taps {
    int start, outside;
#if Y_TAPS
    int weights[Y_TAPS];
#else
    int at;
#endif
};

#if Y_TAPS
#define Y_COUNT Y_TAPS
#define Y_WEIGHT(taps, tap) taps.weights[tap]

Taps load_taps(int y) {
    ivec4 vectors[TABLE_VECTORS(Y_TAPS)];
    UNROLL for (int v = 0; v < TABLE_VECTORS(Y_TAPS); ++v) vectors[v] = tables[item.y_table + y * TABLE_VECTORS(Y_TAPS) + v];
    Taps taps;
    taps.start = vectors[0].x + item.src_top;
    taps.outside = vectors[0].y;
    UNROLL for (int tap = 0; tap < Y_TAPS; ++tap) taps.weights[tap] = vectors[(tap + 2) / 4][(tap + 2) % 4];
    return taps;
}
#else
#define Y_COUNT item.y_taps
#define Y_WEIGHT(taps, tap) lane_of(tables[taps.at + (tap >> 2)], tap)

int lane_of(ivec4 vector, int index) {
    ivec2 pair = (index & 2) == 0 ? ivec2(vector.x, vector.y) : ivec2(vector.z, vector.w);
    return (index & 1) == 0 ? pair.x : pair.y;
}

Taps load_taps(int y) {
    int at = item.y_table + y * ((item.y_taps + 7) >> 2);
    ivec4 header = tables[at];
    Taps taps;
    taps.start = header.x + item.src_top;
    taps.outside = header.y;
    taps.at = at + 1;
    return taps;
}
#endif

// Among crops some shrink and some grow. A filter keeps about as many rows open either way.
#define SCATTERS (WALK == WALK_SCATTER || WALK == WALK_TEAM || (WALK == WALK_EITHER && item.y_taps > Y_TAPS))

// The first and the end of the source rows that a strip reads, if the table's starts ascend.
ivec2 source_rows(int first, int end) {
    if (SCATTERS) return ivec2(tables[item.y_table + first].x, tables[item.y_table + end - 1].y) + item.src_top;
    return ivec2(load_taps(first).start, load_taps(end - 1).start + item.y_taps);
}

// An item's table may have fewer taps than were compiled in.
#define ROW_OF(taps, tap) (taps.start + (ITEMISED == 1 && Y_TAPS > 0 ? min(tap, item.y_taps - 1) : tap))

#if WALK == WALK_DIRECT
// Each output row filters its own source rows: right when few are shared.
void walk(int first, int end) {
    for (int y = first; y < end; ++y) {
        Taps taps = load_taps(y);
        Row sum = zero_row();
        UNROLL for (int tap = 0; tap < Y_COUNT; ++tap) add_row(sum, Y_WEIGHT(taps, tap), filter_row(ROW_OF(taps, tap)));
        store_row(y, sum, taps.outside);
    }
}

#elif WALK != WALK_Y_FIRST
int first_output, next_output, end_output;
Row open_rows[Y_TAPS];

void shift_open_rows(bool opaquely) {
    UNROLL for (int open = 1; open < Y_TAPS; ++open) {
        open_rows[open - 1] = open_rows[open];
#if UNROLLED
        UNROLL for (int c = 0; c < COLUMNS && opaquely; ++c) open_rows[open - 1].pixels[c] = OPAQUE_COPY(open_rows[open].pixels[c]);
#endif
    }
}

// Enlarging: keep the last Y_TAPS filtered rows, and gather each output row from them.
void add_to_ring(int slot) {
    shift_open_rows(false);
    open_rows[Y_TAPS - 1] = filter_next_row(slot);
}

void store_from_ring(Taps taps) {
    Row sum = zero_row();
    UNROLL for (int tap = 0; tap < Y_TAPS; ++tap) add_row(sum, taps.weights[tap], open_rows[tap]);
    store_row(next_output, sum, taps.outside);
}

// Shrinking: add each filtered row to the Y_TAPS outputs that are open. The table has (first row,
// end row, outside, how far on row 0's weights would be) for each output, and then each source
// row's weights for the outputs open at it.
#define ROW_VECTORS ((Y_TAPS + 3) / 4)
#if WALK == WALK_TEAM
#define SCATTER_TABLE staged
#else
#define SCATTER_TABLE tables
#endif

int headers, row_weights; // where those two parts start

void scatter_row(int slot) {
    ivec4 weights[ROW_VECTORS];
    UNROLL for (int v = 0; v < ROW_VECTORS; ++v) weights[v] = SCATTER_TABLE[row_weights + next_row * ROW_VECTORS + v];
    Row row = filter_next_row(slot);
    UNROLL for (int open = 0; open < Y_TAPS; ++open) add_row(open_rows[open], weights[open / 4][open % 4], row);
}

void store_oldest(int outside) {
    if (next_output >= first_output) store_row(next_output, open_rows[0], outside);
    shift_open_rows(true);
    open_rows[Y_TAPS - 1] = zero_row();
}

#if UNROLLED
#include "unrolled.glsl"
#else
void walk_ring() {
    for (; next_output < end_output; ++next_output) {
        Taps taps = load_taps(next_output);
        skip_rows_before(taps.start);
        while (next_row < taps.start + Y_TAPS) add_to_ring(0);
        store_from_ring(taps);
    }
}

void walk_scatter() {
    for (; next_output < end_output; ++next_output) {
        ivec4 header = SCATTER_TABLE[headers + next_output];
        while (next_row < item.src_top + header.y) scatter_row(0);
        store_oldest(header.z);
    }
}
#endif

void walk(int first, int end) {
    first_output = next_output = first, end_output = end;
    UNROLL for (int open = 0; open < Y_TAPS; ++open) open_rows[open] = zero_row();
    if (SCATTERS) {
        ivec4 top = tables[item.y_table + first];
        headers = item.y_table;
        row_weights = item.y_table + first + top.w - item.src_top * ROW_VECTORS;
        start_rows(item.src_top + top.x, item.src_top + max(tables[item.y_table + end - 1].y - 1, 0));
        // The outputs above the strip that share its first rows are walked too, but not stored.
        next_output = max(first - Y_TAPS + 1, 0);
#if WALK == WALK_TEAM
        headers = stage(headers, next_output, end, 0);
        row_weights = stage(row_weights, next_row * ROW_VECTORS, (last_row + 1) * ROW_VECTORS, end - next_output);
        group_barrier();
#endif
        walk_scatter();
    } else {
        start_rows(load_taps(first).start, load_taps(end - 1).start + item.y_taps - 1);
        walk_ring();
    }
}

#else
// For recipes that round after a vertical first pass: each output filters its own taps downwards.
Second filter_down_then_across(Column column, Taps taps) {
    Second sum = SECOND_START;
    UNROLL for (int first_tap = 0; first_tap < X_COUNT; first_tap += CHUNK_TAPS) {
        Chunk sums;
        UNROLL for (int x = 0; x < CHUNK_TAPS; ++x) sums.pixels[x] = start_first_pass(column, taps.outside);
        UNROLL for (int tap = 0; tap < Y_COUNT; ++tap) {
            int weight = Y_WEIGHT(taps, tap);
            Chunk chunk = load_chunk(column, first_tap, ROW_OF(taps, tap));
            UNROLL for (int x = 0; x < CHUNK_TAPS; ++x) add_tap(sums.pixels[x], weight, chunk.pixels[x]);
        }
        Weights weights = chunk_weights(column, first_tap);
        UNROLL for (int x = 0; x < CHUNK_TAPS; ++x) add_second_tap(sum, weights.bits[x], end_first_pass(sums.pixels[x]));
    }
    return sum;
}

void walk(int first, int end) {
    for (int y = first; y < end; ++y) {
        Taps taps = load_taps(y);
        Row sum;
        UNROLL for (int c = 0; c < COLUMNS; ++c) sum.pixels[c] = filter_down_then_across(columns[c], taps);
        store_row(y, sum, 0);
    }
}
#endif
