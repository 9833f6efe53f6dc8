// For expand_tables.comp: weights from a rule's own steps, in doubles, so that they are NumPy's to the bit.
//
// gpu/plan/itemised/rule_source.py writes the steps as RULE_FUNCTIONS. OpenGL ES has no doubles.

#define Weight double
#define NORMALISES false // the rule has done that, if it does

// A step calls the function that is named after NumPy's. A comparison gives 0 or 1.
#define ONE_OPERAND(name, expression) double name(double a) { precise double result = expression; return result; }
#define TWO_OPERANDS(name, expression) double name(double a, double b) { precise double result = expression; return result; }
TWO_OPERANDS(np_add, a + b)
TWO_OPERANDS(np_subtract, a - b)
TWO_OPERANDS(np_multiply, ROUNDED_PRODUCT(a, b))
TWO_OPERANDS(np_divide, a / b)
TWO_OPERANDS(np_minimum, a < b ? a : b)
TWO_OPERANDS(np_maximum, a > b ? a : b)
TWO_OPERANDS(np_copysign, int(unpackDouble2x32(b).y) < 0 ? -abs(a) : abs(a))
TWO_OPERANDS(np_less, double(a < b))
TWO_OPERANDS(np_less_equal, double(a <= b))
TWO_OPERANDS(np_greater, double(a > b))
TWO_OPERANDS(np_greater_equal, double(a >= b))
TWO_OPERANDS(np_equal, double(a == b))
TWO_OPERANDS(np_not_equal, double(a != b))
TWO_OPERANDS(np_bitwise_and, double(a != double(0) && b != double(0)))
TWO_OPERANDS(np_bitwise_or, double(a != double(0) || b != double(0)))
ONE_OPERAND(np_absolute, abs(a))
ONE_OPERAND(np_floor, floor(a))
ONE_OPERAND(np_ceil, -floor(-a))
ONE_OPERAND(np_trunc, trunc(a))
ONE_OPERAND(np_rint, roundEven(a))
ONE_OPERAND(np_single, double(float(a)))
ONE_OPERAND(np_exp2, packDouble2x32(uvec2(0u, uint(int(a) + 1023) << 20)))
ONE_OPERAND(np_exponent, double(int(unpackDouble2x32(a).y >> 20) - 1022))
double np_where(double condition, double a, double b) { return condition != double(0) ? a : b; }

#define LEAST_DOUBLE packDouble2x32(uvec2(0u, 0xFFE00000u))
#define EACH_TAP(count) ROLLED for (double tap = double(0); tap < count; tap += double(1))
// The invocations of a workgroup share out all the table's outputs.
#define OWN_OUTPUTS for (double index = double(gl_LocalInvocationID.x); index < rule_size; index += double(LOCAL_SIZE_X))

SHARED_ARRAY(double, peaks, LOCAL_SIZE_X);

double peak_of_group(double own) {
    barrier(); // every invocation has read the last peaks
    peaks[gl_LocalInvocationID.x] = own;
    memoryBarrierShared();
    barrier();
    for (int other = 0; other < LOCAL_SIZE_X; ++other) own = np_maximum(own, peaks[other]);
    return own;
}

double running_sum(double first, double step, double count) {
    for (int turn = 0; turn < int(count); ++turn) first = np_add(first, step);
    return first;
}

double rule_src_size, rule_size, rule_low, rule_high; // what the steps read
double rule_taps, rule_start, rule_weight;            // and what they give
RULE_FUNCTIONS

struct Output {
    ivec2 inputs; // the first that it may weigh, and the one after the last
    ivec2 read;   // those of them that are not border
};

void open_table() {
    rule_src_size = double(table.extent), rule_size = double(table.size);
    rule_low = packDouble2x32(uvec2(table.box.x, table.box.y));
    rule_high = packDouble2x32(uvec2(table.box.z, table.box.w));
    run_table_steps();
}

Output open_output(int index) {
    run_output_steps(double(table.first + index));
    Output own;
    own.inputs = ivec2(0, int(rule_taps)) + (table.low + int(rule_start));
    own.read = clamp(own.inputs, 0, table.inside);
    return own;
}

// Only of the output that was opened last.
double weight_of(Output own, int input_index) {
    run_tap_steps(double(input_index - table.low) - rule_start);
    return rule_weight;
}

// Without the zeros at either end, so that few outputs are open at any input. Where taps are cut off by an
// edge, the one there may be on a zero of the filter; it is kept, so that outputs still end in order.
Output open_scattered(int index) {
    Output own = open_output(index);
    ROLLED for (int side = 0; side < 2; ++side) {
        int step = 1 - 2 * side, at = side == 0 ? own.inputs.x : own.inputs.y - 1;
        if (at == (side == 0 ? table.line_first : table.line_end - 1)) continue;
        ROLLED while (own.inputs.y - own.inputs.x > 1 && weight_of(own, at) == double(0)) {
            at += step;
            own.inputs += side == 0 ? ivec2(1, 0) : ivec2(0, -1);
        }
    }
    own.read = clamp(own.inputs, 0, table.inside);
    return own;
}
