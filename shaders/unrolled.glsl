// The walks that share rows, as a step for each source row of a burst, so that no loaded row has to move up
// a queue. A step also stores the outputs that are complete, and says whether any are left. On an H100 this is
// quicker through CUDA, and slower through GL.
//
// The steps are written out, because CUDA's compiler fails to unroll a loop over them. No loop here may test
// at its end: llvmpipe 22 then gives the lanes that leave early the values that the others have later.
#define TWO_STEPS(step, slot) (step(slot) && step(slot + 1))
#if BURST <= 1
#define STEPS(step) step(0)
#elif BURST == 2
#define STEPS(step) TWO_STEPS(step, 0)
#elif BURST == 4
#define STEPS(step) (TWO_STEPS(step, 0) && TWO_STEPS(step, 2))
#elif BURST == 8
#define STEPS(step) (TWO_STEPS(step, 0) && TWO_STEPS(step, 2) && TWO_STEPS(step, 4) && TWO_STEPS(step, 6))
#endif

Taps next_taps;

bool step_ring(int slot) {
    ALWAYS(next_output < end_output) add_to_ring(slot);
    if (next_row < next_taps.start + Y_TAPS) return true;
    for (; next_output < end_output && next_row >= next_taps.start + Y_TAPS; ++next_output) {
        Taps taps = next_taps;
        next_taps = load_taps(min(next_output + 1, end_output - 1));
        store_from_ring(taps);
    }
    return next_output < end_output;
}

void walk_ring() {
    next_taps = load_taps(next_output);
    while (STEPS(step_ring)) skip_rows_before(next_taps.start);
}

ivec4 next_header;

bool step_scatter(int slot) {
    if (next_row >= item.src_top + next_header.y) {
        for (; next_output < end_output && next_row >= item.src_top + next_header.y; ++next_output) {
            int outside = next_header.z;
            next_header = SCATTER_TABLE[headers + min(next_output + 1, end_output - 1)];
            store_oldest(outside);
        }
        if (next_output >= end_output) return false;
    }
    scatter_row(slot);
    return true;
}

void walk_scatter() {
    next_header = SCATTER_TABLE[headers + next_output];
    while (STEPS(step_scatter)) {}
}
