// What stays the same while an invocation walks down its strip: its columns, taps and weights.
//
// An output's line of a table is its start, the border's weight and its weights. With X_TAPS or
// Y_TAPS of 0 the count is the item's, and the weights begin on the second vector.
#define TABLE_VECTORS(taps) ((taps + 5) / 4)

// Where it can, the horizontal table has a record for each unit instead, which holds no more than is used.
#define BY_UNIT (X_TAPS && !ITEMISED && !SRC_SPREAD)
#define HELD_TAPS (X_TAPS > 0 ? X_TAPS : 4)

struct Column {
    int channel; // the first of its channels, counted through the whole tensor
    int start;   // the first tap, in source pixels
    int offset;  // of that tap's first channel, in row 0. For YUV, which has three, just `start`
    int outside; // the weight of the border
    bool inside; // the content
    int weights[HELD_TAPS];
#if !X_TAPS
    int line, line_stride; // where its vectors lie in the table
#endif
#if BORDER
    int fills; // where its three vectors of fill lie in the table
#endif
#if BORDER && !RELOADS_FILLS
    First first_fill;
    ivec4 stored_fill;
#endif
};

// The border as each pass sees it, and as it is stored. With RELOADS_FILLS, only those that need it load it.
#define LOAD_FIRST_FILL(column) TO_SUM_SCALE(first_from_bits(tables[column.fills]))
#define SECOND_FILL(column) TO_SUM_SCALE(second_from_bits(tables[column.fills + 1]))
#define LOAD_STORED_FILL(column) tables[column.fills + 2]
#if RELOADS_FILLS
#define FIRST_FILL LOAD_FIRST_FILL
#define STORED_FILL LOAD_STORED_FILL
#define WEIGHS_FILL(weight) (weight != 0)
#else
#define FIRST_FILL(column) column.first_fill
#define STORED_FILL(column) column.stored_fill
#define WEIGHS_FILL(weight) true
#endif

Column columns[COLUMNS];
int dst_unit_offset;

// A column's pixel, and its first channel there.
ivec2 place_of(int c) {
    int column = (STEPS_BACK ? min(unit * COLUMNS, params.dst_columns - COLUMNS) : unit * OWN_COLUMNS) + c;
#if SRC_SPREAD
    return divide(column, params.columns_per_pixel) * ivec2(1, CHANNELS);
#else
    return ivec2(column, 0);
#endif
}

// The output of the horizontal table that a column makes.
int content_x(int c) {
    int x = clamp(place_of(c).x - item.left, 0, item.width - 1);
    return ITEMISED == 1 && item.flip != 0 ? item.width - 1 - x : x;
}

#if X_IDENTITY
void read_taps() {
    UNROLL for (int c = 0; c < COLUMNS; ++c) columns[c].start = content_x(c) + item.src_left;
}

#elif BY_UNIT
// A record is the starts, then any border's weights, then the weights. With X_SHARED the columns read
// one run of pixels, loaded and decoded once: it has one start, and column c's taps have a fixed place in it.
#define SHARED_FIRST_TAP(c) ((c) * X_STEP / 16)
#define STARTS (X_SHARED == 1 ? 1 : COLUMNS)
#define WEIGHS (MATH != MATH_COPY || X_SHARED == 1)
#define WEIGHTS_AT (STARTS + (1 - X_SHARED) * BORDER * COLUMNS)
#define UNIT_VECTORS ((WEIGHTS_AT + (WEIGHS ? COLUMNS * X_TAPS : 0) + 3) / 4)
#define RECORD(word) vectors[(word) / 4][(word) % 4]

void read_taps() {
    // Stored by vector and then by unit, so that neighbouring invocations read neighbouring words.
    ivec4 vectors[UNIT_VECTORS];
    UNROLL for (int v = 0; v < UNIT_VECTORS; ++v) vectors[v] = tables[item.x_table + v * params.units.value + unit];
    UNROLL for (int c = 0; c < COLUMNS; ++c) {
        columns[c].start = RECORD(c % STARTS);
#if BORDER && !X_SHARED
        columns[c].outside = RECORD(STARTS + c);
#endif
#if WEIGHS
        UNROLL for (int tap = 0; tap < X_TAPS; ++tap) columns[c].weights[tap] = RECORD(WEIGHTS_AT + c * X_TAPS + tap);
#endif
    }
}

#else
void read_taps() {
    UNROLL for (int c = 0; c < COLUMNS; ++c) {
#if X_TAPS
        int line = item.x_table + content_x(c) * TABLE_VECTORS(X_TAPS);
        ivec4 header = tables[line], vectors[TABLE_VECTORS(X_TAPS)];
        UNROLL for (int v = 0; v < TABLE_VECTORS(X_TAPS); ++v) vectors[v] = v == 0 ? header : tables[line + v];
        UNROLL for (int tap = 0; tap < X_TAPS; ++tap) columns[c].weights[tap] = vectors[(tap + 2) / 4][(tap + 2) % 4];
#else
        // Long lines are read again for each row, so they too are stored by vector.
        int line = item.x_table + content_x(c);
        ivec4 header = tables[line], four = tables[line + header.z];
        UNROLL for (int tap = 0; tap < 4; ++tap) columns[c].weights[tap] = four[tap];
        columns[c].line = line;
        columns[c].line_stride = header.z;
#endif
        columns[c].start = header.x + item.src_left;
        columns[c].outside = header.y;
    }
}
#endif

void open_columns() {
    UNROLL for (int c = 0; c < COLUMNS; ++c) columns[c].outside = 0;
    read_taps();
    UNROLL for (int c = 0; c < COLUMNS; ++c) {
        ivec2 place = place_of(c);
#if YUV
        columns[c].offset = columns[c].start;
#else
        columns[c].offset = item.src_offset + columns[c].start * params.src_pixel_stride + place.y * SRC_BYTES;
#endif
        columns[c].inside = uint(place.x - item.left) < uint(item.width);
        columns[c].channel = place.y;
#if BORDER || ALPHA_APART
        columns[c].channel += divide(image, params.planes).y * params.columns_per_pixel.value * CHANNELS;
#endif
#if BORDER
        columns[c].fills = params.last_table + 3 * int(uint(columns[c].channel) / uint(CHANNELS));
#endif
#if BORDER && !RELOADS_FILLS
        columns[c].first_fill = LOAD_FIRST_FILL(columns[c]);
        columns[c].stored_fill = LOAD_STORED_FILL(columns[c]);
#endif
    }
#if PATCH_SIZE
    // The destination's images are patches, listed a square at a time. No unit lies in two of them.
    int x = place_of(0).x, across = x / PATCH_SIZE;
    int slot = across / PATCH_MERGE * PATCH_MERGE * PATCH_MERGE + across % PATCH_MERGE;
    dst_unit_offset = dst_image_offset + slot * params.dst_image_stride + x % PATCH_SIZE * params.dst_pixel_stride;
#else
    dst_unit_offset = dst_image_offset + place_of(0).x * params.dst_pixel_stride + place_of(0).y * DST_BYTES;
#endif
}
