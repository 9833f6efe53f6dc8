#version 310 es
#define CHANNELS 3
#define COLUMNS 4
#define DST_TAIL 1
#define MATH MATH_FIXED
#define NARROW_AFTER 1
#define NARROW_BETWEEN 1
#define X_TAPS 16
 
 

 
#define TYPE_U8 0x01
#define TYPE_U16 0x02
#define TYPE_U32 0x04
#define TYPE_S8 0x11
#define TYPE_S16 0x12
#define TYPE_S32 0x14
#define TYPE_F16 0x22
#define TYPE_F32 0x24
#define TYPE_BF16 0x32

#define FORMAT_PLAIN 0
#define FORMAT_NV12 1
#define FORMAT_NV21 2
#define FORMAT_I420 3
#define FORMAT_YUYV 4

#define MATH_FLOAT 0
#define MATH_MIXED 1
#define MATH_FIXED 2
#define MATH_STRICT 3
#define MATH_COPY 4

#define WALK_DIRECT 0
#define WALK_RING 1
#define WALK_SCATTER 2
#define WALK_Y_FIRST 3
#define WALK_EITHER 4
#define WALK_TEAM 5

#define ITEM_FIELDS int slot; int src_left; int src_top; int left; int top; int flip; int x_table; int x_taps; int width; int y_table; int y_taps; int height; int src_offset; int src_row_stride; int src_channel_stride; int src_width; int src_height; int src_page; int src_first; int src_end;
#define DIVISOR_FIELDS int value; int multiplier; int shift; int spare;
#define PARAMS_FIELDS Item item; Divisor units; Divisor sections; Divisor columns_per_pixel; Divisor planes; Divisor team_size; Divisor team_elements; vec4 gain; vec4 bias; int images_per_layer; int images; int strip_rows; int taper; int section_rows; int teams; int team_width; int team_images; int src_image_stride; int src_pixel_stride; int last_channel; int guard_rows; int guard_images; int dst_offset; int dst_image_stride; int dst_row_stride; int dst_pixel_stride; int dst_channel_stride; int dst_columns; int dst_rows; int last_table; int first_shift; int first_bias; int second_shift; int second_bias; float sum_gain; int lowest; int highest; int zero_point; int yuv_offset; int yuv_y; int yuv_r_v; int yuv_g_u; int yuv_g_v; int yuv_b_u; int zero;
#define EXPANSION_FIELDS int src_size; int size; int first; int kept; int taps; int pixel; int reach; int form; int vectors; int position; int length; int invocations;
#define SAMPLES_A_PIXEL 1024
#ifndef SRC_TYPE
#define SRC_TYPE TYPE_U8
#endif
#ifndef DST_TYPE
#define DST_TYPE TYPE_U8
#endif
#ifndef FORMAT
#define FORMAT FORMAT_PLAIN
#endif
#ifndef MATH
#define MATH MATH_FLOAT
#endif
#ifndef WALK
#define WALK WALK_DIRECT
#endif
#ifndef CHANNELS
#define CHANNELS 1
#endif
#ifndef COLUMNS
#define COLUMNS 1
#endif
#ifndef EXTRA_COLUMNS
#define EXTRA_COLUMNS 0
#endif
#ifndef X_TAPS
#define X_TAPS 0
#endif
#ifndef Y_TAPS
#define Y_TAPS 0
#endif
#ifndef X_CHUNK
#define X_CHUNK 4
#endif
#ifndef X_HELD
#define X_HELD 0
#endif
#ifndef X_IDENTITY
#define X_IDENTITY 0
#endif
#ifndef X_SHARED
#define X_SHARED 0
#endif
#ifndef X_STEP
#define X_STEP 0
#endif
#ifndef SRC_SPREAD
#define SRC_SPREAD 0
#endif
#ifndef SRC_PLANAR
#define SRC_PLANAR 0
#endif
#ifndef SRC_ALIGN
#define SRC_ALIGN 1
#endif
#ifndef LOAD_BYTES
#define LOAD_BYTES 4
#endif
#ifndef SRC_TEXTURE
#define SRC_TEXTURE 0
#endif
#ifndef SRC_GUARD
#define SRC_GUARD 0
#endif
#ifndef PREFETCH
#define PREFETCH 0
#endif
#ifndef BURST
#define BURST 0
#endif
#ifndef STORE_BYTES
#define STORE_BYTES 0
#endif
#ifndef DST_SKEW
#define DST_SKEW 0
#endif
#ifndef DST_TAIL
#define DST_TAIL 0
#endif
#ifndef DST_PLANAR
#define DST_PLANAR 0
#endif
#ifndef DST_CHANNELS
#define DST_CHANNELS 0
#endif
#ifndef DST_ORDER
#define DST_ORDER 0, 1, 2, 3
#endif
#ifndef SIZED_INTEGERS
#define SIZED_INTEGERS 0
#endif
#ifndef EXACT_HALF_PACKING
#define EXACT_HALF_PACKING 0
#endif
#ifndef BARRIER_ORDERS_MEMORY
#define BARRIER_ORDERS_MEMORY 0
#endif
#ifndef RAGGED
#define RAGGED 0
#endif
#ifndef BORDER
#define BORDER 0
#endif
#ifndef PREMULTIPLY
#define PREMULTIPLY 0
#endif
#ifndef UNPREMULTIPLY
#define UNPREMULTIPLY 0
#endif
#ifndef ALPHA_APART
#define ALPHA_APART 0
#endif
#ifndef NARROW_BETWEEN
#define NARROW_BETWEEN 0
#endif
#ifndef NARROW_AFTER
#define NARROW_AFTER 0
#endif
#ifndef PRODUCT_SHIFT
#define PRODUCT_SHIFT 0
#endif
#ifndef AFFINE
#define AFFINE 0
#endif
#ifndef ROUND_AWAY
#define ROUND_AWAY 0
#endif
#ifndef LOCAL_SIZE_X
#define LOCAL_SIZE_X 128
#endif
#ifndef TEAM_CHANNELS
#define TEAM_CHANNELS 0
#endif
#ifndef TEAM_OUTPUTS
#define TEAM_OUTPUTS 0
#endif
#ifndef TEAM_TAPS
#define TEAM_TAPS 0
#endif
#ifndef TEAM_STAGED
#define TEAM_STAGED 0
#endif
#ifndef RESIDENT_GROUPS
#define RESIDENT_GROUPS 0
#endif
#ifndef DOUBLES
#define DOUBLES 0
#endif
#ifndef EXPANDS_TABLES
#define EXPANDS_TABLES 0
#endif

#if DST_CHANNELS == 0
#undef DST_CHANNELS
#define DST_CHANNELS CHANNELS
#endif

#define OWN_COLUMNS (COLUMNS - EXTRA_COLUMNS)
#define STEPS_BACK (DST_TAIL == 1 && STORE_BYTES > 0)
#define SHUFFLES (DST_SKEW > 0 && EXTRA_COLUMNS == 0)
#define SRC_BYTES (SRC_TYPE & 0xF)
#define DST_BYTES (DST_TYPE & 0xF)
#define SRC_IS_FLOAT (SRC_TYPE >= TYPE_F16)
#define DST_IS_FLOAT (DST_TYPE >= TYPE_F16)

#ifndef CUDA_PRELUDE
 
 
 
 
 
 
 

#if SIZED_INTEGERS
#extension GL_NV_gpu_shader5 : require
#endif
#if SHUFFLES
#extension GL_KHR_shader_subgroup_shuffle_relative : require
#endif
#if SRC_TEXTURE
#extension GL_EXT_texture_buffer : require
#endif

 
 
#pragma optionNV(unroll all)

precision highp float;
precision highp int;

layout(local_size_x = LOCAL_SIZE_X) in;

#define UNROLL
#define ROLLED  
#define INOUT(Type) inout Type
#define INPUT_BUFFER(slot, Block, Type, name) layout(std430, binding = slot) readonly restrict buffer Block { Type name[]; }
#define SOURCE_BUFFER INPUT_BUFFER  
#define OUTPUT_BUFFER(slot, Block, Type, name) layout(std430, binding = slot) restrict buffer Block { Type name[]; }
#define SHARED_ARRAY(Type, name, size) shared Type name[size]
#define VECTOR_STRUCT struct
#define DECLARE_PARAMS layout(std140, binding = 0) uniform shader_params { PARAMS_FIELDS } params
#define SELECT_PAGE(source, page)  
#define JOIN_LANES(key)  
#define from_next_lane(value) subgroupShuffleDown(value, 1u)
#endif
 
 
 
 
 

VECTOR_STRUCT Item { ITEM_FIELDS };
VECTOR_STRUCT Divisor { DIVISOR_FIELDS };
DECLARE_PARAMS;

INPUT_BUFFER(3, Tables, ivec4, tables);

#if RAGGED
INPUT_BUFFER(0, Items, Item, items);
#endif

#define vector_index(offset, vector_bytes) ((offset) >> (vector_bytes == 16 ? 4 : vector_bytes == 8 ? 3 : vector_bytes / 2))

Item item;
int image, unit, strip, first_row, end_row;
int dst_image_offset;

 
int strip_start(uint strip) { return int(strip) * params.strip_rows - int(strip * strip * uint(params.taper) >> 8); }

 
ivec2 divide(int dividend, Divisor divisor) {
    uint high, low;
    umulExtended(uint(dividend) << 1, uint(divisor.multiplier), high, low);
    int quotient = int(high >> divisor.shift);
    return ivec2(quotient, dividend - quotient * divisor.value);
}

 
 
 
bool find_strip() {
     
    uint index = gl_GlobalInvocationID.x - (SHUFFLES ? gl_GlobalInvocationID.x >> 5 : 0u);
    ivec2 across = divide(int(WALK == WALK_TEAM ? gl_WorkGroupID.x : index), params.units);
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
#if RAGGED
    ivec2 plane = divide(image, params.planes);  
    item = items[plane.x];
    item.src_offset += plane.y * item.src_channel_stride;
    dst_image_offset = params.dst_offset + item.slot * params.dst_image_stride + plane.y * params.dst_channel_stride;
#else
    item = params.item;
    item.src_offset += image * params.src_image_stride;
    dst_image_offset = params.dst_offset + image * params.dst_image_stride;
#endif
}
 

#define FIRST_IS_INT (MATH == MATH_MIXED || MATH == MATH_FIXED || MATH == MATH_COPY)
#define SECOND_IS_INT (MATH == MATH_FIXED || MATH == MATH_COPY)

#if FIRST_IS_INT
#define First ivec4
#else
#define First vec4
#endif
#if SECOND_IS_INT
#define Second ivec4
#else
#define Second vec4
#endif

#if ALPHA_APART
#define ALPHA_LANE 1
#else
#define ALPHA_LANE (CHANNELS - 1)
#endif

 
#if FIRST_IS_INT
ivec4 first_from_bits(ivec4 bits) { return bits; }
#else
vec4 first_from_bits(ivec4 bits) { return intBitsToFloat(bits); }
#endif
#if SECOND_IS_INT
ivec4 second_from_bits(ivec4 bits) { return bits; }
#else
vec4 second_from_bits(ivec4 bits) { return intBitsToFloat(bits); }
#endif

 
 
#define QUARTERED (MATH == MATH_FLOAT && SRC_TYPE >= TYPE_F32 && NARROW_BETWEEN == 0)
#if QUARTERED
#define TO_SUM_SCALE(value) ((value) * 0.25f)
#else
#define TO_SUM_SCALE(value) (value)
#endif

 
vec4 rounded(vec4 value) { return intBitsToFloat(floatBitsToInt(value) ^ params.zero); }

void add_tap(INOUT(ivec4) sum, int weight, ivec4 value) {
#if MATH == MATH_COPY
    sum = X_SHARED == 0 ? value : sum | weight & value;  
#else
    sum += weight * value;
#endif
}

void add_tap(INOUT(vec4) sum, int weight_bits, vec4 value) {
    float weight = intBitsToFloat(weight_bits);
#if SRC_IS_FLOAT
    if (weight == 0.0f) return;  
#endif
#if MATH == MATH_STRICT
    sum = rounded(sum + rounded(weight * value));
#else
    sum += weight * value;
#endif
}

void add_second_tap(INOUT(Second) sum, int weight, Second value) {
#if MATH == MATH_COPY
    sum = value;
#elif PRODUCT_SHIFT
    sum += ((weight & 0xFFFF) * value) >> PRODUCT_SHIFT;
    if (weight > 0xFFFF) sum += ((weight >> 16) * value) >> PRODUCT_SHIFT;  
#else
    add_tap(sum, weight, value);
#endif
}

#if MATH == MATH_FIXED
#define FIRST_START ivec4(params.first_bias)
#define SECOND_START ivec4(params.second_bias)
#else
#define FIRST_START First(0)
#define SECOND_START Second(0)
#endif

ivec4 narrow(ivec4 value) { return clamp(value, params.lowest, params.highest); }
vec4 narrow(vec4 value) { return clamp(value, float(params.lowest), float(params.highest)); }

vec4 round_to_whole(vec4 value) {
#if ROUND_AWAY
    vec4 whole = trunc(value);
    return whole + trunc(2.0f * (value - whole));
#else
    return roundEven(value);
#endif
}

Second end_first_pass(First sum) {
#if MATH == MATH_FIXED && NARROW_BETWEEN
    return narrow(sum >> params.first_shift);
#elif MATH == MATH_FIXED
    return sum >> params.first_shift;
#elif NARROW_BETWEEN
    return narrow(floor(rounded(sum) + 0.5f));
#else
    return Second(sum);
#endif
}

Second end_second_pass(Second sum) {
#if MATH == MATH_FIXED
    sum >>= params.second_shift;
#elif MATH == MATH_STRICT
    sum = rounded(sum * params.sum_gain);
#elif QUARTERED
     
    sum = clamp(sum, -8.50705867e37f, 8.50705867e37f) * 4.0f + sum * 7.4505806e-9f;
#endif
#if NARROW_AFTER && SECOND_IS_INT
    sum = narrow(sum);
#elif NARROW_AFTER
    sum = narrow(round_to_whole(sum));
#endif
    return sum;
}

 
ivec4 times_alpha(ivec4 colour, int alpha) {
    ivec4 product = colour * alpha + 128;
    return (product + (product >> 8)) >> 8;
}
vec4 times_alpha(vec4 colour, float alpha) { return colour * alpha; }

ivec4 over_alpha(ivec4 colour, int alpha) {
    return alpha == 0 ? colour : ivec4(min(uvec4(255 * colour) / uint(max(alpha, 1)), 255u));
}
vec4 over_alpha(vec4 colour, float alpha) { return alpha <= 0.0f ? vec4(0.0f) : colour / alpha; }
 
 
 
 
#define TABLE_VECTORS(taps) ((taps + 5) / 4)

 
#define BY_UNIT (X_TAPS && !RAGGED && !SRC_SPREAD)
#define HELD_TAPS (X_TAPS > 0 ? X_TAPS : 4)

struct Column {
    int channel;  
    int start;    
    int offset;   
    int outside;  
    bool inside;  
    int weights[HELD_TAPS];
#if !X_TAPS
    int line, line_stride;  
#endif
#if BORDER
    First first_fill;
    Second second_fill;
    ivec4 stored_fill;
#endif
};

Column columns[COLUMNS];
int dst_unit_offset;

 
ivec2 place_of(int c) {
    int column = (STEPS_BACK ? min(unit * COLUMNS, params.dst_columns - COLUMNS) : unit * OWN_COLUMNS) + c;
#if SRC_SPREAD
    return divide(column, params.columns_per_pixel) * ivec2(1, CHANNELS);
#else
    return ivec2(column, 0);
#endif
}

 
int content_x(int c) {
    int x = clamp(place_of(c).x - item.left, 0, item.width - 1);
    return RAGGED == 1 && item.flip != 0 ? item.width - 1 - x : x;
}

#if X_IDENTITY
void read_taps() {
    UNROLL for (int c = 0; c < COLUMNS; ++c) columns[c].start = content_x(c) + item.src_left;
}

#elif BY_UNIT
 
 
#define SHARED_FIRST_TAP(c) ((c) * X_STEP / 16)
#define STARTS (X_SHARED == 1 ? 1 : COLUMNS)
#define WEIGHS (MATH != MATH_COPY || X_SHARED == 1)
#define WEIGHTS_AT (STARTS + (1 - X_SHARED) * BORDER * COLUMNS)
#define UNIT_VECTORS ((WEIGHTS_AT + (WEIGHS ? COLUMNS * X_TAPS : 0) + 3) / 4)
#define RECORD(word) vectors[(word) / 4][(word) % 4]

void read_taps() {
     
    ivec4 vectors[UNIT_VECTORS];
    UNROLL for (int v = 0; v < UNIT_VECTORS; ++v) vectors[v] = tables[item.x_table + v * params.units.value + unit];
    UNROLL for (int c = 0; c < COLUMNS; ++c) {
        columns[c].start = RECORD(c % STARTS);
#if BORDER && !X_SHARED
        columns[c].outside = RECORD(STARTS + c);
#endif
#if WEIGHS
        UNROLL for (int tap = 0; tap < X_TAPS; ++tap) columns[c].weights[tap] = RECORD(WEIGHTS_AT + c * X_TAPS + tap);
#endif
    }
}

#else
void read_taps() {
    UNROLL for (int c = 0; c < COLUMNS; ++c) {
#if X_TAPS
        int line = item.x_table + content_x(c) * TABLE_VECTORS(X_TAPS);
        ivec4 header = tables[line], vectors[TABLE_VECTORS(X_TAPS)];
        UNROLL for (int v = 0; v < TABLE_VECTORS(X_TAPS); ++v) vectors[v] = v == 0 ? header : tables[line + v];
        UNROLL for (int tap = 0; tap < X_TAPS; ++tap) columns[c].weights[tap] = vectors[(tap + 2) / 4][(tap + 2) % 4];
#else
         
        int line = item.x_table + content_x(c);
        ivec4 header = tables[line], four = tables[line + header.z];
        UNROLL for (int tap = 0; tap < 4; ++tap) columns[c].weights[tap] = four[tap];
        columns[c].line = line;
        columns[c].line_stride = header.z;
#endif
        columns[c].start = header.x + item.src_left;
        columns[c].outside = header.y;
    }
}
#endif

void open_columns() {
    UNROLL for (int c = 0; c < COLUMNS; ++c) columns[c].outside = 0;
    read_taps();
    UNROLL for (int c = 0; c < COLUMNS; ++c) {
        ivec2 place = place_of(c);
        columns[c].offset = item.src_offset + columns[c].start * params.src_pixel_stride + place.y * SRC_BYTES;
        columns[c].inside = uint(place.x - item.left) < uint(item.width);
        columns[c].channel = place.y;
#if BORDER || ALPHA_APART
        columns[c].channel += divide(image, params.planes).y * params.columns_per_pixel.value * CHANNELS;
#endif
#if BORDER
        int at = params.last_table + 3 * int(uint(columns[c].channel) / uint(CHANNELS));
        columns[c].first_fill = TO_SUM_SCALE(first_from_bits(tables[at]));
        columns[c].second_fill = TO_SUM_SCALE(second_from_bits(tables[at + 1]));
        columns[c].stored_fill = tables[at + 2];
#endif
    }
    dst_unit_offset = dst_image_offset + place_of(0).x * params.dst_pixel_stride + place_of(0).y * DST_BYTES;
}
 
 
 
 

#if LOAD_BYTES == 16
#define LoadVector uvec4
#elif LOAD_BYTES == 8
#define LoadVector uvec2
#else
#define LoadVector uint
#endif

#if SRC_TEXTURE
 
layout(binding = 0) uniform highp usamplerBuffer src;
LoadVector load_vector(int index) { return LoadVector(texelFetch(src, index)); }
#else
SOURCE_BUFFER(1, Src, LoadVector, src);
LoadVector load_vector(int index) { return src[index]; }
#endif

uvec4 widened(uint vector) { return uvec4(vector); }
uvec4 widened(uvec2 vector) { return uvec4(vector.x, vector.y, vector.x, vector.y); }
uvec4 widened(uvec4 vector) { return vector; }

#define SEMI_PLANAR (FORMAT == FORMAT_NV12 || FORMAT == FORMAT_NV21)
#define BY_PIXEL (SRC_SPREAD || ALPHA_APART || (FORMAT != FORMAT_PLAIN && !SEMI_PLANAR))
#if BY_PIXEL
#define RUN_PIXELS 1
#elif X_IDENTITY
#define RUN_PIXELS COLUMNS
#elif X_SHARED
#define RUN_PIXELS (SHARED_FIRST_TAP(COLUMNS - 1) + X_TAPS)
#elif X_TAPS
#define RUN_PIXELS X_TAPS
#else
#define RUN_PIXELS X_CHUNK
#endif

#define LOAD_WORDS (LOAD_BYTES / 4)
#if SEMI_PLANAR
#define PIXEL_BYTES 1
#define RUN_BYTES (RUN_PIXELS + 2)  
#else
#define PIXEL_BYTES (CHANNELS * SRC_BYTES)
#define RUN_BYTES (RUN_PIXELS * PIXEL_BYTES)
#endif
#define RUN_VECTORS ((RUN_BYTES + 2 * LOAD_BYTES - SRC_ALIGN - 1) / LOAD_BYTES)
#define RUN_WORDS (RUN_VECTORS * LOAD_WORDS)

struct Words {
    uint words[RUN_WORDS];
};

Words fetch_words(int offset) {
    Words run;
    int first = vector_index(offset, LOAD_BYTES);
    UNROLL for (int v = 0; v < RUN_VECTORS; ++v) {
        uvec4 vector = widened(load_vector(first + v));
        UNROLL for (int w = 0; w < LOAD_WORDS; ++w) run.words[v * LOAD_WORDS + w] = vector[w];
    }
    return run;
}

uint funnel(uint low, uint high, uint bits) {
#if SIZED_INTEGERS
    return uint(packUint2x32(uvec2(low, high)) >> bits);
#else
    return (low >> bits) + high * (2u << (31u - bits));  
#endif
}

 
Words align_words(Words run, int offset) {
#if LOAD_BYTES > 8 && SRC_ALIGN <= 8
    UNROLL for (int w = 0; w < RUN_WORDS - 2; ++w) run.words[w] = (offset & 8) != 0 ? run.words[w + 2] : run.words[w];
#endif
#if LOAD_BYTES > 4 && SRC_ALIGN <= 4
    UNROLL for (int w = 0; w < RUN_WORDS - 1; ++w) run.words[w] = (offset & 4) != 0 ? run.words[w + 1] : run.words[w];
#endif
#if SRC_ALIGN < 4
    uint bits = uint(offset & 3) * 8u;
    UNROLL for (int w = 0; w < RUN_WORDS - 1; ++w) run.words[w] = funnel(run.words[w], run.words[w + 1], bits);
    run.words[RUN_WORDS - 1] >>= bits;
#endif
    return run;
}

 
int element_bits(uint word, int index) {
#if SRC_BYTES == 4
    return int(word);
#elif SRC_TYPE == TYPE_S8 || SRC_TYPE == TYPE_S16
    return bitfieldExtract(int(word), index * SRC_BYTES * 8, SRC_BYTES * 8);
#else
    return int(bitfieldExtract(word, index * SRC_BYTES * 8, SRC_BYTES * 8));
#endif
}

First decode(ivec4 bits) {
#if FIRST_IS_INT
    return bits;
#elif SRC_TYPE == TYPE_F32
    return intBitsToFloat(bits);
#elif SRC_TYPE == TYPE_BF16
    return intBitsToFloat(bits << 16);
#elif SRC_TYPE == TYPE_F16
    vec4 value;  
    UNROLL for (int lane = 0; lane < 4; ++lane) value[lane] = unpackHalf2x16(uint(bits[lane])).x;
    return value;
#else
    return vec4(bits);
#endif
}

First premultiply(First pixel, Column column) {
#if PREMULTIPLY
    First result = times_alpha(pixel, pixel[ALPHA_LANE]);
    result[ALPHA_LANE] = pixel[ALPHA_LANE];
    pixel = ALPHA_APART == 1 && column.channel == params.last_channel ? pixel : result;
#endif
    return TO_SUM_SCALE(pixel);
}

#define PER_WORD (4 / SRC_BYTES)
#define RUN_ELEMENT(run, index) element_bits(run.words[(index) / PER_WORD], (index) % PER_WORD)

#if FORMAT != FORMAT_PLAIN
 

 
First to_rgb(int luma, ivec2 chroma) {
    ivec3 rgb = ivec3(max(luma, params.yuv_offset) * params.yuv_y + ((1 << 19) - params.yuv_offset * params.yuv_y));
    rgb.x += params.yuv_r_v * chroma.y;
    rgb.y += params.yuv_g_u * chroma.x;
    rgb.y += params.yuv_g_v * chroma.y;
    rgb.z += params.yuv_b_u * chroma.x;
    return First(clamp(rgb >> 20, 0, 255), 0);
}

#if !BY_PIXEL
 
struct Run {
    Words luma, chroma, later;
};

int chroma_offset(int start, int row) {
    return start - ((start - item.src_offset) & 1) + (item.src_height + (row >> 1)) * item.src_row_stride;
}

Run fetch_run(int start, int row) {
    Run run;
    run.chroma = run.later = fetch_words(chroma_offset(start, row));
    run.luma = fetch_words(start + row * item.src_row_stride);
    return run;
}

Run align_run(Run run, int start, int row) {
    run.luma = align_words(run.luma, start + row * item.src_row_stride);
    run.chroma = align_words(run.chroma, chroma_offset(start, row));
    UNROLL for (int w = 0; w < RUN_WORDS; ++w) run.chroma.words[w] ^= 0x80808080u;
    uint bits = uint((start - item.src_offset) & 1) * 16u;
    UNROLL for (int w = 0; w < RUN_WORDS; ++w) {
        run.later.words[w] = funnel(run.chroma.words[w], run.chroma.words[min(w + 1, RUN_WORDS - 1)], bits);
    }
    return run;
}

ivec2 chroma_pair(uint word, int pixel) {
    ivec2 pair = ivec2(bitfieldExtract(int(word), (pixel & 2) * 8, 8), bitfieldExtract(int(word), (pixel & 2) * 8 + 8, 8));
    return FORMAT == FORMAT_NV12 ? pair : ivec2(pair.y, pair.x);
}

#define CHROMA_WORD(run, p) ((p) % 2 == 0 ? run.chroma.words[(p) / 4] : run.later.words[(p) / 4])
#define RUN_PIXEL(run, p) to_rgb(RUN_ELEMENT(run.luma, p), chroma_pair(CHROMA_WORD(run, p), p))

#else
 
int load_bytes(int offset) { return int(load_vector(offset >> 2) >> ((offset & 3) * 8)); }
int load_byte(int offset) { return load_bytes(offset) & 0xFF; }

#if SRC_SPREAD
#define X_BYTES params.src_pixel_stride
#elif FORMAT == FORMAT_YUYV
#define X_BYTES 2
#else
#define X_BYTES 1
#endif

 
ivec2 load_pair(int offset, int apart) {
#if SRC_ALIGN >= 2 && !SRC_SPREAD
    return ivec2(load_bytes(offset)) >> ivec2(0, 8) & 0xFF;
#else
    return ivec2(load_byte(offset), load_byte(offset + apart));
#endif
}

int offset_of(int x, int row) { return item.src_offset + row * item.src_row_stride + x * X_BYTES; }

 
int load_i420(int x, int line) {
    return load_byte(offset_of((line & 1) * (item.src_width >> 1) + (x >> 1), item.src_height + (line >> 1)));
}

ivec3 load_yuv(int x, int row) {
#if FORMAT == FORMAT_YUYV
    int offset = offset_of(x & ~1, row), apart = item.src_channel_stride;
    ivec2 even = load_pair(offset, apart), odd = load_pair(offset + X_BYTES, apart);
    return ivec3((x & 1) == 0 ? even.x : odd.x, even.y, odd.y);
#elif FORMAT == FORMAT_I420
    return ivec3(load_byte(offset_of(x, row)), load_i420(x, row >> 1), load_i420(x, (row + item.src_height) >> 1));
#else
    ivec2 pair = load_pair(offset_of(x & ~1, item.src_height + (row >> 1)), X_BYTES);
    return ivec3(load_byte(offset_of(x, row)), FORMAT == FORMAT_NV12 ? pair : ivec2(pair.y, pair.x));
#endif
}

First load_pixel(Column column, int tap, int row) {
    ivec3 yuv = load_yuv(column.start + tap, row);
    return to_rgb(yuv.x, ivec2(yuv.y, yuv.z) - 128);
}
#endif
#else
 
#define Run Words
Run fetch_run(int start, int row) { return fetch_words(start + row * item.src_row_stride); }
Run align_run(Run run, int start, int row) { return align_words(run, start + row * item.src_row_stride); }

 
#define RUN_LANE(run, pixel, lane) RUN_ELEMENT(run, (pixel) * CHANNELS + (lane) % CHANNELS)
#define RUN_PIXEL(run, p) decode(ivec4(RUN_LANE(run, p, 0), RUN_LANE(run, p, 1), RUN_LANE(run, p, 2), RUN_LANE(run, p, 3)))
#endif

#if BY_PIXEL && FORMAT == FORMAT_PLAIN
First load_element(int offset) {
    return decode(ivec4(element_bits(load_vector(offset >> 2) >> ((offset & 3) * 8), 0)));
}

First load_pixel(Column column, int tap, int row) {
    int offset = column.offset + row * item.src_row_stride + tap * params.src_pixel_stride;
#if SRC_PLANAR
    First pixel = First(0);
    UNROLL for (int lane = 0; lane < CHANNELS; ++lane) pixel[lane] = load_element(offset + lane * item.src_channel_stride).x;
#else
    Run run = align_words(fetch_words(offset), offset);
    First pixel = RUN_PIXEL(run, 0);
#endif
#if ALPHA_APART
    pixel.y = load_element(offset + (params.last_channel - column.channel) * item.src_channel_stride).x;
#endif
    return pixel;
}
#endif

 
#if X_TAPS
#define CHUNK_TAPS X_TAPS
#else
#define CHUNK_TAPS X_CHUNK
#endif

struct Chunk {
    First pixels[CHUNK_TAPS];
};

Chunk load_chunk(Column column, int first_tap, int row) {
    Chunk chunk;
#if BY_PIXEL
    UNROLL for (int tap = 0; tap < CHUNK_TAPS; ++tap) {
        int kept = X_TAPS > 0 && RAGGED == 0 ? tap : min(first_tap + tap, item.x_taps - 1);
        chunk.pixels[tap] = premultiply(load_pixel(column, kept, row), column);
    }
#else
    int start = column.offset + first_tap * PIXEL_BYTES;
    Run run = align_run(fetch_run(start, row), start, row);
    UNROLL for (int tap = 0; tap < CHUNK_TAPS; ++tap) chunk.pixels[tap] = premultiply(RUN_PIXEL(run, tap), column);
#endif
    return chunk;
}
 

#if DST_TYPE == TYPE_U8
#define DST_LIMITS 0, 255
#elif DST_TYPE == TYPE_S8
#define DST_LIMITS -128, 127
#elif DST_TYPE == TYPE_U16
#define DST_LIMITS 0, 65535
#else
#define DST_LIMITS -32768, 32767
#endif

 
 
int half_bits(float value) {
#if EXACT_HALF_PACKING
    return int(packHalf2x16(vec2(value, 0.0f)));
#else
    int bits = floatBitsToInt(value), magnitude = bits & 0x7FFFFFFF;
     
    int normal = min((magnitude - 0x38000000 + 0xFFF + (magnitude >> 13 & 1)) >> 13, 0x7C00);
     
    int subnormal = floatBitsToInt(abs(value) + 0.5f) - 0x3F000000;
    int rounded = magnitude < 0x38800000 ? subnormal : normal;
    return (bits >> 16 & 0x8000) | (magnitude > 0x7F800000 ? 0x7E00 : rounded);
#endif
}

int bfloat_bits(float value) {
    int bits = floatBitsToInt(value);
    return (bits & 0x7FFFFFFF) > 0x7F800000 ? 0x7FC0 : (bits + 0x7FFF + (bits >> 16 & 1)) >> 16;
}

ivec4 encode(vec4 value) {
#if DST_TYPE == TYPE_F32
    return floatBitsToInt(value);
#elif DST_TYPE == TYPE_F16
    return ivec4(half_bits(value.x), half_bits(value.y), half_bits(value.z), half_bits(value.w));
#elif DST_TYPE == TYPE_BF16
    return ivec4(bfloat_bits(value.x), bfloat_bits(value.y), bfloat_bits(value.z), bfloat_bits(value.w));
#elif AFFINE || ROUND_AWAY
    return clamp(ivec4(round_to_whole(clamp(value, -1e9f, 1e9f))) + params.zero_point, DST_LIMITS);
#else
     
     
    const ivec2 limits = ivec2(DST_LIMITS);
    return floatBitsToInt(clamp(value, float(limits.x), float(limits.y)) + 12582912.0f);
#endif
}

ivec4 encode(ivec4 value) {
#if DST_IS_FLOAT
    return encode(vec4(value));
#elif MATH == MATH_COPY || DST_BYTES == 4 || (NARROW_AFTER && DST_TYPE == SRC_TYPE)
    return value;
#else
    return clamp(value, DST_LIMITS);
#endif
}

ivec4 finish_pixel(Second sum, Column column) {
    Second pixel = end_second_pass(sum);
#if UNPREMULTIPLY
    Second straight = over_alpha(pixel, pixel[ALPHA_LANE]);
    straight[ALPHA_LANE] = pixel[ALPHA_LANE];
    pixel = ALPHA_APART == 1 && column.channel == params.last_channel ? pixel : straight;
#endif
    const ivec4 order = ivec4(DST_ORDER);
    Second ordered = Second(pixel[order.x], pixel[order.y], pixel[order.z], pixel[order.w]);
#if AFFINE
    ivec4 bits = encode(vec4(ordered) * params.gain + params.bias);
#else
    ivec4 bits = encode(ordered);
#endif
#if BORDER
    bits = column.inside ? bits : column.stored_fill;
#endif
    return bits;
}
 
 

#if DST_PLANAR
#define PIECE_CHANNELS 1
#else
#define PIECE_CHANNELS DST_CHANNELS
#endif
#if WALK == WALK_TEAM
#define PIECE_ELEMENTS 1
#else
#define PIECE_ELEMENTS (COLUMNS * PIECE_CHANNELS)
#endif
#define PIECE_BYTES (PIECE_ELEMENTS * DST_BYTES)
#define PIECE_WORDS ((PIECE_BYTES + 3) / 4)
#define OWN_BYTES (PIECE_BYTES - EXTRA_COLUMNS * PIECE_CHANNELS * DST_BYTES)
#define OWN_WORDS ((OWN_BYTES + 3) / 4)

#if STORE_BYTES == 16
#define StoreVector uvec4
#elif STORE_BYTES == 8
#define StoreVector uvec2
#elif STORE_BYTES == 2
#define StoreVector uint16_t
#elif STORE_BYTES == 1 || (STORE_BYTES == 0 && SIZED_INTEGERS)
#define StoreVector uint8_t
#else
#define StoreVector uint
#endif

OUTPUT_BUFFER(2, Dst, StoreVector, dst);

struct Piece {
    uint words[PIECE_WORDS];
};

uint low_bytes(int count) { return count >= 4 ? ~0u : (1u << (8 * max(count, 0))) - 1u; }

 
 
int together(Piece piece) {
#if OWN_BYTES > STORE_BYTES && OWN_WORDS > 1
    uint zero = uint(params.zero);
    UNROLL for (int w = 0; w < OWN_WORDS; ++w) zero &= piece.words[w];
    return int(zero);
#else
    return 0;
#endif
}

#if STORE_BYTES == 16
#define PIECE_VECTOR(at) uvec4(piece.words[at / 4], piece.words[at / 4 + 1], piece.words[at / 4 + 2], piece.words[at / 4 + 3])
#elif STORE_BYTES == 8
#define PIECE_VECTOR(at) uvec2(piece.words[at / 4], piece.words[at / 4 + 1])
#else
#define PIECE_VECTOR(at) StoreVector(piece.words[at / 4] >> (at % 4 * 8))
#endif

#if STORE_BYTES
void store_vectors(int offset, Piece piece) {
    int first = vector_index(offset + together(piece), STORE_BYTES);
    UNROLL for (int at = 0; at < OWN_BYTES; at += STORE_BYTES) dst[first + at / STORE_BYTES] = PIECE_VECTOR(at);
}
#endif

#if DST_SKEW
 
 
 

 
#if !SIZED_INTEGERS
void store_end(int offset, uint word, int size) {
    int bits = 8 * (offset & 3);
    if (size == 0) return;
    atomicAnd(dst[offset >> 2], ~(low_bytes(size) << bits));
    atomicOr(dst[offset >> 2], (word & low_bytes(size)) << bits);
}
#elif DST_SKEW == 2
OUTPUT_BUFFER(2, DstHalves, uint16_t, dst_halves);

void store_end(int offset, uint word, int size) {
    if (size > 0) dst_halves[offset >> 1] = uint16_t(word);
}
#else
OUTPUT_BUFFER(2, DstBytes, uint8_t, dst_bytes);

void store_end(int offset, uint word, int size) {
    UNROLL for (int at = 0; at < 3; ++at) {
        if (at < size) dst_bytes[offset + at] = uint8_t(word >> 8 * at);
    }
}
#endif

Piece skip_bytes(Piece piece, int count) {
#if SHUFFLES
    uint next = from_next_lane(piece.words[0]);
#else
    uint next = piece.words[OWN_WORDS];
#endif
    UNROLL for (int w = 0; w < OWN_WORDS; ++w) {
        uint high = w < OWN_WORDS - 1 ? piece.words[(w + 1) % OWN_WORDS] : next;
        piece.words[w] = funnel(piece.words[w], high, uint(8 * count));
    }
    return piece;
}

 
void store_piece(int offset, Piece piece, int size) {
    int skipped = -offset & 3, first = (offset + skipped) >> 2;
    Piece moved = skip_bytes(piece, skipped);
    bool stores = !SHUFFLES || (gl_LocalInvocationID.x & 31u) < 31u, whole = size >= OWN_BYTES + DST_SKEW;
     
    if (stores && whole) store_vectors(offset + skipped, moved);
    if (stores && (unit == 0 || !whole)) {
        int left = whole ? 0 : size - skipped;
        uint last = moved.words[0];
        UNROLL for (int w = 0; w < OWN_WORDS; ++w) {
            if (left >= 4 * w + 4) dst[first + w] = moved.words[w];
            if (w > 0 && left >= 4 * w) last = moved.words[w];
        }
        int rest = uint(left) < uint(OWN_BYTES) ? left & 3 : 0;
        store_end(whole ? offset : offset + size - rest, whole ? piece.words[0] : last, whole ? skipped : rest);
    }
}
#elif STORE_BYTES == 0 && SIZED_INTEGERS
void store_piece(int offset, Piece piece, int size) {
    UNROLL for (int at = 0; at < PIECE_BYTES; ++at) {
        if (at < size) dst[offset + at] = uint8_t(piece.words[at / 4] >> (at % 4 * 8));
    }
}
#elif STORE_BYTES == 0
 
void store_piece(int offset, Piece piece, int size) {
    int skipped = offset & 3;
    uint previous = 0u;
    UNROLL for (int w = 0; w <= PIECE_WORDS; ++w) {
        uint next = w < PIECE_WORDS ? piece.words[w % PIECE_WORDS] : 0u;
        uint word = next << (8 * skipped) | previous >> 1 >> (31 - 8 * skipped);
        uint mask = low_bytes(skipped + size - 4 * w) & ~low_bytes(skipped - 4 * w);
        int at = (offset >> 2) + w;
        if (mask == ~0u) {
            dst[at] = word;
        } else if (mask != 0u) {
            atomicAnd(dst[at], ~mask);
            atomicOr(dst[at], word & mask);
        }
        previous = next;
    }
}
#else
void store_piece(int offset, Piece piece, int size) { store_vectors(offset, piece); }
#endif

 
void store_unit(int row, ivec4 pixels[COLUMNS]) {
    int offset = dst_unit_offset + row * params.dst_row_stride;
#if DST_SKEW
    int size = (params.dst_columns - unit * OWN_COLUMNS) * PIECE_CHANNELS * DST_BYTES;
#elif DST_TAIL
    int size = min(params.dst_columns - unit * COLUMNS, COLUMNS) * PIECE_CHANNELS * DST_BYTES;
#else
    const int size = PIECE_BYTES;
#endif
    UNROLL for (int plane = 0; plane < DST_CHANNELS / PIECE_CHANNELS; ++plane) {
        Piece piece;
        UNROLL for (int e = 0; e < PIECE_ELEMENTS; ++e) {
            uint bits = uint(pixels[e / PIECE_CHANNELS][plane + e % PIECE_CHANNELS]);
            int w = e * DST_BYTES / 4, shift = e * DST_BYTES % 4 * 8;
            piece.words[w] = shift == 0 ? bits : bitfieldInsert(piece.words[w], bits, shift, DST_BYTES * 8);
        }
        store_piece(offset + plane * params.dst_channel_stride, piece, size);
    }
}
 

struct Row {
    Second pixels[COLUMNS];
};

Row zero_row() {
    Row row;
    UNROLL for (int c = 0; c < COLUMNS; ++c) row.pixels[c] = SECOND_START;
    return row;
}

void add_row(INOUT(Row) sum, int weight, Row row) {
    UNROLL for (int c = 0; c < COLUMNS; ++c) add_second_tap(sum.pixels[c], weight, row.pixels[c]);
}

First start_first_pass(Column column, int outside) {
    First sum = FIRST_START;
#if BORDER && MATH != MATH_COPY
    add_tap(sum, outside, column.first_fill);
#endif
    return sum;
}

struct Weights {
    int bits[CHUNK_TAPS];
};

#if X_TAPS
#define X_COUNT X_TAPS

Weights chunk_weights(Column column, int first_tap) {
    Weights weights;
    UNROLL for (int tap = 0; tap < X_TAPS; ++tap) weights.bits[tap] = column.weights[tap];
    return weights;
}
#else
#define X_COUNT item.x_taps

Weights chunk_weights(Column column, int first_tap) {
    Weights weights;
    UNROLL for (int v = 0; v < X_CHUNK / 4; ++v) {
        ivec4 four = ivec4(column.weights[0], column.weights[1], column.weights[2], column.weights[3]);
        if (X_HELD == 1 || first_tap + v > 0) four = tables[column.line + (1 + v + (first_tap >> 2)) * column.line_stride];
        UNROLL for (int lane = 0; lane < 4; ++lane) weights.bits[4 * v + lane] = four[lane];
    }
    return weights;
}
#endif

First add_taps(First sum, Column column, int from_tap, int row) {
    ROLLED for (int first_tap = from_tap; first_tap < X_COUNT; first_tap += CHUNK_TAPS) {
        Weights weights = chunk_weights(column, first_tap);
        Chunk chunk = load_chunk(column, first_tap, row);
        UNROLL for (int tap = 0; tap < CHUNK_TAPS; ++tap) add_tap(sum, weights.bits[tap], chunk.pixels[tap]);
    }
    return sum;
}

#if (X_TAPS || X_HELD) && !BY_PIXEL
 
#if X_IDENTITY || X_SHARED
#define RUNS 1
#else
#define RUNS COLUMNS
#endif

struct Fetched {
    Run runs[RUNS];
};

Fetched fetch_row(int row) {
    Fetched fetched;
    UNROLL for (int r = 0; r < RUNS; ++r) fetched.runs[r] = fetch_run(columns[r].offset, row);
    return fetched;
}

Row filter_fetched(Fetched fetched, int row) {
    Row result;
    UNROLL for (int r = 0; r < RUNS; ++r) {
        Run run = align_run(fetched.runs[r], columns[r].offset, row);
#if X_IDENTITY
        UNROLL for (int c = 0; c < COLUMNS; ++c) result.pixels[c] = Second(premultiply(RUN_PIXEL(run, c), columns[c]));
#elif X_SHARED
        First pixels[RUN_PIXELS];
        UNROLL for (int p = 0; p < RUN_PIXELS; ++p) pixels[p] = premultiply(RUN_PIXEL(run, p), columns[0]);
        UNROLL for (int c = 0; c < COLUMNS; ++c) {
            First sum = FIRST_START;
            UNROLL for (int tap = 0; tap < X_TAPS; ++tap) add_tap(sum, columns[c].weights[tap], pixels[SHARED_FIRST_TAP(c) + tap]);
            result.pixels[c] = end_first_pass(sum);
        }
#else
        First sum = start_first_pass(columns[r], columns[r].outside);
        UNROLL for (int tap = 0; tap < CHUNK_TAPS; ++tap) {
            add_tap(sum, columns[r].weights[tap], premultiply(RUN_PIXEL(run, tap), columns[r]));
        }
#if X_HELD
        sum = add_taps(sum, columns[r], X_CHUNK, row);
#endif
        result.pixels[r] = end_first_pass(sum);
#endif
    }
    return result;
}

#else
 
#define Fetched int

Fetched fetch_row(int row) { return 0; }

Row filter_fetched(Fetched fetched, int row) {
    Row result;
    UNROLL for (int c = 0; c < COLUMNS; ++c) {
        First sum = start_first_pass(columns[c], columns[c].outside);
        result.pixels[c] = end_first_pass(add_taps(sum, columns[c], 0, row));
    }
    return result;
}
#endif

Row filter_row(int row) { return filter_fetched(fetch_row(row), row); }

 
int next_row, last_row;

#if BURST
 
 
Fetched queue[BURST];
int queued;

void fetch_burst(int row) {
    UNROLL for (int k = 0; k < BURST; ++k) queue[k] = fetch_row(min(row + k, last_row));
    queued = BURST;
}

void start_fetching() { fetch_burst(next_row); }

Fetched take_fetched() {
     
     
     
    Fetched fetched;
    if (queued > 0) fetched = queue[0];
    UNROLL for (int k = 1; k < BURST; ++k) queue[k - 1] = queue[k];
    if (--queued == 0 && next_row < last_row) fetch_burst(next_row + 1);
    return fetched;
}
#elif PREFETCH
Fetched upcoming;

void start_fetching() { upcoming = fetch_row(min(next_row, last_row)); }

Fetched take_fetched() {
    Fetched fetched = upcoming;
    upcoming = fetch_row(min(next_row + 1, last_row));
    return fetched;
}
#else
void start_fetching() {}

Fetched take_fetched() { return fetch_row(min(next_row, last_row)); }
#endif

void start_rows(int first, int last) {
    next_row = first;
    last_row = last;
    start_fetching();
}

Row filter_next_row() {
    Fetched fetched = take_fetched();
    return filter_fetched(fetched, min(next_row++, last_row));
}
#if WALK == WALK_TEAM
 
 
 
 

#define UNIT (4 * COLUMNS)
#define SHARED_ROW (UNIT * LOCAL_SIZE_X)
 
#define SHARED_ROWS (COLUMNS == 1 ? 2 : 1)
SHARED_ARRAY(float, shared_rows, SHARED_ROWS * SHARED_ROW);

 
struct Output {
    bool wanted;
    int first_tap;  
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

     
     
    upwards = (strip & 1) == 1;
    if (!upwards) return ivec2(first_row, end_row);
    item.y_table = params.last_table;
    columns[0].offset += (item.src_height - 1) * item.src_row_stride;
    item.src_row_stride = -item.src_row_stride;
    return item.height - ivec2(end_row, first_row);
}

 
SHARED_ARRAY(ivec4, staged, TEAM_STAGED);

 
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
#endif
 

#if WALK != WALK_TEAM
 
void store_row(int y, Row sum, int outside) {
    ivec4 pixels[COLUMNS];
    UNROLL for (int c = 0; c < COLUMNS; ++c) {
#if BORDER && MATH != MATH_COPY
        add_second_tap(sum.pixels[c], WALK == WALK_Y_FIRST ? columns[c].outside : outside, columns[c].second_fill);
#endif
        pixels[c] = finish_pixel(sum.pixels[c], columns[c]);
    }
    store_unit(item.top + y, pixels);
}
#endif

 
struct Taps {
    int start, outside;
#if Y_TAPS
    int weights[Y_TAPS];
#else
    int at;
#endif
};

#if Y_TAPS
#define Y_COUNT Y_TAPS
#define Y_WEIGHT(taps, tap) taps.weights[tap]

Taps load_taps(int y) {
    ivec4 vectors[TABLE_VECTORS(Y_TAPS)];
    UNROLL for (int v = 0; v < TABLE_VECTORS(Y_TAPS); ++v) vectors[v] = tables[item.y_table + y * TABLE_VECTORS(Y_TAPS) + v];
    Taps taps;
    taps.start = vectors[0].x + item.src_top;
    taps.outside = vectors[0].y;
    UNROLL for (int tap = 0; tap < Y_TAPS; ++tap) taps.weights[tap] = vectors[(tap + 2) / 4][(tap + 2) % 4];
    return taps;
}
#else
#define Y_COUNT item.y_taps
#define Y_WEIGHT(taps, tap) lane_of(tables[taps.at + (tap >> 2)], tap)

int lane_of(ivec4 vector, int index) {
    ivec2 pair = (index & 2) == 0 ? ivec2(vector.x, vector.y) : ivec2(vector.z, vector.w);
    return (index & 1) == 0 ? pair.x : pair.y;
}

Taps load_taps(int y) {
    int at = item.y_table + y * ((item.y_taps + 7) >> 2);
    ivec4 header = tables[at];
    Taps taps;
    taps.start = header.x + item.src_top;
    taps.outside = header.y;
    taps.at = at + 1;
    return taps;
}
#endif

 
#define SCATTERS (WALK == WALK_SCATTER || WALK == WALK_TEAM || (WALK == WALK_EITHER && item.y_taps > Y_TAPS))

 
ivec2 source_rows(int first, int end) {
    if (SCATTERS) return ivec2(tables[item.y_table + first].x, tables[item.y_table + end - 1].y) + item.src_top;
    return ivec2(load_taps(first).start, load_taps(end - 1).start + item.y_taps);
}

 
#define ROW_OF(taps, tap) (taps.start + (RAGGED == 1 && Y_TAPS > 0 ? min(tap, item.y_taps - 1) : tap))

#if WALK == WALK_DIRECT
 
void walk(int first, int end) {
    for (int y = first; y < end; ++y) {
        Taps taps = load_taps(y);
        Row sum = zero_row();
        UNROLL for (int tap = 0; tap < Y_COUNT; ++tap) add_row(sum, Y_WEIGHT(taps, tap), filter_row(ROW_OF(taps, tap)));
        store_row(y, sum, taps.outside);
    }
}

#elif WALK != WALK_Y_FIRST
 
void walk_ring(int first, int end) {
    Row ring[Y_TAPS];
    UNROLL for (int tap = 0; tap < Y_TAPS; ++tap) ring[tap] = zero_row();
    start_rows(load_taps(first).start, load_taps(end - 1).start + item.y_taps - 1);
    for (int y = first; y < end; ++y) {
        Taps taps = load_taps(y);
#if RAGGED
        if (taps.start > next_row) start_rows(taps.start, last_row);  
#endif
        while (next_row < taps.start + Y_TAPS) {
            UNROLL for (int tap = 1; tap < Y_TAPS; ++tap) ring[tap - 1] = ring[tap];
            ring[Y_TAPS - 1] = filter_next_row();
        }
        Row sum = zero_row();
        UNROLL for (int tap = 0; tap < Y_TAPS; ++tap) add_row(sum, taps.weights[tap], ring[tap]);
        store_row(y, sum, taps.outside);
    }
}

 
 
 
#define ROW_VECTORS ((Y_TAPS + 3) / 4)
#if WALK == WALK_TEAM
#define SCATTER_TABLE staged
#else
#define SCATTER_TABLE tables
#endif

void walk_scatter(int first, int end) {
    Row sums[Y_TAPS];
    UNROLL for (int open = 0; open < Y_TAPS; ++open) sums[open] = zero_row();
    ivec4 top = tables[item.y_table + first];
    int row_weights = item.y_table + first + top.w - item.src_top * ROW_VECTORS;
    start_rows(item.src_top + top.x, item.src_top + max(tables[item.y_table + end - 1].y - 1, 0));
     
    int above = max(first - Y_TAPS + 1, 0), headers = item.y_table;
#if WALK == WALK_TEAM
    headers = stage(headers, above, end, 0);
    row_weights = stage(row_weights, next_row * ROW_VECTORS, (last_row + 1) * ROW_VECTORS, end - above);
    group_barrier();
#endif
    for (int y = above; y < end; ++y) {
        ivec4 header = SCATTER_TABLE[headers + y];
        while (next_row < item.src_top + header.y) {
            ivec4 weights[ROW_VECTORS];
            UNROLL for (int v = 0; v < ROW_VECTORS; ++v) weights[v] = SCATTER_TABLE[row_weights + next_row * ROW_VECTORS + v];
            Row row = filter_next_row();
            UNROLL for (int open = 0; open < Y_TAPS; ++open) add_row(sums[open], weights[open / 4][open % 4], row);
        }
        if (y >= first) store_row(y, sums[0], header.z);
        UNROLL for (int open = 1; open < Y_TAPS; ++open) sums[open - 1] = sums[open];
        sums[Y_TAPS - 1] = zero_row();
    }
}

void walk(int first, int end) {
    if (SCATTERS) {
        walk_scatter(first, end);
    } else {
        walk_ring(first, end);
    }
}

#else
 
Second filter_down_then_across(Column column, Taps taps) {
    Second sum = SECOND_START;
    UNROLL for (int first_tap = 0; first_tap < X_COUNT; first_tap += CHUNK_TAPS) {
        Chunk sums;
        UNROLL for (int x = 0; x < CHUNK_TAPS; ++x) sums.pixels[x] = start_first_pass(column, taps.outside);
        UNROLL for (int tap = 0; tap < Y_COUNT; ++tap) {
            int weight = Y_WEIGHT(taps, tap);
            Chunk chunk = load_chunk(column, first_tap, ROW_OF(taps, tap));
            UNROLL for (int x = 0; x < CHUNK_TAPS; ++x) add_tap(sums.pixels[x], weight, chunk.pixels[x]);
        }
        Weights weights = chunk_weights(column, first_tap);
        UNROLL for (int x = 0; x < CHUNK_TAPS; ++x) add_second_tap(sum, weights.bits[x], end_first_pass(sums.pixels[x]));
    }
    return sum;
}

void walk(int first, int end) {
    for (int y = first; y < end; ++y) {
        Taps taps = load_taps(y);
        Row sum;
        UNROLL for (int c = 0; c < COLUMNS; ++c) sum.pixels[c] = filter_down_then_across(columns[c], taps);
        store_row(y, sum, 0);
    }
}
#endif

 
bool fill_rows() {
#if BORDER
    bool inside = false;
    ivec4 pixels[COLUMNS];
    UNROLL for (int c = 0; c < COLUMNS; ++c) {
        inside = inside || columns[c].inside;
        pixels[c] = columns[c].stored_fill;
    }
    for (int row = first_row; row < end_row; ++row) {
        if (!inside || row < item.top || row >= item.top + item.height) store_unit(row, pixels);
    }
    return inside;
#else
    return true;
#endif
}

#if SRC_GUARD
 
bool nears_an_end(int first, int end, int images) {
    int last_images = (WALK == WALK_TEAM ? params.team_images : params.images) - params.guard_images;
    bool in_first = image < params.guard_images, in_last = image + images > last_images;
    if (!in_first && !in_last) return false;
    ivec2 rows = source_rows(first, end);
    return (in_first && min(rows.x, rows.y) < params.guard_rows)
        || (in_last && max(rows.x, rows.y) > item.src_height - params.guard_rows);
}

 
void walk_guarded(int first, int end, bool near) {
    if (near) {
        GUARD_SOURCE(src, item.src_first, item.src_end);
        walk(first, end);
    } else {
        walk(first, end);
    }
}
#else
bool nears_an_end(int first, int end, int images) { return false; }
void walk_guarded(int first, int end, bool near) { walk(first, end); }
#endif

void main() {
    if (!find_strip()) return;
#if WALK == WALK_TEAM
    image *= params.teams;
    open_item();
    bool near = nears_an_end(first_row, end_row, params.teams);
    ivec2 rows = open_team();
    walk_guarded(rows.x, rows.y, near);
#else
    open_item();
#if RAGGED
    SELECT_PAGE(src, item.src_page);
#endif
    open_columns();
    int first = max(first_row - item.top, 0), end = min(end_row - item.top, item.height);
    if (fill_rows() && first < end) walk_guarded(first, end, nears_an_end(first, end, 1));
#endif
}
