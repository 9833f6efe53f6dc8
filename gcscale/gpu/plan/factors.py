"""The cost model's fitted numbers, by name. profiles/*.json has their values, and `gcscale tune` fits them.

The name's ending gives the unit. `instructions` are those of one invocation. `lines` are the turns that the
cache takes to serve 32 lanes. `waits` are multiples of `wait_seconds`. A `loss` is a fraction that is added
to a time, or to a count of bytes. No factor is negative, and one that is 0 stays so when the rest are fitted.
"""

from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class Factors:
    # The device.
    lanes: float  # invocations resident at once: on a GPU, with up to 32 registers each
    cores: float  # each with workgroup memory of its own; with none, WALK_TEAM is not considered
    instructions_per_second: float  # summed over lanes
    bytes_per_second: float  # before any loss
    call_seconds: float
    wait_seconds: float  # for one load, when nothing else is ready to run
    line_instructions: float  # the time of one line, in instructions
    access_instructions: float  # a store, or a load from a table
    atomic_instructions: float

    # Loading a source row and filtering it across: instructions.py.
    row_instructions: float
    run_instructions: float  # finding a run of pixels
    load_instructions: float  # each vector of a run
    word_instructions: float  # each word of a run
    select_instructions: float  # moving a word to another place in the run
    long_select_ratio: float  # how much worse that compiles in a very long run
    shift_instructions: float  # moving a word by some bytes
    wide_shift_instructions: float  # the same, where there are 64-bit integers
    yuv_instructions: float  # converting a pixel
    strict_product_instructions: float  # a plain product is one instruction
    fixed_product_instructions: float
    copy_product_instructions: float
    zero_test_instructions: float  # keeping a zero weight from a value that may be NaN
    reload_instructions: float  # a vector of weights that is not held in registers, beyond its load
    reload_lines: float  # the same, for each column
    burst_instructions: float
    burst_word_instructions: float  # each word that is loaded ahead of its use
    row_ahead_word_instructions: float  # the same, where a burst is one row
    burst_row_ratio: float  # this and the next scale a row's instructions: compilers differ on the two
    row_ahead_row_ratio: float
    row_ahead_wait_ratio: float  # loading a row ahead divides the wait by this
    prefetch_instructions: float
    prefetch_wait_ratio: float  # what is left of a burst's wait, once its rows are cached
    prefetch_alone_wait_ratio: float  # the same, with no bursts
    chunk_waits: float  # each turn of a loop over taps
    most_lines: float  # one load takes no more, however far apart its lanes read
    channel_spread_ratio: float  # where columns are channels: the part of a step that parts their loads
    channel_spread_bytes: float  # the longest step that counts for that
    row_end_bytes: float  # what it adds to the spread of loads that lanes are in different rows

    # Finishing an output row and storing it: instructions.py.
    output_instructions: float
    encode_byte_instructions: float  # rounding and packing an element of one byte
    encode_half_instructions: float  # or of two
    row_end_lines: float  # each store, where lanes are in different rows
    narrow_store_lines: float  # each byte of a piece, for each of its stores of under a word
    skew_instructions: float  # shifting a piece onto whole words
    skew_word_instructions: float  # each of those words
    skew_end_instructions: float  # the bytes left over at a row's ends
    skew_stores: float  # what those bytes count as in the cache

    # A dispatch: cost.py.
    base_registers: float  # those that limit occupancy besides a variant's arrays
    opening_instructions: float  # finding the strip
    opening_weight_instructions: float  # each weight that is then read into a register
    itemised_opening_instructions: float  # waiting for an image's record, and then for its tables
    divergence_loss: float  # lanes in different strips leave a walk's inner loop at different times
    unused_burst_ratio: float  # a row that is loaded past a short strip's end, against one that is filtered
    eviction_loss: float  # for each row walked, where long lines of weights are read again
    equal_tail_loss: float  # cores run out of work unevenly in the last wave of equal strips
    tapered_tail_loss: float  # and less so with tapered ones
    tail_traffic_ratio: float  # the part of that loss that memory shares
    starting_waits: float  # filling the device with groups once
    opening_waits: float
    scatter_waits: float  # for a source row's weights
    output_waits: float
    unrolled_rows_waits: float  # an output's unrolled loads wait together
    wait_instructions: float  # those that an invocation runs in the time of a wait

    # Memory traffic: cost.py.
    sparse_read_loss: float  # too few loads are in flight: at 128 registers, and less with their square
    merged_stores: float  # stores of a piece that the first cache passes on as one
    merged_narrow_stores: float  # the same, for many stores of under a word
    unmerged_ratio: float  # the time of a byte that is passed on, against one that reaches memory
    split_store_loss: float  # each store of a piece after the first
    shared_seam_bytes: float  # moved for each piece, where two subgroups share a sector
    shared_row_bytes: float  # moved for each row, where two rows share one
    most_shared_loss: float
    shared_sector_rows: float  # the length of strip at which shared sectors start to leave the cache
    skew_row_bytes: float  # moved for the ends of each skewed row
    turnaround_loss: float  # memory turns between reading and writing
    turnaround_run_bytes: float  # reads in runs of this length halve that loss
    turnaround_write_ratio: float  # as do reads that are this part of the writes
    collision_loss: float  # writes that stream past a few reads, where rows are a power of two apart
    equal_reread_ratio: float  # of the rows that two equal strips share, the part that is no longer cached
    tapered_reread_ratio: float  # the same for tapered strips
    tapered_cached_ratio: float  # rows shared up to this part of a tapered strip cost nothing
    equal_disorder_loss: float  # accesses stray from memory's order, the more so the longer the strips
    equal_disorder_rows: float  # the length at which that starts
    tapered_disorder_loss: float
    tapered_write_disorder_loss: float  # added where all the traffic is writes
    direct_disorder_ratio: float  # scales those losses for walks that share no rows
    disorder_row_bytes: float  # rows this short double the losses from disorder

    # WALK_TEAM: teams.py.
    team_opening_instructions: float
    team_aligning_instructions: float  # each byte of a load, where rows do not start on one
    team_byte_instructions: float  # decoding an element of one byte
    team_half_instructions: float  # or of two
    team_queue_instructions: float  # each byte that is loaded ahead, for each row
    team_output_instructions: float
    team_tap_instructions: float  # with its weight in a register
    team_reloaded_tap_instructions: float
    team_call_waits: float
    team_opening_waits: float
    team_burst_waits: float
    team_row_instruction_waits: float  # each instruction of a source row
    team_barrier_waits: float  # each output row
    team_output_instruction_waits: float  # each instruction of filtering across
    team_wait_ratio: float  # this and the next scale all of a group's waits
    team_group_wait_ratio: float  # for each 128 invocations in it
    team_tail_loss: float  # the last wave leaves cores idle
    team_few_waves_loss: float  # and so does the first, over the number of waves
    team_read_end_bytes: float  # moved at the ends of a team's stretch of a source row
    team_write_end_bytes: float  # and of an output row
    team_traffic_ratio: float
    team_disorder_loss: float  # grows with the logarithm of a strip's length
