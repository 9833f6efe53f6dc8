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

// With UNROLLED a row is aligned before the next is asked for, whose loads can then take the same registers.
Fetched align_early(Fetched fetched, int row) {
#if UNROLLED
    Fetched aligned;
    UNROLL for (int r = 0; r < RUNS; ++r) aligned.runs[r] = align_run(fetched.runs[r], columns[r].offset, row);
    return aligned;
#else
    return fetched;
#endif
}

Row filter_fetched(Fetched fetched, int row) {
    Row result;
    UNROLL for (int r = 0; r < RUNS; ++r) {
#if UNROLLED
        Run run = fetched.runs[r];
#else
        Run run = align_run(fetched.runs[r], columns[r].offset, row);
#endif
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

Fetched align_early(Fetched fetched, int row) { return 0; }

Row filter_fetched(Fetched fetched, int row) {
    Row result;
    UNROLL for (int c = 0; c < COLUMNS; ++c) {
        First sum = start_first_pass(columns[c], columns[c].outside);
        result.pixels[c] = end_first_pass(add_taps(sum, columns[c], 0, row));
    }
    return result;
}
#endif

Row filter_row(int row) { return filter_fetched(align_early(fetch_row(row), row), row); }

// Consecutive rows, up to `last_row`. BURST of them are loaded at once, as the last one of the burst before
// is taken. Reads among a stream of writes cost less when they come together.
int next_row, last_row, queued;
Fetched queue[BURST > 0 ? BURST : 1];

// With PREFETCH, the cache is asked for this many rows after those. That takes no registers.
#define PREFETCHED_ROWS (PREFETCH == 0 ? 0 : BURST > 2 ? BURST : 2)

void fetch_rows(int first, int new_prefetches) {
#if BURST == 1 // with no loop, Mesa needs no ALWAYS
    queue[0] = fetch_row(min(first, last_row));
#else
    UNROLL for (int slot = 0; slot < BURST; ++slot) queue[slot] = fetch_row(min(first + slot, last_row));
#endif
    queued = BURST;
#if PREFETCH
    UNROLL for (int k = PREFETCHED_ROWS - new_prefetches; k < PREFETCHED_ROWS; ++k) {
        int offset = columns[0].offset + min(first + BURST + k, last_row) * item.src_row_stride;
        PREFETCH_SOURCE(src, vector_index(offset, LOAD_BYTES));
    }
#endif
}

// Where bursts make all of a walk's loads, only they are compiled twice, and only those near an end are slower.
#define CHECKS_BURSTS (BURST > 0 && X_HELD == 0)

void fetch_burst(int first, int new_prefetches) {
    int end = first + BURST + PREFETCHED_ROWS;
    bool at_an_end = min(first, last_row) < params.guard_rows || end > item.src_height - params.guard_rows;
    CHECKED_IF(CHECKS_BURSTS && near_an_end && at_an_end, fetch_rows(first, new_prefetches))
}

void start_rows(int first, int last) {
    next_row = first;
    last_row = last;
    fetch_burst(first, PREFETCHED_ROWS);
}

// Without antialiasing, a crop that shrinks leaves rows out.
void skip_rows_before(int row) {
    if (ITEMISED == 1 && row > next_row) start_rows(row, last_row);
}

// With UNROLLED, `slot` is a constant that says where in its burst the row is.
Row filter_next_row(int slot) {
#if BURST == 0
    int row = min(next_row++, last_row);
    fetch_burst(next_row, 1);
    return filter_row(row);
#elif UNROLLED
    int row = min(next_row++, last_row);
    Fetched fetched;
    ALWAYS(queued > 0) fetched = align_early(queue[slot], row);
    if (slot == BURST - 1 && (BURST == 1 || next_row <= last_row)) fetch_burst(next_row, BURST);
    return filter_fetched(fetched, row);
#elif BURST == 1
    Fetched fetched = queue[0];
    fetch_burst(next_row + 1, 1);
    return filter_fetched(fetched, min(next_row++, last_row));
#else
    Fetched fetched;
    ALWAYS(queued > 0) fetched = queue[0];
    UNROLL for (int k = 1; k < BURST; ++k) queue[k - 1] = queue[k];
    if (--queued == 0 && next_row < last_row) fetch_burst(next_row + 1, BURST);
    return filter_fetched(fetched, min(next_row++, last_row));
#endif
}
