// Writes weight tables from their descriptions, packed as gpu/plan/packing.py packs those of the host.
//
// gpu/plan/records.py has the description. The filter is data, which gpu/plan/itemised/expansion.py samples.
// An invocation writes one output's line, and where the table is packed for scattering, one input's.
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

// In pixels of the filter, what floats may be off by. A tap this near a zero of the filter is on it, and so
// passes on no NaN. No other tap of a table of whole lengths comes as near.
#define NEARLY 2e-6f

Expansion table;
float stretch, reach; // in inputs: a pixel of the filter, and nearly its radius

struct Output {
    int whole;       // its centre is that of this input, and `fraction` more. So floats stay small, and precise
    float fraction;
    ivec2 inputs;    // the first that it weighs, and the one after the last
    ivec2 read;      // those of them that are not border
};

Output open_output(int index) {
    Output own;
    int halves = 2 * (table.first + index) + 1, centre = halves * table.extent;
    int whole = centre / (2 * table.size);
    float more = float(centre - whole * 2 * table.size) + float(halves) * table.extent_fraction;
    own.whole = table.low + whole;
    own.fraction = more / float(2 * table.size) + (table.low_fraction - 0.5f);
    int first = own.whole + int(floor(own.fraction - reach)) + 1, end = own.whole - int(floor(-own.fraction - reach));
    own.inputs = ivec2(max(first, table.line_first), min(end, table.line_end));
    own.read = ivec2(clamp(own.inputs.x, 0, table.inside), clamp(own.inputs.y, 0, table.inside));
    return own;
}

// Not yet divided by the output's total.
float weight_of(Output own, int input_index) {
    float apart = (float(input_index - own.whole) - own.fraction) / stretch;
    if (apart < 0.0f) apart = -apart;
    float pixels = roundEven(apart);
    if (apart > pixels - NEARLY && apart < pixels + NEARLY) apart = pixels;
    float at = apart * float(SAMPLES_A_PIXEL);
    ivec4 pair = tables[table.samples + 1 + int(at)];
    float before = intBitsToFloat(pair.x), after = intBitsToFloat(pair.y);
    return before + (after - before) * (at - floor(at));
}

// The sum of an output's weights, and of those on the border.
struct Totals { float whole, outside; };

Totals totals_of(Output own) {
    Totals totals;
    totals.whole = totals.outside = 0.0f;
    for (int index = own.inputs.x; index < own.inputs.y; ++index) {
        float weight = weight_of(own, index);
        totals.whole += weight;
        if (index < own.read.x || index >= own.read.y) totals.outside += weight;
    }
    return totals;
}

// As a pass in floats reads it: see `_SCALES` in gpu/plan/packing.py.
int bits_of(float weight) {
    if (MATH == MATH_SUBNORMAL) weight *= intBitsToFloat((127 + (table.down != 0 ? 74 : 75)) << 23);
    return floatBitsToInt(MATH == MATH_MIXED ? weight / MIXED_SCALE : weight);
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
    float sum = totals.outside;
    int rounded = own.read.x == own.read.y ? int(MIXED_SCALE) : int(roundEven(sum / totals.whole * MIXED_SCALE));
    int outside = in_integers ? rounded : bits_of(totals.outside / totals.whole);
    for (int vector = 0; vector < vectors; ++vector) {
        ivec4 words = ivec4(0);
        UNROLL for (int lane = 0; lane < 4; ++lane) {
            int input_index = start + 4 * vector + lane - header;
            if (input_index < own.read.x || input_index >= own.read.y) continue;
            float weight = weight_of(own, input_index);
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
    // From a guess that is never too late, to the first output that has not ended before this input.
    float passed = (float(input_index - table.low) - reach - 1.0f) / stretch;
    int oldest = max(int(passed) - table.first - 1, 0);
    while (oldest < table.kept && open_output(oldest).inputs.y <= input_index) ++oldest;
    for (int vector = 0; vector < ROW_VECTORS; ++vector) {
        ivec4 words = ivec4(0);
        UNROLL for (int lane = 0; lane < 4; ++lane) {
            int index = oldest + 4 * vector + lane;
            if (index >= table.kept) continue;
            Output own = open_output(index);
            if (input_index >= own.inputs.x) words[lane] = bits_of(weight_of(own, input_index) / totals_of(own).whole);
        }
        tables[at + vector] = words;
    }
}

void main() {
    table = expansions[int(gl_WorkGroupID.y)];
    if (table.kept == 0) return;
    if (table.inside == 0) table.inside = table.line_end = table.extent;
    ivec4 filtering = tables[table.samples];
    stretch = filtering.y != 0 ? max((float(table.extent) + table.extent_fraction) / float(table.size), 1.0f) : 1.0f;
    reach = (0.5f * float(filtering.x) - NEARLY) * stretch;
    int index = int(gl_GlobalInvocationID.x);
    if (WALK == WALK_EITHER && table.down != 0 && table.taps > Y_TAPS) {
        int first_row = open_output(0).read.x, weights = table.position + table.kept;
        if (first_row + index < open_output(table.kept - 1).read.y) write_scattered(first_row + index, weights + index * ROW_VECTORS);
        if (index >= table.kept) return;
        Output own = open_output(index);
        Totals totals = totals_of(own);
        tables[table.position + index] =
            ivec4(own.read.x, own.read.y, bits_of(totals.outside / totals.whole), table.kept - index - first_row * ROW_VECTORS);
    } else if (index < table.kept) {
        write_line(index, table.down != 0 ? Y_TAPS : X_TAPS, table.down == 0);
    }
}
