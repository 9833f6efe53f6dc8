// The horizontal pass: one source row, filtered for this invocation's columns.

struct Row {
    Second pixels[COLUMNS];
};

Row zero_row() {
    Row row;
    UNROLL for (int c = 0; c < COLUMNS; ++c) row.pixels[c] = SECOND_START;
    return row;
}

void add_row(INOUT(Row) sum, int weight, Row row) {
    UNROLL for (int c = 0; c < COLUMNS; ++c) add_second_tap(sum.pixels[c], weight, row.pixels[c]);
}

First start_first_pass(Column column, int outside) {
    First sum = FIRST_START;
#if BORDER && MATH != MATH_COPY
    if (WEIGHS_FILL(outside)) add_tap(sum, outside, FIRST_FILL(column));
#endif
    return sum;
}

struct Weights {
    int bits[CHUNK_TAPS];
};

#if X_TAPS
#define X_COUNT X_TAPS

Weights chunk_weights(Column column, int first_tap) {
    Weights weights;
    UNROLL for (int tap = 0; tap < X_TAPS; ++tap) weights.bits[tap] = column.weights[tap];
    return weights;
}
#else
#define X_COUNT item.x_taps

Weights chunk_weights(Column column, int first_tap) {
    Weights weights;
    UNROLL for (int v = 0; v < X_CHUNK / 4; ++v) {
        ivec4 four = ivec4(column.weights[0], column.weights[1], column.weights[2], column.weights[3]);
        if (X_HELD == 1 || first_tap + v > 0) four = tables[column.line + (1 + v + (first_tap >> 2)) * column.line_stride];
        UNROLL for (int lane = 0; lane < 4; ++lane) weights.bits[4 * v + lane] = four[lane];
    }
    return weights;
}
#endif

First add_taps(First sum, Column column, int from_tap, int row) {
    ROLLED for (int first_tap = from_tap; first_tap < X_COUNT; first_tap += CHUNK_TAPS) {
        Weights weights = chunk_weights(column, first_tap);
        Chunk chunk = load_chunk(column, first_tap, row);
        UNROLL for (int tap = 0; tap < CHUNK_TAPS; ++tap) add_tap(sum, weights.bits[tap], chunk.pixels[tap]);
    }
    return sum;
}

#if (X_TAPS || X_HELD) && !BY_PIXEL
// The loads of a row are apart from its arithmetic, so that they can be issued early.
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
    UNROLL for (int r = 0; r < RUNS; ++r) fetched.runs[r] = fetch_run(columns[r].offset, row);
    return fetched;
}

Row filter_fetched(Fetched fetched, int row) {
    Row result;
    UNROLL for (int r = 0; r < RUNS; ++r) {
        Run run = align_run(fetched.runs[r], columns[r].offset, row);
#if X_IDENTITY
        UNROLL for (int c = 0; c < COLUMNS; ++c) result.pixels[c] = Second(premultiply(RUN_PIXEL(run, c), columns[c]));
#elif X_SHARED
        First pixels[RUN_PIXELS];
        UNROLL for (int p = 0; p < RUN_PIXELS; ++p) pixels[p] = premultiply(RUN_PIXEL(run, p), columns[0]);
        UNROLL for (int c = 0; c < COLUMNS; ++c) {
            First sum = FIRST_START;
            UNROLL for (int tap = 0; tap < X_TAPS; ++tap) add_tap(sum, columns[c].weights[tap], pixels[SHARED_FIRST_TAP(c) + tap]);
            result.pixels[c] = end_first_pass(sum);
        }
#else
        First sum = start_first_pass(columns[r], columns[r].outside);
        UNROLL for (int tap = 0; tap < CHUNK_TAPS; ++tap) {
            add_tap(sum, columns[r].weights[tap], premultiply(RUN_PIXEL(run, tap), columns[r]));
        }
#if X_HELD
        sum = add_taps(sum, columns[r], X_CHUNK, row);
#endif
        result.pixels[r] = end_first_pass(sum);
#endif
    }
    return result;
}

#else
// Pixels are loaded as they are needed.
#define Fetched int

Fetched fetch_row(int row) { return 0; }

Row filter_fetched(Fetched fetched, int row) {
    Row result;
    UNROLL for (int c = 0; c < COLUMNS; ++c) {
        First sum = start_first_pass(columns[c], columns[c].outside);
        result.pixels[c] = end_first_pass(add_taps(sum, columns[c], 0, row));
    }
    return result;
}
#endif

Row filter_row(int row) { return filter_fetched(fetch_row(row), row); }

// Consecutive rows, up to `last_row`.
int next_row, last_row;

#if BURST
// BURST rows are loaded at once. That keeps more in flight than a row ahead does, and reads among a
// stream of writes cost less when they come together. The next are asked for as the last one is taken.
Fetched queue[BURST];
int queued;

void fetch_burst(int row) {
    UNROLL for (int k = 0; k < BURST; ++k) queue[k] = fetch_row(min(row + k, last_row));
    queued = BURST;
}

void start_fetching() { fetch_burst(next_row); }

Fetched take_fetched() {
    // The condition always holds, and compilers drop it. Without it Mesa 25 and 26 read `queue[0]` in
    // place of the copy, even after the shift: they forward a copy out of an array that a loop
    // indexes past a later write to that array. No copy is forwarded out of a branch.
    Fetched fetched;
    if (queued > 0) fetched = queue[0];
    UNROLL for (int k = 1; k < BURST; ++k) queue[k - 1] = queue[k];
    if (--queued == 0 && next_row < last_row) fetch_burst(next_row + 1);
    return fetched;
}
#elif PREFETCH
Fetched upcoming;

void start_fetching() { upcoming = fetch_row(min(next_row, last_row)); }

Fetched take_fetched() {
    Fetched fetched = upcoming;
    upcoming = fetch_row(min(next_row + 1, last_row));
    return fetched;
}
#else
void start_fetching() {}

Fetched take_fetched() { return fetch_row(min(next_row, last_row)); }
#endif

void start_rows(int first, int last) {
    next_row = first;
    last_row = last;
    start_fetching();
}

Row filter_next_row() {
    Fetched fetched = take_fetched();
    return filter_fetched(fetched, min(next_row++, last_row));
}
