// Whole words into rows that start up to DST_SKEW bytes before one. Each piece leaves those bytes to the
// piece on its left, and takes as many from the one on its right: by a shuffle, or by making EXTRA_COLUMNS.
// Only the two ends of a row need less than a word.

// The low `size` bytes, which lie in one word.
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

// `size` is the bytes from the piece to the end of the row, which is at least two pieces long.
void store_piece(int offset, Piece piece, int size) {
    int skipped = -offset & 3, first = (offset + skipped) >> 2;
    Piece moved = skip_bytes(piece, skipped);
    bool stores = !SHUFFLES || (gl_LocalInvocationID.x & 31u) < 31u, whole = size >= OWN_BYTES + DST_SKEW;
    // One test for all the words: a test for each would keep their stores from merging.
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
