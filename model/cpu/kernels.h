/* model/cpu/kernels.h: the CPU's inner loops, on host pointers and one thread. kernels.c is
 * compiled once for each instruction set, and each compilation yields one table. The formulas are
 * in model/backend.h, and as plain code in tests/model/kernel_checks.c. */
#pragma once

#include "model/backend.h"

enum {
    RUMOR_TILE_ROWS = 6,        /* A product is fastest if m is a multiple of this, */
    RUMOR_TILE_COLUMNS = 64,    /* and n of this, with every instruction set. */
    RUMOR_PACK_FLOATS = 1 << 15 /* 128 KiB, which leaves room in any L2 cache. */
};

/* Element (i, j) is at values[i * row_stride + j * column_stride]. */
typedef struct {
    const float *values;
    size_t row_stride, column_stride;
} rumor_matrix;

/* A rumor_matmul, or a block of one. `bias` and `gate` may be NULL. */
typedef struct {
    size_t m, n, k;
    rumor_matrix a, b;
    float *c;
    size_t c_stride; /* Between rows, of `gate` too. */
    const float *bias;
    bool relu;
    const float *gate;
} rumor_product;

typedef struct {
    const char *name;
    /* `pack` is scratch space of RUMOR_PACK_FLOATS, aligned to 64 bytes. */
    void (*product)(const rumor_product *product, float *pack);
    /* Only the bias, ReLU and gate, for a `c` that was multiplied elsewhere. */
    void (*finish_product)(const rumor_product *product);
    void (*load_pixels)(size_t rows, size_t features, const uint8_t *const *pixels, float *out);
    void (*sum_rows)(size_t rows, size_t columns, const float *x, float *out);
    void (*adamw)(rumor_adamw rule, size_t count, float *w, const float *g, float *m, float *v);
    void (*sgd)(rumor_sgd rule, size_t count, float *w, const float *g, float *m);
} rumor_kernels;

/* The tables that this CPU can run, fastest first, and then NULL. Rank 0 always exists. */
const rumor_kernels *rumor_kernels_supported(size_t rank);

/* A dense [rows, columns], which is stored as [columns, rows] if `transposed`. */
static inline rumor_matrix rumor_matrix_dense(const float *values, size_t rows, size_t columns,
                                              bool transposed) {
    return (rumor_matrix){.values = values,
                          .row_stride = transposed ? 1 : columns,
                          .column_stride = transposed ? rows : 1};
}

/* Rows [row, row + m) and columns [column, column + n) of `whole`. */
static inline rumor_product rumor_product_block(const rumor_product *whole, size_t row, size_t m,
                                                size_t column, size_t n) {
    rumor_product block = *whole;
    block.m = m;
    block.n = n;
    block.a.values += row * whole->a.row_stride;
    block.b.values += column * whole->b.column_stride;
    block.c += row * whole->c_stride + column;
    if (block.bias)
        block.bias += column;
    if (block.gate)
        block.gate += row * whole->c_stride + column;
    return block;
}
