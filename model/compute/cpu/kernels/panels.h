/* model/compute/cpu/kernels/panels.h: what the ways to multiply matrices share. A panel is
 * [k, TILE_COLUMNS] of b, which a tile reads straight through, whatever the strides were. */
#pragma once

#include "model/compute/cpu/kernels/vector.h"

enum { ROWS_AHEAD = 8 };

/* Copies the block's b into panels, one after another, with zeros past column n. `spare` has room
 * for a row of them, and for four columns. */
void KERNEL(pack_panels)(const rumor_matmul_block *block, float *pack, float *spare);
/* c = a b + addend, for up to TILE_ROWS rows. */
void KERNEL(multiply_strip)(const rumor_matmul_block *strip, const float *pack);

typedef float quad __attribute__((vector_size(16), aligned(4), may_alias));

INLINE void transpose_4x4(const float *from, size_t stride, float *to, size_t to_stride) {
    quad a = *(const quad *)from, b = *(const quad *)(from + stride);
    quad c = *(const quad *)(from + 2 * stride), d = *(const quad *)(from + 3 * stride);
#ifdef __clang__
#define PICK __builtin_shufflevector
#else
    typedef int picks __attribute__((vector_size(16)));
#define PICK(x, y, ...) __builtin_shuffle(x, y, (picks){__VA_ARGS__})
#endif
    quad ab_low = PICK(a, b, 0, 4, 1, 5), ab_high = PICK(a, b, 2, 6, 3, 7);
    quad cd_low = PICK(c, d, 0, 4, 1, 5), cd_high = PICK(c, d, 2, 6, 3, 7);
    *(quad *)to = PICK(ab_low, cd_low, 0, 1, 4, 5);
    *(quad *)(to + to_stride) = PICK(ab_low, cd_low, 2, 3, 6, 7);
    *(quad *)(to + 2 * to_stride) = PICK(ab_high, cd_high, 0, 1, 4, 5);
    *(quad *)(to + 3 * to_stride) = PICK(ab_high, cd_high, 2, 3, 6, 7);
}

/* Copies part of a row, and asks for the same part of a later one. */
INLINE void copy_ahead(size_t count, const float *from, size_t stride, float *restrict to) {
    for (size_t j = 0; j < count; j += RUMOR_LINE_FLOATS)
        __builtin_prefetch(from + ROWS_AHEAD * stride + j);
    for (size_t v = 0; v < count / LANES; v++)
        ((vector *)to)[v] = ((const vector *)from)[v];
}

/* Asks for `count` places of c, and for those of the other array that storing them touches. */
INLINE void prefetch_results(const rumor_matmul_block *block, size_t row, size_t column,
                             size_t count) {
    const float *extra = block->gate ? block->gate : block->memo ? block->memo : block->addend;
    for (size_t j = column; j < column + count; j += RUMOR_LINE_FLOATS) {
        __builtin_prefetch(block->c + row * block->c_stride + j);
        if (extra)
            __builtin_prefetch(extra + row * block->c_stride + j);
    }
}

INLINE void put_sum(const rumor_matmul_block *block, size_t at, vector sum) {
    if (block->addend)
        sum += *(const vector *)(block->addend + at);
    *(vector *)(block->c + at) = sum;
}
