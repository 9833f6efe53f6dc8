// Writes weight tables from their descriptions, packed as gpu/plan/packing.py packs those of the host.
//
// gpu/plan/records.py has the description. An invocation writes one output's line, and where the table is
// packed for scattering, one input's.
#include "options.glsl"

VECTOR_STRUCT Item { ITEM_FIELDS };
VECTOR_STRUCT Chroma { CHROMA_FIELDS };
VECTOR_STRUCT Divisor { DIVISOR_FIELDS };
VECTOR_STRUCT Expansion { EXPANSION_FIELDS };
DECLARE_PARAMS;

INPUT_BUFFER(0, Expansions, Expansion, expansions);
OUTPUT_BUFFER(2, Tables, ivec4, tables);

#define MIXED_SCALE 4194304.0f
#define ROW_VECTORS ((Y_TAPS + 3) / 4)

Expansion table;

// Either has `open_table`, `open_output`, `open_scattered` and `weight_of`.
#if RUNS_RULES
#include "traced_rule.glsl"
#else
#include "sampled_filter.glsl"
#endif

// What an output's weights are to be divided by, and the sum of those on the border.
struct Totals { Weight whole, outside; };

Totals totals_of(Output own) {
    Totals totals;
    totals.whole = Weight(NORMALISES ? 0 : 1), totals.outside = Weight(0);
    for (int index = own.inputs.x; index < own.inputs.y; ++index) {
        bool is_border = index < own.read.x || index >= own.read.y;
        if (!NORMALISES && !is_border) continue;
        Weight weight = weight_of(own, index);
        if (NORMALISES) totals.whole += weight;
        if (is_border) totals.outside += weight;
    }
    return totals;
}

// As a pass reads it: see `_SCALES` in gpu/plan/packing.py.
int bits_of(Weight weight) {
    if (MATH == MATH_FIXED) return int(weight);
    if (MATH == MATH_SUBNORMAL) weight *= intBitsToFloat((127 + (table.down != 0 ? 74 : 75)) << 23);
    return floatBitsToInt(float(MATH == MATH_MIXED ? weight / MIXED_SCALE : weight));
}

// A weight may be two of 16 bits: see `paired` in core/store/table_batches.py.
int border_bits(Totals totals) {
    int bits = bits_of(totals.outside / totals.whole);
    return PRODUCT_SHIFT > 0 ? (bits & 0xFFFF) + (bits >> 16) : bits;
}

// One output's line: its start, the border's weight, and its own weights. With a `counted` number of taps they
// follow directly; otherwise they start a new vector, and a horizontal table is stored by vector.
void write_line(int index, int counted, bool across) {
    Output own = open_output(index);
    bool by_vector = across && counted == 0, in_integers = MATH == MATH_MIXED && across;
    int vectors = counted > 0 ? (counted + 5) / 4 : (table.taps + 7) / 4, header = counted > 0 ? 2 : 4;
    int at = table.position + (by_vector ? index : index * vectors), stride = by_vector ? table.kept : 1;
    int start = min(own.read.x, table.inside - table.taps);
    Totals totals = totals_of(own);
    // Rounding the running sum keeps each output's total exact, so flat stays flat.
    Weight sum = totals.outside;
    int rounded = own.read.x == own.read.y ? int(MIXED_SCALE) : int(roundEven(sum / totals.whole * MIXED_SCALE));
    int outside = in_integers ? rounded : border_bits(totals);
    for (int vector = 0; vector < vectors; ++vector) {
        ivec4 words = ivec4(0);
        UNROLL for (int lane = 0; lane < 4; ++lane) {
            int input_index = start + 4 * vector + lane - header;
            if (input_index < own.read.x || input_index >= own.read.y) continue;
            Weight weight = weight_of(own, input_index);
            int before = rounded;
            sum += weight;
            rounded = int(input_index == own.read.y - 1 ? MIXED_SCALE : roundEven(sum / totals.whole * MIXED_SCALE));
            words[lane] = in_integers ? rounded - before : bits_of(weight / totals.whole);
        }
        if (vector == 0) words.x = start, words.y = outside;
        if (vector == 0 && by_vector) words.z = stride;
        tables[at + vector * stride] = words;
    }
}

// An input's weights for the outputs that are open at it, the oldest first.
void write_scattered(int input_index, int at) {
    int oldest = 0; // the first output that has not ended before this input
    for (int end = table.kept; oldest < end;) {
        int middle = (oldest + end) / 2;
        if (open_scattered(middle).inputs.y <= input_index) oldest = middle + 1;
        else end = middle;
    }
    ivec4 words = ivec4(0);
    ROLLED for (int slot = 0; slot < 4 * ROW_VECTORS; ++slot) {
        int bits = 0;
        if (slot < Y_TAPS && oldest + slot < table.kept) {
            Output own = open_scattered(oldest + slot);
            if (input_index >= own.inputs.x) bits = bits_of(weight_of(own, input_index) / totals_of(own).whole);
        }
        words = ivec4(words.y, words.z, words.w, bits);
        if (slot % 4 == 3) tables[at + slot / 4] = words;
    }
}

void main() {
    table = expansions[int(gl_WorkGroupID.y)];
    if (table.kept == 0) return;
    if (table.inside == 0) table.inside = table.line_end = table.extent;
    open_table();
    int index = int(gl_GlobalInvocationID.x);
    if (WALK == WALK_EITHER && table.down != 0 && table.taps > Y_TAPS) {
        int first_row = open_scattered(0).read.x, weights = table.position + table.kept;
        if (first_row + index < open_scattered(table.kept - 1).read.y) write_scattered(first_row + index, weights + index * ROW_VECTORS);
        if (index >= table.kept) return;
        Output own = open_scattered(index);
        tables[table.position + index] =
            ivec4(own.read.x, own.read.y, border_bits(totals_of(own)), table.kept - index - first_row * ROW_VECTORS);
    } else if (index < table.kept) {
        write_line(index, table.down != 0 ? Y_TAPS : X_TAPS, table.down == 0);
    }
}
