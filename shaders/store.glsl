// Stores. A piece is the part of a unit that is contiguous in the destination: all of it, or one
// channel's share where the destination is planar. With PIECE_ROWS it is a few rows of one column instead.

#if DST_PLANAR
#define PIECE_CHANNELS 1
#else
#define PIECE_CHANNELS DST_CHANNELS
#endif
#if WALK == WALK_TEAM
#define PIECE_ELEMENTS 1
#elif PIECE_ROWS
#define HELD_ROWS 4
#define PIECE_ELEMENTS (HELD_ROWS * PIECE_CHANNELS)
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

// Zero, but only once all the words are ready, so that their stores leave one straight after another.
// An NVIDIA GPU then usually merges them; spread among the arithmetic, three of them take twice as long.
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
    BEGIN_STORES
    UNROLL for (int at = 0; at < OWN_BYTES; at += STORE_BYTES) dst[first + at / STORE_BYTES] = PIECE_VECTOR(at);
    END_STORES
}
#endif

#if DST_SKEW
#include "skew.glsl"
#elif STORE_BYTES == 0 && SIZED_INTEGERS
void store_piece(int offset, Piece piece, int size) {
    UNROLL for (int at = 0; at < PIECE_BYTES; ++at) {
        if (at < size) dst[offset + at] = uint8_t(piece.words[at / 4] >> (at % 4 * 8));
    }
}
#elif STORE_BYTES == 0
// Pieces share words with their neighbours, so a partial word changes by atomics alone.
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

Piece pack_piece(int elements[PIECE_ELEMENTS]) {
    Piece piece;
#if SATURATES_BYTES
    UNROLL for (int w = 0; w < PIECE_WORDS; ++w) piece.words[w] = 0u;
    UNROLL for (int e = (PIECE_ELEMENTS - 1) & ~1; e >= 0; e -= 2) {
        piece.words[e / 4] = push_bytes(piece.words[e / 4], e + 1 < PIECE_ELEMENTS ? elements[e + 1] : 0, elements[e]);
    }
#else
    UNROLL for (int e = 0; e < PIECE_ELEMENTS; ++e) {
        int w = e * DST_BYTES / 4, shift = e * DST_BYTES % 4 * 8;
        piece.words[w] = shift == 0 ? uint(elements[e]) : bitfieldInsert(piece.words[w], uint(elements[e]), shift, DST_BYTES * 8);
    }
#endif
    return piece;
}

// `pixels` holds each column's encoded channels; bits above an element's size are ignored.
#if PIECE_ROWS
ivec4 held[COLUMNS * HELD_ROWS];

// Rows come in order, and a strip is whole pieces.
void store_unit(int row, ivec4 pixels[COLUMNS]) {
    UNROLL for (int c = 0; c < COLUMNS; ++c) {
        UNROLL for (int r = 1; r < HELD_ROWS; ++r) held[c * HELD_ROWS + r - 1] = held[c * HELD_ROWS + r];
        held[c * HELD_ROWS + HELD_ROWS - 1] = pixels[c];
    }
    if ((row & (HELD_ROWS - 1)) != HELD_ROWS - 1) return;
    int offset = dst_unit_offset + (PIECE_ROWS < 0 ? row : row + 1 - HELD_ROWS) * params.dst_row_stride;
    UNROLL for (int c = 0; c < COLUMNS; ++c) {
        UNROLL for (int plane = 0; plane < DST_CHANNELS / PIECE_CHANNELS; ++plane) {
            int elements[PIECE_ELEMENTS];
            UNROLL for (int e = 0; e < PIECE_ELEMENTS; ++e) {
                int r = PIECE_ROWS < 0 ? HELD_ROWS - 1 - e / PIECE_CHANNELS : e / PIECE_CHANNELS;
                elements[e] = held[c * HELD_ROWS + r][plane + e % PIECE_CHANNELS];
            }
            store_piece(offset + c * params.dst_pixel_stride + plane * params.dst_channel_stride, pack_piece(elements), PIECE_BYTES);
        }
    }
}
#else
void store_unit(int row, ivec4 pixels[COLUMNS]) {
#if PATCH_SIZE
    int down = row / PATCH_SIZE, in_a_row = (item.width + PATCH_STEP - 1) / PATCH_STEP * (PATCH_STEP / PATCH_SIZE);
    int slot = (down / PATCH_MERGE * in_a_row + down % PATCH_MERGE) * PATCH_MERGE;
    int offset = dst_unit_offset + slot * params.dst_image_stride + row % PATCH_SIZE * params.dst_row_stride;
#else
    int offset = dst_unit_offset + row * params.dst_row_stride;
#endif
#if DST_SKEW
    int size = (params.dst_columns - unit * OWN_COLUMNS) * PIECE_CHANNELS * DST_BYTES;
#elif DST_TAIL
    int size = min(params.dst_columns - unit * COLUMNS, COLUMNS) * PIECE_CHANNELS * DST_BYTES;
#else
    const int size = PIECE_BYTES;
#endif
    UNROLL for (int plane = 0; plane < DST_CHANNELS / PIECE_CHANNELS; ++plane) {
        int elements[PIECE_ELEMENTS];
        UNROLL for (int e = 0; e < PIECE_ELEMENTS; ++e) elements[e] = pixels[e / PIECE_CHANNELS][plane + e % PIECE_CHANNELS];
        store_piece(offset + plane * params.dst_channel_stride, pack_piece(elements), size);
    }
}
#endif
