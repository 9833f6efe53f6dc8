// Writes weight tables from their descriptions, packed as gpu/plan/packing.py packs those of the host.
//
// A table resizes `src_size` inputs to `size` outputs, of which `kept` from `first` are wanted. Distances are
// whole numbers, in units of 1 / (2 * size) inputs, so which taps an output has is exact. The filter is data,
// which gpu/plan/itemised/expansion.py samples. An invocation writes one output's line, and where the table is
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

Expansion table;
int pixel, reach; // in units of distance: one pixel of the filter, which may be widened, and its radius

// From an output's centre to an input's.
int distance_of(int output_index, int input_index) {
    return (2 * input_index + 1) * table.size - (2 * output_index + 1) * table.src_size;
}

// The first input that an output reads, and the one after its last.
ivec2 inputs_of(int output_index) {
    int centre = (2 * output_index + 1) * table.src_size;
    int first = max(centre - reach + table.size, 0) / (2 * table.size);
    int end = (centre + reach + table.size - 1) / (2 * table.size);
    return ivec2(first, min(end, table.src_size));
}

// Not yet divided by the output's total. It is zero beyond the filter's radius.
float weight_of(int output_index, int input_index) {
    int scaled = min(abs(distance_of(output_index, input_index)), reach) * SAMPLES_A_PIXEL;
    int at = scaled / pixel;
    ivec4 pair = tables[table.samples + 1 + at];
    float before = intBitsToFloat(pair.x), after = intBitsToFloat(pair.y);
    return before + (after - before) * (float(scaled - at * pixel) / float(pixel));
}

float total_of(int output_index) {
    ivec2 inputs = inputs_of(output_index);
    float total = 0.0f;
    for (int index = inputs.x; index < inputs.y; ++index) total += weight_of(output_index, index);
    return total;
}

// One output's line: its start, no border, and its weights. With a `counted` number of taps they follow
// directly; otherwise they start a new vector, and a horizontal table is stored by vector.
void write_line(int index, int counted, bool across) {
    int output_index = table.first + index, vectors = counted > 0 ? (counted + 5) / 4 : (table.taps + 7) / 4;
    bool by_vector = across && counted == 0;
    int at = table.position + (by_vector ? index : index * vectors), stride = by_vector ? table.kept : 1;
    ivec2 inputs = inputs_of(output_index);
    int start = min(inputs.x, table.src_size - table.taps), header = counted > 0 ? 2 : 4;
    int rounded = 0;
    float total = total_of(output_index), sum = 0.0f;
    for (int vector = 0; vector < vectors; ++vector) {
        ivec4 words = ivec4(0);
        UNROLL for (int lane = 0; lane < 4; ++lane) {
            int input_index = start + 4 * vector + lane - header;
            if (input_index < inputs.x || input_index >= inputs.y) continue;
            float weight = weight_of(output_index, input_index);
            if (MATH == MATH_MIXED && across) {
                // Rounding the running sum keeps each output's total exact, so flat stays flat.
                sum += weight;
                int before = rounded;
                rounded = int(input_index == inputs.y - 1 ? MIXED_SCALE : roundEven(sum / total * MIXED_SCALE));
                words[lane] = rounded - before;
            } else {
                words[lane] = floatBitsToInt(weight / total * (MATH == MATH_MIXED ? 1.0f / MIXED_SCALE : 1.0f));
            }
        }
        if (vector == 0) words.x = start;
        if (vector == 0 && by_vector) words.z = stride;
        tables[at + vector * stride] = words;
    }
}

// An input's weights for the outputs that are open at it, the oldest first.
void write_scattered(int input_index) {
    int passed = (2 * input_index + 1) * table.size - reach + table.src_size;
    int oldest = max(max(passed, 0) / (2 * table.src_size), table.first), vectors = (Y_TAPS + 3) / 4;
    for (int vector = 0; vector < vectors; ++vector) {
        ivec4 words = ivec4(0);
        UNROLL for (int lane = 0; lane < 4; ++lane) {
            int output_index = oldest + 4 * vector + lane;
            if (output_index >= table.first + table.kept || distance_of(output_index, input_index) <= -reach) continue;
            float weight = weight_of(output_index, input_index) / total_of(output_index);
            words[lane] = floatBitsToInt(MATH == MATH_MIXED ? weight / MIXED_SCALE : weight);
        }
        tables[table.position + table.kept + input_index * vectors + vector] = words;
    }
}

void main() {
    table = expansions[int(gl_WorkGroupID.y)];
    ivec4 filtering = tables[table.samples];
    int half_pixel = filtering.y != 0 ? max(table.src_size, table.size) : table.size;
    pixel = 2 * half_pixel, reach = filtering.x * half_pixel;
    int index = int(gl_GlobalInvocationID.x);
    bool scatters = WALK == WALK_EITHER && table.down != 0 && table.taps > Y_TAPS;
    if (scatters && index < table.src_size) write_scattered(index);
    if (index >= table.kept) return;
    if (scatters) {
        ivec2 inputs = inputs_of(table.first + index);
        tables[table.position + index] = ivec4(inputs.x, inputs.y, 0, table.kept - index);
    } else if (table.down != 0) {
        write_line(index, Y_TAPS, false);
    } else {
        write_line(index, X_TAPS, true);
    }
}
