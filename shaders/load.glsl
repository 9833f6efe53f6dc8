// Loads. A run is RUN_PIXELS neighbouring pixels of a row, fetched as whole aligned vectors and
// shifted into place, so odd widths and three-byte pixels cost no narrow loads. A run may reach
// past either end of a row, where its weights are zero. GL buffers have margins for that; CUDA tensors have
// none, and are read with SRC_GUARD.

#if LOAD_BYTES == 16
#define LoadVector uvec4
#elif LOAD_BYTES == 8
#define LoadVector uvec2
#else
#define LoadVector uint
#endif

// Only YUV has more than one source: see SRC_BUFFERS. Items, which also use binding 0, never come with a
// second one on GL, and a third is for CUDA alone. So no shader needs more than ES 3.1's four.
#if SRC_TEXTURE
// llvmpipe reads a storage buffer one lane at a time, and a texture eight at a time.
#define DECLARE_SOURCE(unit, slot, Block, name) layout(binding = unit) uniform highp usamplerBuffer name
#define READ_SOURCE(name, index) LoadVector(texelFetch(name, index))
#else
#define DECLARE_SOURCE(unit, slot, Block, name) SOURCE_BUFFER(slot, Block, LoadVector, name)
#define READ_SOURCE(name, index) name[index]
#endif

DECLARE_SOURCE(0, 1, Src, src);
#if SRC_BUFFERS > 1
DECLARE_SOURCE(1, SECOND_SOURCE_SLOT, SecondSrc, second_src);
#endif
#if SRC_BUFFERS > 2
DECLARE_SOURCE(2, 5, ThirdSrc, third_src);
#endif

// `source` is always a constant.
LoadVector load_vector(int source, int index) {
#if SRC_BUFFERS > 2
    if (source == 2) return READ_SOURCE(third_src, index);
#endif
#if SRC_BUFFERS > 1
    if (source >= 1) return READ_SOURCE(second_src, index);
#endif
    return READ_SOURCE(src, index);
}

#if SRC_GUARD
bool near_an_end; // whether any of the strip's loads, which reach past their pixels, might leave the source

void open_guard(bool near) {
    near_an_end = near;
    GUARD_SOURCE(src, item.src_first, item.src_end, near);
#if SRC_BUFFERS > 1
    GUARD_SOURCE(second_src, u_plane.first, u_plane.end, near);
#endif
#if SRC_BUFFERS > 2
    GUARD_SOURCE(third_src, v_plane.first, v_plane.end, near);
#endif
}

void check_loads(bool on) {
    CHECK_SOURCE(src, on);
#if SRC_BUFFERS > 1
    CHECK_SOURCE(second_src, on);
#endif
#if SRC_BUFFERS > 2
    CHECK_SOURCE(third_src, on);
#endif
}

// The statement is compiled twice, so that its loads pay for no checks where they need none.
#define CHECKED_IF(condition, statement) if (condition) { check_loads(true); statement; check_loads(false); } else { statement; }
#else
#define CHECKED_IF(condition, statement) statement;
#endif

uvec4 widened(uint vector) { return uvec4(vector); }
uvec4 widened(uvec2 vector) { return uvec4(vector.x, vector.y, vector.x, vector.y); }
uvec4 widened(uvec4 vector) { return vector; }

#define BY_PIXEL (SRC_SPREAD || ALPHA_APART)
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
#if YUV
// A run is as long as its longest component's, and compilers drop the loads that the others do not need.
#define LUMA_RUN_BYTES (RUN_PIXELS * LUMA_STEP)
#define CHROMA_RUN_BYTES (((RUN_PIXELS + 2 * CHROMA_X_SHIFT) >> CHROMA_X_SHIFT) * CHROMA_STEP)
#if CHROMA_RUN_BYTES > LUMA_RUN_BYTES
#define RUN_BYTES CHROMA_RUN_BYTES
#else
#define RUN_BYTES LUMA_RUN_BYTES
#endif
#define TAP_STEP 1 // `Column.offset` counts pixels
#else
#define TAP_STEP (CHANNELS * SRC_BYTES)
#define RUN_BYTES (RUN_PIXELS * TAP_STEP)
#endif
#define RUN_VECTORS ((RUN_BYTES + 2 * LOAD_BYTES - SRC_ALIGN - 1) / LOAD_BYTES)
#define RUN_WORDS (RUN_VECTORS * LOAD_WORDS)

struct Words {
    uint words[RUN_WORDS];
};

Words fetch_words(int source, int offset) {
    Words run;
    int first = vector_index(offset, LOAD_BYTES);
    UNROLL for (int v = 0; v < RUN_VECTORS; ++v) {
        uvec4 vector = widened(load_vector(source, first + v));
        UNROLL for (int w = 0; w < LOAD_WORDS; ++w) run.words[v * LOAD_WORDS + w] = vector[w];
    }
    return run;
}

uint funnel(uint low, uint high, uint bits) {
#if SIZED_INTEGERS
    return uint(packUint2x32(uvec2(low, high)) >> bits);
#else
    return (low >> bits) + high * (2u << (31u - bits)); // a shift by 32 is undefined; a product by 0 is not
#endif
}

// Moves the byte at `offset` to the front.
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

// The bits of element `index` of a word, sign-extended where the type is signed.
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
#elif SRC_TYPE == TYPE_F32 || MATH == MATH_SUBNORMAL
    return intBitsToFloat(bits);
#elif SRC_TYPE == TYPE_BF16
    return intBitsToFloat(bits << 16);
#elif SRC_TYPE == TYPE_F16
    vec4 value; // highp: unpackHalf2x16 gives mediump, which would spread to the arithmetic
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
#elif COMPOSITE
    ivec4 bytes = ivec4(pixel);
    ivec4 under = ivec4(params.background, params.background >> 8, params.background >> 16, 0) & 255;
    ivec4 product = bytes * bytes.w + under * (255 - bytes.w) + 128;
    product = (product + (product >> 8)) >> 8; // over 255, rounded
    product.w = bytes.w;
    pixel = First(product);
#endif
    return TO_SUM_SCALE(pixel);
}

#define PER_WORD (4 / SRC_BYTES)
#define RUN_ELEMENT(run, index) element_bits(run.words[(index) / PER_WORD], (index) % PER_WORD)

#if YUV
#include "yuv.glsl"
#else
// `start` is the offset of the first pixel in row 0.
#define Run Words
Run fetch_run(int start, int row) { return fetch_words(0, start + row * item.src_row_stride); }
Run align_run(Run run, int start, int row) { return align_words(run, start + row * item.src_row_stride); }

// Pixel `pixel` of an aligned run. A macro, so that every index is a constant once loops unroll.
#define RUN_LANE(run, pixel, lane) RUN_ELEMENT(run, (pixel) * CHANNELS + (lane) % CHANNELS)
#define RUN_PIXEL(run, p) decode(ivec4(RUN_LANE(run, p, 0), RUN_LANE(run, p, 1), RUN_LANE(run, p, 2), RUN_LANE(run, p, 3)))
#endif

#if BY_PIXEL
First load_element(int offset) {
    return decode(ivec4(element_bits(load_vector(0, offset >> 2) >> ((offset & 3) * 8), 0)));
}

First load_pixel(Column column, int tap, int row) {
    int offset = column.offset + row * item.src_row_stride + tap * params.src_pixel_stride;
#if SRC_PLANAR
    First pixel = First(0);
    UNROLL for (int lane = 0; lane < CHANNELS; ++lane) pixel[lane] = load_element(offset + lane * item.src_channel_stride).x;
#else
    Run run = align_words(fetch_words(0, offset), offset);
    First pixel = RUN_PIXEL(run, 0);
#endif
#if ALPHA_APART
    pixel.y = load_element(offset + (params.last_channel - column.channel) * item.src_channel_stride).x;
#endif
    return pixel;
}
#endif

// The taps that a column filters at once: all of them, or the next few.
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
        int kept = X_TAPS > 0 && ITEMISED == 0 ? tap : min(first_tap + tap, item.x_taps - 1);
        chunk.pixels[tap] = premultiply(load_pixel(column, kept, row), column);
    }
#else
    int start = column.offset + first_tap * TAP_STEP;
    Run run = align_run(fetch_run(start, row), start, row);
    UNROLL for (int tap = 0; tap < CHUNK_TAPS; ++tap) chunk.pixels[tap] = premultiply(RUN_PIXEL(run, tap), column);
#endif
    return chunk;
}
