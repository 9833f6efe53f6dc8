// What stays the same while an invocation walks down its strip: its columns, taps and weights.

// With X_TAPS or Y_TAPS of 0 the count is the item's, and weights come four at a time.
#define TABLE_VECTORS(taps) ((taps + 5) / 4)

struct Column {
    int x;       // in the content, clamped to it
    int channel; // the first of its channels, counted through the whole tensor
    int start;   // the first tap, in source pixels
    int offset;  // of that tap's first channel, in row 0
    int outside; // the weight of the border
    bool inside; // the content
#if X_TAPS
    int weights[X_TAPS];
#else
    ivec4 first_weights;
#endif
#if BORDER
    First first_fill;
    Second second_fill;
    ivec4 stored_fill;
#endif
};

Column columns[COLUMNS];
int dst_unit_offset;

Column open_column(int index) {
    Column column;
    int x = index, lane = 0;
#if SRC_SPREAD
    x = int(uint(index) / uint(params.columns_per_pixel));
    lane = (index - x * params.columns_per_pixel) * CHANNELS;
#endif
    column.channel = lane;
#if BORDER || ALPHA_APART
    int plane = int(uint(image) % uint(params.planes));
    column.channel += plane * params.columns_per_pixel * CHANNELS;
#endif
    column.x = clamp(x - item.left, 0, item.width - 1);
    column.inside = column.x == x - item.left;

#if X_IDENTITY || X_SHARED
    ivec4 header = ivec4(column.x, 0, 0, 0);
#else
    ivec4 header = tables[item.x_table + column.x];
#endif
    column.start = header.x + item.src_left;
    column.offset = item.src_offset + column.start * params.src_pixel_stride + lane * SRC_BYTES;
    column.outside = header.y;

#if X_TAPS && !X_IDENTITY && !X_SHARED
    // Stored by vector and then by column, so that neighbouring invocations read neighbouring words.
    ivec4 vectors[TABLE_VECTORS(X_TAPS)];
    vectors[0] = header;
    for (int v = 1; v < TABLE_VECTORS(X_TAPS); ++v) vectors[v] = tables[item.x_table + v * item.width + column.x];
    for (int tap = 0; tap < X_TAPS; ++tap) column.weights[tap] = vectors[(tap + 2) / 4][(tap + 2) % 4];
#elif !X_TAPS
    column.first_weights = tables[item.x_table + item.width + column.x];
#endif

#if BORDER
    int at = params.fills + 3 * int(uint(column.channel) / uint(CHANNELS));
    column.first_fill = first_from_bits(tables[at]);
    column.second_fill = second_from_bits(tables[at + 1]);
    column.stored_fill = tables[at + 2];
#endif
    return column;
}

#if X_SHARED
// The unit's columns share one run of pixels, which is loaded and decoded once. Column c's taps
// begin at a fixed place in it; the table has the run's start, then each column's weights.
#define SHARED_FIRST_TAP(c) ((c) * X_STEP / 4)
#define UNIT_VECTORS ((COLUMNS * X_TAPS + 4) / 4)

void open_shared_run() {
    ivec4 vectors[UNIT_VECTORS];
    for (int v = 0; v < UNIT_VECTORS; ++v) vectors[v] = tables[item.x_table + v * params.units + unit];
    columns[0].offset = item.src_offset + vectors[0].x * params.src_pixel_stride;
    for (int c = 0; c < COLUMNS; ++c) {
        for (int tap = 0; tap < X_TAPS; ++tap) {
            columns[c].weights[tap] = vectors[(1 + c * X_TAPS + tap) / 4][(1 + c * X_TAPS + tap) % 4];
        }
    }
}
#endif

void open_columns() {
    int first = unit * COLUMNS;
    for (int c = 0; c < COLUMNS; ++c) columns[c] = open_column(first + c);
#if X_SHARED
    open_shared_run();
#endif
#if SRC_SPREAD
    int x = int(uint(first) / uint(params.columns_per_pixel));
    int lane = (first - x * params.columns_per_pixel) * CHANNELS;
    dst_unit_offset = item.dst_offset + x * params.dst_pixel_stride + lane * DST_BYTES;
#else
    dst_unit_offset = item.dst_offset + first * params.dst_pixel_stride;
#endif
}
