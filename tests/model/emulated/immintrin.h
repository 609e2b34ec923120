/* Stands in for the compiler's header, so that any CPU can run kernels/bf16_matmul.c. It has only
 * what that file uses, written from the formulas in Intel's manual. */
#pragma once

#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#include "model/compute/precision.h"

// NOLINTBEGIN(bugprone-reserved-identifier, cert-dcl37-c, cert-dcl51-cpp): they are Intel's names.
typedef float __m512 __attribute__((vector_size(64)));
typedef uint32_t __m512bh __attribute__((vector_size(64)));

static inline float dot_pair(uint32_t a, uint32_t b) {
    return rumor_from_bf16((uint16_t)a) * rumor_from_bf16((uint16_t)b) +
           rumor_from_bf16((uint16_t)(a >> 16)) * rumor_from_bf16((uint16_t)(b >> 16));
}

#define _mm512_set1_epi32(word) ((__m512bh){0} + (uint32_t)(word))
#define _mm512_loadu_si512(from) (*(const __m512bh *)(from))
#define _mm512_dpbf16_ps(sums, a, b) (add_pairs(&(sums), (__m512bh[]){a, b}), sums)

static inline void add_pairs(__m512 *sums, const __m512bh *operands) {
    for (int j = 0; j < 16; j++)
        (*sums)[j] += dot_pair(operands[0][j], operands[1][j]);
}

static _Thread_local struct {
    uint8_t config[64];
    union {
        uint32_t pairs[16][16];
        float sums[16][16];
    } tiles[8];
} amx;

/* Only whole tiles are emulated. The CPU faults on one that is not configured. */
static inline void *whole_tile(int tile) {
    if (amx.config[0] != 1 || amx.config[16 + 2 * tile] != 64 || amx.config[48 + tile] != 16)
        abort();
    return &amx.tiles[tile];
}

#define _tile_loadconfig(from) memcpy(amx.config, from, sizeof amx.config)
#define _tile_release() memset(&amx, 0, sizeof amx)
#define _tile_zero(tile) memset(whole_tile(tile), 0, sizeof *amx.tiles)

static inline void _tile_loadd(int tile, const void *from, size_t stride) {
    for (size_t i = 0; i < 16; i++)
        memcpy((char *)whole_tile(tile) + 64 * i, (const char *)from + i * stride, 64);
}

static inline void _tile_stored(int tile, void *to, size_t stride) {
    for (size_t i = 0; i < 16; i++)
        memcpy((char *)to + i * stride, (char *)whole_tile(tile) + 64 * i, 64);
}

static inline void _tile_dpbf16ps(int c, int a, int b) {
    for (size_t i = 0; i < 16; i++)
        for (size_t p = 0; p < 16; p++)
            for (size_t j = 0; j < 16; j++)
                amx.tiles[c].sums[i][j] +=
                    dot_pair(amx.tiles[a].pairs[i][p], amx.tiles[b].pairs[p][j]);
}
// NOLINTEND(bugprone-reserved-identifier, cert-dcl37-c, cert-dcl51-cpp)
