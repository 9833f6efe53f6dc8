// What a dispatch is told, and which part of it this invocation makes. gpu/plan/records.py has the fields.
//
// A column is CHANNELS neighbouring channels of one pixel, and a unit is COLUMNS neighbouring
// columns. A strip is a run of the destination's rows. An invocation makes one unit of each row of a strip.

VECTOR_STRUCT Item { ITEM_FIELDS };
VECTOR_STRUCT Chroma { CHROMA_FIELDS };
VECTOR_STRUCT Divisor { DIVISOR_FIELDS };
DECLARE_PARAMS;

INPUT_BUFFER(3, Tables, ivec4, tables);

#if ITEMISED && YUV
VECTOR_STRUCT YuvItem { Item item; Chroma u, v; };
INPUT_BUFFER(0, Items, YuvItem, items);
#elif ITEMISED
INPUT_BUFFER(0, Items, Item, items);
#endif

#define vector_index(offset, vector_bytes) ((offset) >> (vector_bytes == 16 ? 4 : vector_bytes == 8 ? 3 : vector_bytes / 2))

Item item;
Chroma u_plane, v_plane;
int image, unit, strip, first_row, end_row;
int dst_image_offset;

// Strips shorten towards the last, so that the device's cores run out of work together.
int strip_start(uint strip) { return int(strip) * params.strip_rows - int(strip * strip * uint(params.taper) >> 8); }

// Quotient and remainder. A division instruction would cost as much as a short strip's filtering.
ivec2 divide(int dividend, Divisor divisor) {
    uint high, low;
    umulExtended(uint(dividend) << 1, uint(divisor.multiplier), high, low);
    int quotient = int(high >> divisor.shift);
    return ivec2(quotient, dividend - quotient * divisor.value);
}

// Along x, invocations follow memory: the units of a section, the sections of an image, the images of
// a layer. So narrow images leave no lanes idle. Along y are the strips of a section. False for the
// invocations that only fill out the grid. With teams, a unit is a whole group's, and so are its images.
bool find_strip() {
    // With SHUFFLES, the last lane of a subgroup makes the next one's first unit, for its neighbour's sake.
    uint index = gl_GlobalInvocationID.x - (SHUFFLES ? gl_GlobalInvocationID.x >> 5 : 0u);
#if PIECE_ROWS
    // A few neighbouring lanes take one unit of neighbouring sections, so that their pieces are side by side.
    ivec2 across = divide(int(index >> params.section_bits), params.units);
    across.x = (across.x << params.section_bits) + int(index & ((1u << params.section_bits) - 1u));
#else
    ivec2 across = divide(int(WALK == WALK_TEAM ? gl_WorkGroupID.x : index), params.units);
#endif
    ivec2 down = divide(across.x, params.sections);
    int top = down.y * params.section_rows;
    unit = across.y;
#if SHUFFLES
    JOIN_LANES(across.x);
#endif
    image = int(gl_WorkGroupID.z) * params.images_per_layer + down.x;
    strip = down.y * int(gl_NumWorkGroups.y) + int(gl_WorkGroupID.y);
    first_row = top + strip_start(gl_WorkGroupID.y);
    end_row = min(top + min(strip_start(gl_WorkGroupID.y + 1u), params.section_rows), params.dst_rows);
    return down.x < params.images_per_layer && image < params.images && first_row < end_row;
}

void open_item() {
#if ITEMISED
    ivec2 plane = divide(image, params.planes); // each channel may be an image of its own
#if YUV
    YuvItem own = items[plane.x];
    item = own.item, u_plane = own.u, v_plane = own.v;
#else
    item = items[plane.x];
#endif
    item.src_offset += plane.y * item.src_channel_stride;
    dst_image_offset = params.dst_offset + item.slot * params.dst_image_stride + plane.y * params.dst_channel_stride;
#else
    item = params.item, u_plane = params.u, v_plane = params.v;
#if UNROLLED
    item.src_top = 0; // only crops have one, and a step is shorter without it
    if (BORDER == 0) item.top = 0;
#endif
    u_plane.offset += image * u_plane.image_stride;
    v_plane.offset += image * v_plane.image_stride;
    item.src_offset += image * params.src_image_stride;
    dst_image_offset = params.dst_offset + image * params.dst_image_stride;
#endif
}
