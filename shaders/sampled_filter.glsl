// For expand_tables.comp: gcscale's own weights, in floats. The filter is data, which
// gpu/plan/itemised/expansion.py samples.

#define Weight float
#define NORMALISES true

// In pixels of the filter, what floats may be off by. A tap this near a zero of the filter is on it, and so
// passes on no NaN. No other tap of a table of whole lengths comes as near.
#define NEARLY 2e-6f

float low_fraction, extent_fraction;
float stretch, reach; // in inputs: a pixel of the filter, and nearly its radius

struct Output {
    int whole;       // its centre is that of this input, and `fraction` more. So floats stay small, and precise
    float fraction;
    ivec2 inputs;    // the first that it weighs, and the one after the last
    ivec2 read;      // those of them that are not border
};

void open_table() {
    low_fraction = intBitsToFloat(table.box.x), extent_fraction = intBitsToFloat(table.box.y);
    ivec4 filtering = tables[table.samples];
    stretch = filtering.y != 0 ? max((float(table.extent) + extent_fraction) / float(table.size), 1.0f) : 1.0f;
    reach = (0.5f * float(filtering.x) - NEARLY) * stretch;
}

Output open_output(int index) {
    Output own;
    int halves = 2 * (table.first + index) + 1, centre = halves * table.extent;
    int whole = centre / (2 * table.size);
    float more = float(centre - whole * 2 * table.size) + float(halves) * extent_fraction;
    own.whole = table.low + whole;
    own.fraction = more / float(2 * table.size) + (low_fraction - 0.5f);
    int first = own.whole + int(floor(own.fraction - reach)) + 1, end = own.whole - int(floor(-own.fraction - reach));
    own.inputs = ivec2(max(first, table.line_first), min(end, table.line_end));
    own.read = ivec2(clamp(own.inputs.x, 0, table.inside), clamp(own.inputs.y, 0, table.inside));
    return own;
}

Output open_scattered(int index) { return open_output(index); }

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
