// What a dispatch is told, and which part of it this invocation makes. gpu/plan/packing.py writes it.
//
// A column is CHANNELS neighbouring channels of one pixel, and a unit is COLUMNS neighbouring
// columns. An invocation makes one unit of each row of a strip.
//
// Offsets are bytes from the start of the bound range. They may lie before it, and products may
// pass 2^31: 32-bit arithmetic wraps, and every address that is used lands inside.

struct Item {
    int src_offset, src_row_stride, src_width, src_height;
    int x_table, x_taps, y_table, y_taps;
    int left, top, width, height; // the content, in the destination
    int src_left, src_top, dst_offset;
};

// A divisor, with the multiplier and shift that stand for dividing by it.
struct Divisor {
    int value;
    uint multiplier;
    int shift;
};

PARAMS_BLOCK {
    Item item;
    Divisor units, sections, columns_per_pixel, planes, team_size, team_elements;
    int images_per_layer, images, strip_rows, taper;
    int src_image_stride, src_pixel_stride, src_channel_stride, last_channel;
    int dst_image_stride, dst_row_stride, dst_pixel_stride, dst_channel_stride;
    int dst_columns, dst_rows; // the columns include padding that may be overwritten
    int last_table, zero; // that table is the fills, or a team's mirrored one
    int first_shift, first_bias, second_shift, second_bias;
    int yuv_offset, yuv_y, yuv_r_v, yuv_g_u;
    int yuv_g_v, yuv_b_u, lowest, highest;
    vec4 gain, bias;
    float sum_gain;
    int zero_point, section_rows;
    int teams, team_width, team_images;
} PARAMS_NAME;

INPUT_BUFFER(3, Tables, ivec4, tables);

#if RAGGED
INPUT_BUFFER(0, Items, ivec4, items);
#endif

#define vector_index(offset, vector_bytes) ((offset) >> (vector_bytes == 16 ? 4 : vector_bytes == 8 ? 3 : vector_bytes / 2))

Item item;
int image, unit, strip, first_row, end_row;

// Strips shorten towards the last, so that the device's cores run out of work together.
int strip_start(uint strip) { return int(strip) * params.strip_rows - int(strip * strip * uint(params.taper) >> 8); }

// Quotient and remainder. A division instruction would cost as much as a short strip's filtering.
ivec2 divide(int dividend, Divisor divisor) {
    uint high, low;
    umulExtended(uint(dividend) << 1, divisor.multiplier, high, low);
    int quotient = int(high >> divisor.shift);
    return ivec2(quotient, dividend - quotient * divisor.value);
}

// Along x, invocations follow memory: the units of a section, the sections of an image, the images of
// a layer. So narrow images leave no lanes idle. Along y are the strips of a section. False for the
// invocations that only fill out the grid. With teams, a unit is a whole group's, and so are its images.
bool find_strip() {
    // With SHUFFLES, the last lane of a subgroup makes the next one's first unit, for its neighbour's sake.
    uint index = gl_GlobalInvocationID.x - (SHUFFLES ? gl_GlobalInvocationID.x >> 5 : 0u);
    ivec2 across = divide(int(WALK == WALK_TEAM ? gl_WorkGroupID.x : index), params.units);
    ivec2 down = divide(across.x, params.sections);
    int top = down.y * params.section_rows;
    unit = across.y;
    image = int(gl_WorkGroupID.z) * params.images_per_layer + down.x;
    strip = down.y * int(gl_NumWorkGroups.y) + int(gl_WorkGroupID.y);
    first_row = top + strip_start(gl_WorkGroupID.y);
    end_row = min(top + min(strip_start(gl_WorkGroupID.y + 1u), params.section_rows), params.dst_rows);
    return down.x < params.images_per_layer && image < params.images && first_row < end_row;
}

void open_item() {
#if RAGGED
    // Two vectors of each of core/plan.py's items; then two entries of the tables' directory for
    // each; then a vector for each frame.
    ivec4 named = items[2 * image], placed = items[2 * image + 1];
    ivec4 x = items[2 * (params.images + image)], y = items[2 * (params.images + image) + 1];
    ivec4 frame = items[4 * params.images + named.x];
    item = Item(
        frame.x, frame.y, frame.z, frame.w,
        x.x, x.z, y.y, y.z,
        placed.z, placed.w, x.w, y.w,
        placed.x, placed.y, params.item.dst_offset + named.y * params.dst_image_stride
    );
#else
    item = params.item;
    item.src_offset += image * params.src_image_stride;
    item.dst_offset += image * params.dst_image_stride;
#endif
}
