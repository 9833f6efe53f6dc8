// WALK_TEAM filters down first, so that neighbouring invocations load neighbouring vectors however far
// apart the taps lie. Each one sums a unit of elements of a row, whatever their channels. A team covers a
// stretch of the row; it shares each finished row through workgroup memory, and filters it across.
// Where rows are short, a group holds several teams, on the same strip of different images.

#define UNIT (4 * COLUMNS)
#define SHARED_ROW (UNIT * LOCAL_SIZE_X)
// With two rows, one barrier serves for each: the next is written while this one is read.
#define SHARED_ROWS (COLUMNS == 1 ? 2 : 1)
SHARED_ARRAY(float, shared_rows, SHARED_ROWS * SHARED_ROW);

// One element of each output row.
struct Output {
    bool wanted;
    int first_tap; // in a shared row
    int line, dst_offset;
    int weights[TEAM_TAPS > 0 ? TEAM_TAPS : 1];
};

Output outputs[TEAM_OUTPUTS];
bool upwards;

void group_barrier() {
#if !BARRIER_ORDERS_MEMORY
    memoryBarrierShared();
#endif
    barrier();
}

// Returns the strip as the vertical table counts it.
ivec2 open_team() {
    int lane = int(gl_LocalInvocationID.x), left = unit * params.team_width;
    int right = min(left + params.team_width, item.width);
    int first_unit = int(uint(tables[item.x_table + left].x * TEAM_CHANNELS) / uint(UNIT));
    int last_unit = int(uint((tables[item.x_table + right - 1].x + item.x_taps) * TEAM_CHANNELS - 1) / uint(UNIT));
    int teams = min(params.teams, params.team_images - image);

    ivec2 place = divide(lane, params.team_size);
    columns[0].offset = item.src_offset + min(place.x, teams - 1) * params.src_image_stride
        + min(first_unit + place.y, last_unit) * UNIT * SRC_BYTES;

    UNROLL for (int o = 0; o < TEAM_OUTPUTS; ++o) {
        place = divide(lane + o * LOCAL_SIZE_X, params.team_elements);
        int x = left + int(uint(place.y) / uint(TEAM_CHANNELS)), channel = int(uint(place.y) % uint(TEAM_CHANNELS));
        int line = item.x_table + min(x, right - 1);
        outputs[o].wanted = place.x < teams && x < right;
        outputs[o].first_tap = UNIT * (place.x * params.team_size.value - first_unit) + tables[line].x * TEAM_CHANNELS + channel;
        outputs[o].line = line;
        outputs[o].dst_offset = dst_image_offset + place.x * params.dst_image_stride + (left * TEAM_CHANNELS + place.y) * DST_BYTES;
#if TEAM_TAPS
        ivec4 vectors[(TEAM_TAPS + 3) / 4];
        UNROLL for (int v = 0; v < (TEAM_TAPS + 3) / 4; ++v) vectors[v] = tables[line + (v + 1) * item.width];
        UNROLL for (int tap = 0; tap < TEAM_TAPS; ++tap) outputs[o].weights[tap] = vectors[tap / 4][tap % 4];
#endif
    }

    // Every other strip is walked upwards, by a mirrored table. Neighbours then read the rows that they
    // share at about the same time, and the second finds them cached.
    upwards = (strip & 1) == 1;
    if (!upwards) return ivec2(first_row, end_row);
    item.y_table = params.last_table;
    columns[0].offset += (item.src_height - 1) * item.src_row_stride;
    item.src_row_stride = -item.src_row_stride;
    return item.height - ivec2(end_row, first_row);
}

// Loads return in order, so one from the table would wait for the rows that were asked for before it.
SHARED_ARRAY(ivec4, staged, TEAM_STAGED);

// Copies vectors `first` to `end` of a table to `at`, and says where the table now starts.
int stage(int table, int first, int end, int at) {
    ROLLED for (int v = first + int(gl_LocalInvocationID.x); v < end; v += LOCAL_SIZE_X) staged[at - first + v] = tables[table + v];
    return at - first;
}

float filter_shared(Output each, int row) {
    float sum = 0.0f;
    int at = row + each.first_tap;
#if TEAM_TAPS
    UNROLL for (int tap = 0; tap < TEAM_TAPS; ++tap) {
        float weight = intBitsToFloat(each.weights[tap]), value = shared_rows[at + tap * TEAM_CHANNELS];
        if (!SRC_IS_FLOAT || weight != 0.0f) sum += weight * value;
    }
#else
    for (int tap = 0; tap < item.x_taps; tap += 4) {
        vec4 weights = intBitsToFloat(tables[each.line + ((tap >> 2) + 1) * item.width]);
        UNROLL for (int lane = 0; lane < 4; ++lane) {
            if (weights[lane] != 0.0f) sum += weights[lane] * shared_rows[at + (tap + lane) * TEAM_CHANNELS];
        }
    }
#endif
    return sum;
}

void store_row(int y, Row sum, int outside) {
    int row = (y & SHARED_ROWS - 1) * SHARED_ROW;
    if (SHARED_ROWS == 1) group_barrier();
    UNROLL for (int e = 0; e < UNIT; ++e) shared_rows[row + UNIT * int(gl_LocalInvocationID.x) + e] = sum.pixels[e / 4][e % 4];
    group_barrier();
    UNROLL for (int o = 0; o < TEAM_OUTPUTS; ++o) {
        if (!outputs[o].wanted) continue;
        dst_unit_offset = outputs[o].dst_offset;
        ivec4 pixels[COLUMNS];
        UNROLL for (int c = 0; c < COLUMNS; ++c) pixels[c] = finish_pixel(vec4(filter_shared(outputs[o], row)), columns[0]);
        store_unit(upwards ? item.height - 1 - y : y, pixels);
    }
}
