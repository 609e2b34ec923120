/* model/compute/cpu/shortcut.h: ways to do a large matmul sooner, at the cost of larger rounding
 * errors. Each first rewrites a band of a's rows, which all threads then read as they go through
 * b's columns. No result depends on how the strips and columns are shared out. */
#pragma once

#include "model/compute/cpu/kernels.h"

enum {
    RUMOR_SHORTCUT_ROWS = 576,  /* In a band, at most: whole strips of every shortcut. */
    RUMOR_SHORTCUT_DEPTH = 768, /* The most that k may be. It is whole blocks of narrow weights. */
    RUMOR_SHORTCUT_BAND = 2 * RUMOR_SHORTCUT_ROWS * RUMOR_SHORTCUT_DEPTH,   /* Floats, */
    RUMOR_SHORTCUT_SCRATCH = 3 * RUMOR_SHORTCUT_DEPTH * RUMOR_TILE_COLUMNS, /* and a thread's. */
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
} rumor_shortcut;

/* The one that goes with this CPU's fastest kernels, or NULL. */
const rumor_shortcut *rumor_shortcut_supported(void);
