/* model/compute/cpu/fast_matmul.h: ways to do a large matmul sooner, at the cost of larger rounding
 * errors. Each first rewrites a band of a's rows, which all threads then read as they go through
 * b's columns. No result depends on how the strips and columns are shared out. */
#pragma once

#include "model/compute/cpu/kernels.h"

enum {
    RUMOR_FAST_ROWS = 576,  /* In a band, at most: whole strips of every fast matmul. */
    RUMOR_FAST_DEPTH = 768, /* The most that k may be. It is whole blocks of narrow weights. */
    RUMOR_FAST_BAND = 2 * RUMOR_FAST_ROWS * RUMOR_FAST_DEPTH,       /* Floats in a band. */
    RUMOR_FAST_SCRATCH = 3 * RUMOR_FAST_DEPTH * RUMOR_TILE_COLUMNS, /* Floats for each thread. */
};

/* In both functions the block starts at strip `first` of the band. */
typedef struct {
    const char *name;
    size_t strip_rows;
    /* It rounds both operands to bf16, and takes only a narrow b and an a that is not transposed.
     */
    bool in_bf16;
    void (*prepare)(const rumor_matmul_block *rows, size_t first, float *band, float *scratch);
    /* The block is RUMOR_TILE_COLUMNS wide. */
    void (*multiply)(const rumor_matmul_block *block, size_t first, const float *band,
                     float *scratch);
} rumor_fast_matmul;

/* The one that goes with this CPU's fastest kernels, or NULL. */
const rumor_fast_matmul *rumor_fast_matmul_supported(void);
