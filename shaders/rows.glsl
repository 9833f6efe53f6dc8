// The horizontal pass: one source row, filtered for this invocation's columns.

struct Row {
    Second pixels[COLUMNS];
};

Row zero_row() {
    Row row;
    for (int c = 0; c < COLUMNS; ++c) row.pixels[c] = SECOND_START;
    return row;
}

void add_row(inout Row sum, int weight, Row row) {
    for (int c = 0; c < COLUMNS; ++c) add_second_tap(sum.pixels[c], weight, row.pixels[c]);
}

First start_first_pass(Column column, int outside) {
    First sum = FIRST_START;
#if BORDER && MATH != MATH_COPY
    add_tap(sum, outside, column.first_fill);
#endif
    return sum;
}

#if X_TAPS
#define X_COUNT X_TAPS
#define CHUNK_WEIGHTS(column, first_tap) column.weights
#else
#define X_COUNT item.x_taps
#define CHUNK_WEIGHTS(column, first_tap) chunk_weights(column, first_tap)
int[X_CHUNK] chunk_weights(Column column, int first_tap) {
    int weights[X_CHUNK];
    for (int v = 0; v < X_CHUNK / 4; ++v) {
        ivec4 four = column.first_weights;
        if (first_tap + v > 0) four = tables[item.x_table + (1 + v + (first_tap >> 2)) * item.width + column.x];
        for (int lane = 0; lane < 4; ++lane) weights[4 * v + lane] = four[lane];
    }
    return weights;
}
#endif

#if X_TAPS && !BY_PIXEL
// The loads of a row are apart from its arithmetic, so that they can be issued a row early.
#if X_IDENTITY || X_SHARED
#define RUNS 1
#else
#define RUNS COLUMNS
#endif

struct Fetched {
    Run runs[RUNS];
};

Fetched fetch_row(int row) {
    Fetched fetched;
    for (int r = 0; r < RUNS; ++r) fetched.runs[r] = fetch_run(columns[r].offset + row * item.src_row_stride);
    return fetched;
}

Row filter_fetched(Fetched fetched, int row) {
    Row result;
    for (int r = 0; r < RUNS; ++r) {
        Run run = align_run(fetched.runs[r], columns[r].offset + row * item.src_row_stride);
#if X_IDENTITY
        for (int c = 0; c < COLUMNS; ++c) result.pixels[c] = Second(premultiply(RUN_PIXEL(run, c), columns[c]));
#elif X_SHARED
        First pixels[RUN_PIXELS];
        for (int p = 0; p < RUN_PIXELS; ++p) pixels[p] = premultiply(RUN_PIXEL(run, p), columns[0]);
        for (int c = 0; c < COLUMNS; ++c) {
            First sum = FIRST_START;
            for (int tap = 0; tap < X_TAPS; ++tap) add_tap(sum, columns[c].weights[tap], pixels[SHARED_FIRST_TAP(c) + tap]);
            result.pixels[c] = end_first_pass(sum);
        }
#else
        First sum = start_first_pass(columns[r], columns[r].outside);
        for (int tap = 0; tap < X_TAPS; ++tap) {
            add_tap(sum, columns[r].weights[tap], premultiply(RUN_PIXEL(run, tap), columns[r]));
        }
        result.pixels[r] = end_first_pass(sum);
#endif
    }
    return result;
}

Row filter_row(int row) { return filter_fetched(fetch_row(row), row); }
#else
Row filter_row(int row) {
    Row result;
    for (int c = 0; c < COLUMNS; ++c) {
        First sum = start_first_pass(columns[c], columns[c].outside);
        for (int first_tap = 0; first_tap < X_COUNT; first_tap += CHUNK_TAPS) {
            int weights[CHUNK_TAPS] = CHUNK_WEIGHTS(columns[c], first_tap);
            Chunk chunk = load_chunk(columns[c], first_tap, row);
            for (int tap = 0; tap < CHUNK_TAPS; ++tap) add_tap(sum, weights[tap], chunk.pixels[tap]);
        }
        result.pixels[c] = end_first_pass(sum);
    }
    return result;
}
#endif

// Consecutive rows, up to `last_row`.
int next_row, last_row;

#if PREFETCH
Fetched upcoming;

void start_rows(int first, int last) {
    next_row = first;
    last_row = last;
    upcoming = fetch_row(min(first, last));
}

Row filter_next_row() {
    Fetched fetched = upcoming;
    upcoming = fetch_row(min(next_row + 1, last_row));
    return filter_fetched(fetched, next_row++);
}
#else
void start_rows(int first, int last) {
    next_row = first;
    last_row = last;
}

Row filter_next_row() { return filter_row(min(next_row++, last_row)); }
#endif
