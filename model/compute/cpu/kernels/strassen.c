/* One level of Strassen's algorithm: a product of matrices in quarters takes seven products of
 * their sums, the terms, and not eight. A second level costs as much in sums as it saves in
 * products.
 *
 * Any two halves will do, so rows take turns: of each pair, one is in the upper half and one in the
 * lower. Which rows meet then does not depend on where a block begins or ends. */
#include "model/compute/cpu/fast_matmul.h"
#include "model/compute/cpu/kernels/panels.h"

enum {
    TERMS = 7,
    STRIP = 2 * TILE_ROWS,
    COLUMNS = RUMOR_TILE_COLUMNS,
    HALF = COLUMNS / 2,
    TURNED_ROWS = 4 * STRIP, /* Whole cache lines of a transposed a. */
};
_Static_assert(HALF % TILE_COLUMNS == 0 && RUMOR_BLOCK_VALUES / 2 % LANES == 0,
               "a half is made of whole tiles and vectors");
_Static_assert(RUMOR_FAST_ROWS % STRIP == 0, "a band is made of whole strips");
_Static_assert(TERMS *RUMOR_FAST_ROWS *RUMOR_FAST_DEPTH / 4 <= RUMOR_FAST_BAND, "a's terms fit");
_Static_assert(RUMOR_FAST_DEPTH *COLUMNS +
                       TERMS * (RUMOR_FAST_DEPTH * COLUMNS / 4 + RUMOR_LINE_FLOATS) <=
                   RUMOR_FAST_SCRATCH,
               "b's panels and terms fit");

INLINE vector load(const float *from) {
    return *(const vector *)from;
}

INLINE void store(float *to, vector values) {
    *(vector *)to = values;
}

/* In the band, a strip's terms lie as [TERMS, TILE_ROWS, depth]: in the order that they are read.
 */
static size_t strip_floats(size_t depth) {
    return TERMS * TILE_ROWS * depth;
}

static void sum_a(const float *upper, const float *lower, size_t depth, float *restrict terms) {
    size_t step = TILE_ROWS * depth;
    for (size_t p = 0; p < depth; p += LANES, terms += LANES) {
        vector a11 = load(upper + p), a12 = load(upper + depth + p);
        vector a21 = load(lower + p), a22 = load(lower + depth + p);
        vector sums[TERMS] = {a11 + a22, a21 + a22, a11, a22, a11 + a12, a21 - a11, a12 - a22};
        for (size_t t = 0; t < TERMS; t++) {
            __builtin_prefetch(terms + t * step + 2 * depth, 1);
            store(terms + t * step, sums[t]);
        }
    }
}

/* Of two panels, each with `half` floats in its upper half. */
static void sum_b(const float *left, const float *right, size_t half, float *restrict terms,
                  size_t step) {
    for (size_t i = 0; i < half; i += LANES) {
        vector b11 = load(left + i), b12 = load(right + i);
        vector b21 = load(left + half + i), b22 = load(right + half + i);
        vector sums[TERMS] = {b11 + b22, b11, b12 - b22, b21 - b11, b22, b11 + b12, b21 + b22};
        for (size_t t = 0; t < TERMS; t++)
            store(terms + t * step + i, sums[t]);
    }
}

/* From products of [TERMS, TILE_ROWS, HALF]. */
static void sum_c(const rumor_matmul_block *restrict strip, const float *restrict products) {
    size_t stride = strip->c_stride, places[] = {0, HALF, stride, stride + HALF};
    for (size_t i = 0; i < strip->m / 2; i++)
        for (size_t j = 0; j < HALF; j += LANES) {
            vector m[TERMS];
            for (size_t t = 0; t < TERMS; t++)
                m[t] = load(products + (t * TILE_ROWS + i) * HALF + j);
            vector sums[] = {m[0] + m[3] - m[4] + m[6], m[2] + m[4], m[1] + m[3],
                             m[0] - m[1] + m[2] + m[5]};
            for (size_t q = 0; q < 4; q++)
                put_sum(strip, 2 * i * stride + j + places[q], sums[q]);
        }
}

/* Copies a transposed a into dense rows. */
static rumor_matrix turn(rumor_matrix a, size_t rows, size_t k, float *restrict to) {
    size_t stride = a.column_stride;
    for (size_t p = 0; p < k; p += 4) {
        for (size_t q = p; q < p + 4; q++)
            for (size_t i = 0; i < rows + RUMOR_LINE_FLOATS; i += RUMOR_LINE_FLOATS)
                __builtin_prefetch(a.values + (q + 2 * ROWS_AHEAD) * stride + i);
        size_t i = 0;
        for (; i + 4 <= rows; i += 4)
            transpose_4x4(a.values + p * stride + i, stride, to + i * k + p, k);
        for (; i < rows; i++)
            for (size_t q = p; q < p + 4; q++)
                to[i * k + q] = a.values[q * stride + i];
    }
    return rumor_matrix_dense(to, rows, k, false);
}

static void prepare(const rumor_matmul_block *rows, size_t first, float *band, float *scratch) {
    size_t depth = rows->k / 2;
    for (size_t start = 0; start < rows->m; start += TURNED_ROWS) {
        size_t count = rumor_min(TURNED_ROWS, rows->m - start);
        rumor_matrix a = rumor_matmul_sub_block(rows, start, count, 0, 0).a;
        if (a.column_stride != 1)
            a = turn(a, count, rows->k, scratch);
        for (size_t i = 0; i + 1 < count; i += 2)
            sum_a(a.values + i * a.row_stride, a.values + (i + 1) * a.row_stride, depth,
                  band + (first + (start + i) / STRIP) * strip_floats(depth) +
                      i % STRIP / 2 * depth);
    }
}

/* The terms of a come from beyond L2, so the tiles of one term share the job of asking for a later
 * one, each from its own `ahead` on. They ask a little at a time, since a burst stalls the core. */
__attribute__((noinline)) static void multiply_tile(size_t depth, const float *a, const float *b,
                                                    const float *ahead, float *product) {
    const float *rows[TILE_ROWS];
    for (size_t i = 0; i < TILE_ROWS; i++)
        rows[i] = a + i * depth;
    tile t = {0};
    for (size_t p = 0; p < depth; p += 2, ahead += 2 * TILE_ROWS * TILE_COLUMNS / HALF) {
        __builtin_prefetch(ahead);
        tile_step(&t, TILE_ROWS, rows, p, b + p * TILE_COLUMNS);
        tile_step(&t, TILE_ROWS, rows, p + 1, b + (p + 1) * TILE_COLUMNS);
    }
    /* Not by tile_store, whose loops GCC unrolls too late to keep the sums off the stack. */
#pragma GCC unroll 12
    for (size_t i = 0; i < TILE_ROWS * TILE_VECTORS; i++)
        store(product + i / TILE_VECTORS * HALF + i % TILE_VECTORS * LANES,
              t.sums[i / TILE_VECTORS][i % TILE_VECTORS]);
}

/* A last row without a partner is left out. */
static void multiply_pairs(const rumor_matmul_block *strip, const float *a, const float *b,
                           size_t b_step) {
    _Alignas(64) float products[TERMS * TILE_ROWS * HALF];
    size_t depth = strip->k / 2, term_floats = TILE_ROWS * depth;
    for (size_t t = 0; t < TERMS; t++, a += term_floats, b += b_step) {
        float *product = products + t * TILE_ROWS * HALF;
        for (size_t i = 2 * t; i < rumor_min(2 * t + 2, strip->m); i++)
            prefetch_results(strip, i, 0, COLUMNS);
        if (strip->m == STRIP) {
            for (size_t j = 0; j < HALF; j += TILE_COLUMNS)
                multiply_tile(depth, a, b + j * depth, a + 2 * term_floats + term_floats * j / HALF,
                              product + j);
            continue;
        }
        rumor_matmul_block few = {strip->m / 2,  HALF,         depth,
                                  {a, depth, 1}, .c = product, .c_stride = HALF};
        KERNEL(multiply_strip)(&few, b);
    }
    sum_c(strip, products);
}

static void multiply(const rumor_matmul_block *block, size_t first, const float *band,
                     float *scratch) {
    size_t k = block->k, depth = k / 2;
    size_t step = depth * HALF + RUMOR_LINE_FLOATS; /* Or the terms would crowd into one set. */
    float *panels = scratch, *terms = panels + k * COLUMNS;
    KERNEL(pack_panels)(block, panels, terms);
    for (size_t j = 0; j < HALF; j += TILE_COLUMNS)
        sum_b(panels + j * k, panels + (HALF + j) * k, depth * TILE_COLUMNS, terms + j * depth,
              step);
    for (size_t i = 0; i < block->m; i += STRIP) {
        rumor_matmul_block strip =
            rumor_matmul_sub_block(block, i, rumor_min(STRIP, block->m - i), 0, COLUMNS);
        if (strip.m > 1)
            multiply_pairs(&strip, band + (first + i / STRIP) * strip_floats(depth), terms, step);
        if (strip.m % 2 == 1) {
            rumor_matmul_block last = rumor_matmul_sub_block(&strip, strip.m - 1, 1, 0, COLUMNS);
            KERNEL(multiply_strip)(&last, panels);
        }
        KERNEL(finish_matmul)(&strip);
    }
}

const rumor_fast_matmul rumor_fast_strassen = {
    .name = "Strassen", .strip_rows = STRIP, .prepare = prepare, .multiply = multiply};
