/* model/compute/cpu/kernels/vector.h: what the kernels share. One source serves every instruction
 * set: the build sets the compiler's target and these macros.
 *
 *     ISA            the set's name, which ends every symbol
 *     LANES          floats in a vector register
 *     TILE_VECTORS   vectors across a tile, whose sums must all stay in registers
 *
 * Products and sums use the compiler's generic vectors, because it may not reorder a sum by itself.
 * The rest are plain loops that it vectorises. */
#pragma once

#include <math.h>
#include <string.h>

#include "base/util.h"
#include "model/compute/cpu/kernels.h"

#define INLINE static inline __attribute__((always_inline))

#define JOIN_(name, isa) rumor_##name##_##isa
#define JOIN(name, isa) JOIN_(name, isa)
#define KERNEL(name) JOIN(name, ISA)

/* Every member of rumor_kernels but its name. */
// clang-format off
#define EACH_KERNEL(X)                                                                             \
    X(matmul) X(finish_matmul) X(load_pixels) X(convolution_needs) X(pack_filters)               \
    X(unpack_filter_sums) X(convolution) X(convolution_back) X(average) X(average_back)            \
    X(attention) X(attention_back) X(sum_rows) X(channel_moments) X(batch_norm) X(channel_gradients)  \
    X(batch_norm_back) X(layer_norm) X(layer_norm_back) X(rotate) X(cross_entropy) X(swiglu)       \
    X(swiglu_back) X(dropout) X(blend) X(adamw) X(sum_squares) X(mirror) X(widen) X(add_dots) \
    X(winograd_inputs) X(winograd_outputs) X(winograd_outputs_back) X(winograd_filters)            \
    X(winograd_filters_back) X(unfold) X(fold) X(max_pool) X(max_pool_back)
// clang-format on

#define DECLARE(name) __typeof__(*((rumor_kernels *)0)->name) KERNEL(name);
EACH_KERNEL(DECLARE)

enum { TILE_ROWS = RUMOR_TILE_ROWS, TILE_COLUMNS = TILE_VECTORS * LANES };

/* It may sit at any float's address. */
typedef float vector __attribute__((vector_size(LANES * sizeof(float)), aligned(4), may_alias));

typedef struct {
    vector sums[TILE_ROWS][TILE_VECTORS];
} tile;

/* Adds a[i][at] b[j] to sum (i, j). Each loaded value feeds several multiply-adds, and there are
 * enough independent sums to hide their latency. `rows` must be a constant, or the sums end up in
 * memory. */
INLINE void tile_step(tile *t, size_t rows, const float *const *a, size_t at, const float *b) {
    for (size_t i = 0; i < rows; i++)
        for (size_t v = 0; v < TILE_VECTORS; v++)
            t->sums[i][v] += a[i][at] * ((const vector *)b)[v];
}

INLINE void tile_add(tile *t, size_t rows, size_t k, const float *const *a, size_t a_step,
                     const float *b, size_t b_step) {
    for (size_t p = 0; p < k; p++)
        tile_step(t, rows, a, p * a_step, b + p * b_step);
}

/* Zeros if `from` is NULL. */
INLINE void tile_load(tile *t, size_t rows, const float *from, size_t stride) {
    for (size_t i = 0; i < rows; i++)
        for (size_t v = 0; v < TILE_VECTORS; v++)
            t->sums[i][v] = from ? ((const vector *)(from + i * stride))[v] : (vector){0};
}

INLINE void tile_store(const tile *t, size_t rows, float *to, size_t stride) {
    for (size_t i = 0; i < rows; i++)
        for (size_t v = 0; v < TILE_VECTORS; v++)
            ((vector *)(to + i * stride))[v] = t->sums[i][v];
}

/* By halves, so that the additions need not wait for each other. */
INLINE float sum_lanes(vector v) {
    float lanes[LANES];
    memcpy(lanes, &v, sizeof lanes);
    for (size_t half = LANES / 2; half > 0; half /= 2)
        for (size_t i = 0; i < half; i++)
            lanes[i] += lanes[i + half];
    return lanes[0];
}

INLINE float dot(size_t count, const float *x, const float *y) {
    vector even = {0}, odd = {0};
    size_t i = 0;
    for (; i + 2 * LANES <= count; i += 2 * LANES) {
        even += ((const vector *)(x + i))[0] * ((const vector *)(y + i))[0];
        odd += ((const vector *)(x + i))[1] * ((const vector *)(y + i))[1];
    }
    float sum = sum_lanes(even + odd);
    for (; i < count; i++)
        sum += x[i] * y[i];
    return sum;
}

INLINE float total(size_t count, const float *x) {
    vector sums = {0};
    size_t i = 0;
    for (; i + LANES <= count; i += LANES)
        sums += *(const vector *)(x + i);
    float sum = sum_lanes(sums);
    for (; i < count; i++)
        sum += x[i];
    return sum;
}

/* The compiler vectorises the largest of integers, but not of floats. With all but the sign
 * flipped in the negative ones, the bits of floats sort as integers do. */
INLINE float largest(size_t count, const float *x) {
    int32_t most = INT32_MIN;
    for (size_t i = 0; i < count; i++) {
        int32_t bits;
        memcpy(&bits, &x[i], sizeof bits);
        bits ^= bits >> 31 & INT32_MAX;
        most = bits > most ? bits : most;
    }
    most ^= most >> 31 & INT32_MAX;
    float value;
    memcpy(&value, &most, sizeof value);
    return value;
}

/* It is 88, in table.c. Given a constant limit, GCC splits what follows into three cases and blends
 * their results. Given this, it uses one min and one max. */
extern const float KERNEL(largest_exponent);

/* e^x within 3 parts in 10^7, in a form that vectorises: 2^n e^r, with a whole n and a small r.
 * It is 0 from -88 down, levels off at 88, and keeps NaN. */
INLINE float exponential(float x) {
    const float rounder = 0x1.8p23F; /* Adding it leaves a whole number in the low bits. */
    float most = KERNEL(largest_exponent);
    x = -most > x ? -most : x;
    x = most < x ? most : x;
    float rounded = x * 1.44269504F + rounder, n = rounded - rounder;
    float r = x - n * 0.693359375F + n * 2.12194440e-4F; /* ln 2, in two parts. */
    /* By Estrin's scheme, whose steps wait less for each other than Horner's. */
    float r2 = r * r, high = 1 / 24.F + r * (1 / 120.F) + r2 * (1 / 720.F);
    float series = 1 + (r + r2 * (0.5F + r * (1 / 6.F) + r2 * high));
    uint32_t bits;
    memcpy(&bits, &rounded, sizeof bits);
    bits = (bits + 127) << 23;
    float power;
    memcpy(&power, &bits, sizeof power);
    return series * power;
}

INLINE float sigmoid(float x) {
    return 1 / (1 + exponential(-x));
}

/* The tanh form of GELU, x (1 + tanh u) / 2, is x sigmoid(x (GELU_LINEAR + GELU_CUBIC x x)). */
#define GELU_LINEAR 1.59576912F /* 2 sqrt(2 / pi) */
#define GELU_CUBIC (0.044715F * GELU_LINEAR)
