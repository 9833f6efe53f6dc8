// What a dispatch is told, and which part of it this invocation makes. gles/packing.py writes it.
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
    int src_left, src_top, dst_offset, y_weights;
};

layout(std140, binding = 0) uniform shader_params {
    Item item;
    int units, images_per_layer, images, strip_rows;
    int src_image_stride, src_pixel_stride, src_channel_stride, columns_per_pixel;
    int dst_image_stride, dst_row_stride, dst_pixel_stride, dst_channel_stride;
    int dst_columns, dst_rows, planes, last_channel;
    int first_shift, first_bias, second_shift, second_bias;
    int lowest, highest, zero_point, zero;
    int yuv_offset, yuv_y, yuv_r_v, yuv_g_u;
    int yuv_g_v, yuv_b_u, fills, taper;
    vec4 gain, bias;
    float sum_gain;
} params;

layout(std430, binding = 3) readonly restrict buffer Tables { ivec4 tables[]; };

#if RAGGED
layout(std430, binding = 0) readonly restrict buffer Items { ivec4 items[]; };
#endif

#define vector_index(offset, vector_bytes) ((offset) >> (vector_bytes == 16 ? 4 : vector_bytes == 8 ? 3 : vector_bytes / 2))

Item item;
int image, unit, first_row, end_row;

// Strips shorten towards the last, so that the device's cores run out of work together.
int strip_start(uint strip) { return int(strip) * params.strip_rows - int(strip * strip * uint(params.taper) >> 8); }

// False for the invocations that only fill out the last group.
bool find_strip() {
    // Rows of several images share a group, so narrow images leave no lanes idle.
    uint layer_image = gl_GlobalInvocationID.x / uint(params.units);
    unit = int(gl_GlobalInvocationID.x) - int(layer_image) * params.units;
    image = int(gl_WorkGroupID.z) * params.images_per_layer + int(layer_image);
    first_row = strip_start(gl_WorkGroupID.y);
    end_row = min(strip_start(gl_WorkGroupID.y + 1u), params.dst_rows);
    return int(layer_image) < params.images_per_layer && image < params.images;
}

void open_item() {
#if RAGGED
    int at = 4 * image;
    ivec4 a = items[at], b = items[at + 1], c = items[at + 2], d = items[at + 3];
    item = Item(a.x, a.y, a.z, a.w, b.x, b.y, b.z, b.w, c.x, c.y, c.z, c.w, d.x, d.y, d.z, d.w);
#else
    item = params.item;
    item.src_offset += image * params.src_image_stride;
    item.dst_offset += image * params.dst_image_stride;
#endif
}
