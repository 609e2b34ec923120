/* model/compute/cpu/kernels.h: the CPU's inner loops, on host pointers and one thread. The files in
 * kernels/ are compiled once for each instruction set, and each time they yield one table. The
 * formulas are in model/compute/operations.h. */
#pragma once

#include "base/util.h"
#include "model/compute/operations.h"

enum {
    RUMOR_TILE_ROWS = 6,     /* A matmul is fastest if m is a multiple of this, */
    RUMOR_TILE_COLUMNS = 64, /* and n of this, with every instruction set. */
    RUMOR_LINE_FLOATS = 16,  /* In a cache line. */
    RUMOR_PACK_FLOATS = 80 << 10,
    RUMOR_QUERY_BLOCK = 48,  /* Rows of the attention scores that exist at a time. */
    RUMOR_WINOGRAD_STEP = 4, /* The side of a tile of results, */
    RUMOR_WINOGRAD_SIDE = 6, /* and of the patch that it takes. */
};

static inline float *rumor_floats(rumor_buffer buffer) {
    return buffer.memory ? (float *)buffer.memory + buffer.offset : NULL;
}

static inline const uint32_t *rumor_indices(rumor_buffer buffer) {
    return (const uint32_t *)buffer.memory + buffer.offset;
}

/* Element (i, j) is at values[i * row_stride + j * column_stride]. One of the strides is 1. */
typedef struct {
    const float *values;
    size_t row_stride, column_stride;
} rumor_matrix;

/* A rumor_matmul, or a block of one. What is optional there may be NULL here. */
typedef struct {
    size_t m, n, k;
    rumor_matrix a, b;
    rumor_buffer narrow_b; /* If b is not in fp32, this stands for its values. */
    float *c;
    size_t c_stride; /* Between rows, of the addend, the memo and the gate too. */
    const float *addend, *bias;
    rumor_activation_fn activation;
    float *memo; /* The GELU's derivative. */
    const float *gate;
    bool thin;  /* A row or two of an a that is not transposed: too few to repay packing b. */
    bool lower; /* Only the elements (i, j) with j <= i + diagonal are wanted. */
    ptrdiff_t diagonal;
} rumor_matmul_block;

/* One task's share of an operation. */
typedef struct {
    size_t first, end;   /* Of the items that the kernel's comment names. */
    float *scratch;      /* The thread's own, aligned to 64 bytes. */
    float *sums;         /* In a reduction: the task's own, to add to. */
    const float *shared; /* What an earlier stage of the operation left. */
} rumor_part;

/* `op` is the operation that the kernel is named after. */
typedef void rumor_kernel(const void *op, rumor_part part);

/* An array, and its Winograd transform: a plane of [tiles or filters, channels] for each of the 36
 * places in a patch. The channels fill whole cache lines. */
typedef struct {
    size_t height, width, channels;
    size_t first_tile; /* Of all the images' tiles, the one in the planes' first row. */
    float *array;      /* Images, or filters of [3, 3, channels]. */
    float *planes;
    size_t plane_floats;
    bool adds;   /* To the array, where that is written. */
    bool turned; /* The filters are read turned by half a circle. */
} rumor_winograd;

typedef struct {
    rumor_convolution op;
    float *values; /* [samples, y's height, y's width, size, size, inputs] */
} rumor_patches;

/* Floats that a convolution needs. */
typedef struct {
    size_t scratch, shared, sums;
} rumor_needs;

typedef struct {
    const char *name;
    /* `pack` is scratch space of RUMOR_PACK_FLOATS, aligned to 64 bytes. */
    void (*matmul)(const rumor_matmul_block *matmul, float *pack);
    /* Only the bias, activation and gate, for a `c` that was multiplied elsewhere. */
    void (*finish_matmul)(const rumor_matmul_block *matmul);
    /* Reads weights of any precision, and asks for those that lie `ahead` values further on. */
    void (*widen)(rumor_buffer weights, size_t count, size_t ahead, float *out);
    /* out[n] += weights[n, k] x[k], for weights that are not in fp32. */
    void (*add_dots)(rumor_buffer weights, size_t n, size_t k, const float *x, float *out);
    void (*load_pixels)(size_t rows, size_t features, const uint8_t *const *pixels, float *out);

    /* By samples. The weights are packed into `shared` once, and the sums become the gradients. */
    rumor_needs (*convolution_needs)(const rumor_convolution *op);
    void (*pack_filters)(const rumor_convolution *op, bool backwards, float *shared);
    void (*unpack_filter_sums)(const rumor_convolution *op, const float *sums);
    rumor_kernel *convolution, *convolution_back, *average, *average_back;

    /* By the rows of the planes of a rumor_winograd. Those that end in `back` are the transposes.
     */
    rumor_kernel *winograd_inputs, *winograd_outputs, *winograd_outputs_back;
    rumor_kernel *winograd_filters, *winograd_filters_back;

    /* By the rows of all images: y's on the way forward, and x's on the way back. */
    rumor_kernel *unfold, *fold; /* Of rumor_patches: from x, and into d_x. */
    rumor_kernel *max_pool, *max_pool_back;

    /* By samples times key/value heads. The scratch space is a pack and two blocks of scores. */
    rumor_kernel *attention, *attention_back;

    /* By rows. */
    rumor_kernel *sum_rows;        /* Sums [columns]. */
    rumor_kernel *channel_moments; /* Of a batch norm. Sums [2, channels] about the first row. */
    rumor_kernel *batch_norm;
    rumor_kernel *channel_gradients; /* Of a batch norm. Sums its d_weight and d_bias, */
    rumor_kernel *batch_norm_back;   /* which are shared here. */
    rumor_kernel *layer_norm;
    rumor_kernel *layer_norm_back; /* Sums d_weight and d_bias. */
    rumor_kernel *rotate, *cross_entropy;
    rumor_kernel *mirror; /* Of a symmetric matmul: copies the lower triangle of c to the upper. */

    /* By values. */
    rumor_kernel *swiglu, *swiglu_back, *dropout, *blend, *adamw;
    rumor_kernel *sum_squares; /* Of a rescale's x. Sums [1]. */
} rumor_kernels;

/* The tables that this CPU can run, fastest first, and then NULL. Rank 0 always exists. */
const rumor_kernels *rumor_kernels_supported(size_t rank);

static inline size_t rumor_attention_scratch(const rumor_attention *op) {
    return RUMOR_PACK_FLOATS + 2 * RUMOR_QUERY_BLOCK * (op->past + op->length + RUMOR_TILE_COLUMNS);
}

/* A dense [rows, columns], which is stored as [columns, rows] if `transposed`. */
static inline rumor_matrix rumor_matrix_dense(const float *values, size_t rows, size_t columns,
                                              bool transposed) {
    return (rumor_matrix){.values = values,
                          .row_stride = transposed ? 1 : columns,
                          .column_stride = transposed ? rows : 1};
}

static inline void rumor_matmul_skip_b(rumor_matmul_block *block, size_t values) {
    if (block->narrow_b.memory)
        block->narrow_b.offset += values;
    else
        block->b.values += values;
}

/* Rows [row, row + m) and columns [column, column + n) of `whole`. */
static inline rumor_matmul_block rumor_matmul_sub_block(const rumor_matmul_block *whole, size_t row,
                                                        size_t m, size_t column, size_t n) {
    size_t corner = row * whole->c_stride + column;
    rumor_matmul_block block = *whole;
    block.m = m;
    block.n = n;
    block.a.values += row * whole->a.row_stride;
    rumor_matmul_skip_b(&block, column * whole->b.column_stride);
    block.c += corner;
    block.diagonal += (ptrdiff_t)row - (ptrdiff_t)column;
    if (block.addend)
        block.addend += corner;
    if (block.bias)
        block.bias += column;
    if (block.memo)
        block.memo += corner;
    if (block.gate)
        block.gate += corner;
    return block;
}

/* Terms [first, first + k) of each sum. The first slice takes the addend, and the last one does
 * what follows the sum. */
static inline rumor_matmul_block rumor_matmul_slice(const rumor_matmul_block *whole, size_t first,
                                                    size_t k) {
    rumor_matmul_block slice = *whole;
    slice.k = k;
    slice.a.values += first * whole->a.column_stride;
    rumor_matmul_skip_b(&slice, first * whole->b.row_stride);
    if (first > 0)
        slice.addend = whole->c;
    if (first + k < whole->k) {
        slice.bias = NULL;
        slice.activation = RUMOR_IDENTITY;
    }
    return slice;
}

/* The size, in whole units, of the fewest like parts of `count` that are no larger than `most`. */
static inline size_t rumor_even_share(size_t count, size_t most, size_t unit) {
    return rumor_round_up(rumor_divide_up(count, rumor_divide_up(count, most)), unit);
}
