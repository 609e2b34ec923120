/* Reading weights that are held in bf16, int8 or int4. They become floats in registers, so the
 * arithmetic is that of fp32 on the rounded weights. integer_dots.c has the one exception. */
#include "model/compute/cpu/kernels/frozen.h"

#ifdef __AVX2__
#include <immintrin.h>
#endif

enum { VECTORS = BLOCK / LANES };

typedef int32_t integers __attribute__((vector_size(LANES * sizeof(int32_t))));

/* GCC 12 widens generic vectors through many shuffles, where x86 has one instruction. */
#if defined(__AVX512F__) && LANES == 16
#define WIDEN(type, bits, from) ((integers)_mm512_cvt##type##bits##_epi32(LOAD_##bits(from)))
#define LOAD_8(from) _mm_loadu_si128((const void *)(from))
#define LOAD_16(from) _mm256_loadu_si256((const void *)(from))
#elif defined(__AVX2__) && LANES == 8
#define WIDEN(type, bits, from) ((integers)_mm256_cvt##type##bits##_epi32(LOAD_##bits(from)))
#define LOAD_8(from) _mm_loadl_epi64((const void *)(from))
#define LOAD_16(from) _mm_loadu_si128((const void *)(from))
#else
typedef int8_t epi8 __attribute__((vector_size(LANES), aligned(1), may_alias));
typedef uint8_t epu8 __attribute__((vector_size(LANES), aligned(1), may_alias));
typedef uint16_t epu16 __attribute__((vector_size(2 * LANES), aligned(2), may_alias));
#define WIDEN(type, bits, from) __builtin_convertvector(*(const type##bits *)(from), integers)
#endif

typedef uint32_t words __attribute__((vector_size(LANES * sizeof(uint32_t))));

typedef struct {
    vector at[VECTORS];
} block;

/* `precision` must be a constant. */
INLINE block read_block(rumor_precision precision, const void *from) {
    block values;
    const rumor_int8_block *bytes = from;
    const rumor_int4_block *nibbles = from;
    for (size_t v = 0; precision == RUMOR_BF16 && v < VECTORS; v++)
        values.at[v] = (vector)((words)WIDEN(epu, 16, (const uint16_t *)from + v * LANES) << 16);
    for (size_t v = 0; precision == RUMOR_INT8 && v < VECTORS; v++)
        values.at[v] =
            bytes->scale * __builtin_convertvector(WIDEN(epi, 8, bytes->codes + v * LANES), vector);
    for (size_t v = 0; precision == RUMOR_INT4 && v < VECTORS / 2; v++) {
        integers pairs = WIDEN(epu, 8, nibbles->codes + v * LANES);
        float scale = rumor_from_bf16(nibbles->scale), least = rumor_from_bf16(nibbles->least);
        values.at[v] = least + scale * __builtin_convertvector(pairs & 15, vector);
        values.at[VECTORS / 2 + v] = least + scale * __builtin_convertvector(pairs >> 4, vector);
    }
    return values;
}

INLINE void widen_in(rumor_precision precision, const char *from, size_t count, size_t ahead,
                     float *restrict out) {
    size_t j = 0;
    for (; j + BLOCK <= count; j += BLOCK, from += rumor_precision_bytes(precision, BLOCK)) {
        __builtin_prefetch(from + ahead);
        block values = read_block(precision, from);
        for (size_t v = 0; v < VECTORS; v++)
            ((vector *)(out + j))[v] = values.at[v];
    }
    for (size_t i = 0; precision == RUMOR_BF16 && j + i < count; i++)
        out[j + i] = rumor_from_bf16(((const uint16_t *)from)[i]);
}

void KERNEL(widen)(rumor_buffer weights, size_t count, size_t ahead, float *out) {
    const char *from = address_of(weights);
    ahead = rumor_precision_bytes(weights.precision, ahead);
    if (weights.precision == RUMOR_FP32)
        memcpy(out, from, count * sizeof *out);
    else if (weights.precision == RUMOR_BF16)
        widen_in(RUMOR_BF16, from, count, ahead, out);
    else if (weights.precision == RUMOR_INT8)
        widen_in(RUMOR_INT8, from, count, ahead, out);
    else
        widen_in(RUMOR_INT4, from, count, ahead, out);
}

INLINE void add_dots_in(rumor_precision precision, const char *from, size_t n, size_t k,
                        const float *x, float *restrict out) {
    for (size_t i = 0; i < n; i++) {
        vector sums[VECTORS] = {0};
        size_t j = 0;
        for (; j + BLOCK <= k; j += BLOCK, from += rumor_precision_bytes(precision, BLOCK)) {
            __builtin_prefetch(from + BYTES_AHEAD);
            block values = read_block(precision, from);
            for (size_t v = 0; v < VECTORS; v++)
                sums[v] += values.at[v] * ((const vector *)(x + j))[v];
        }
        for (size_t v = 1; v < VECTORS; v++)
            sums[0] += sums[v];
        out[i] += sum_lanes(sums[0]);
        for (; precision == RUMOR_BF16 && j < k; j++, from += sizeof(uint16_t))
            out[i] += x[j] * rumor_from_bf16(*(const uint16_t *)from);
    }
}

void KERNEL(add_dots)(rumor_buffer weights, size_t n, size_t k, const float *x, float *out) {
    if (weights.precision == RUMOR_BF16)
        add_dots_in(RUMOR_BF16, address_of(weights), n, k, x, out);
#ifdef __AVX2__
    else
        KERNEL(add_integer_dots)(weights, n, k, x, out);
#else
    else if (weights.precision == RUMOR_INT8)
        add_dots_in(RUMOR_INT8, address_of(weights), n, k, x, out);
    else
        add_dots_in(RUMOR_INT4, address_of(weights), n, k, x, out);
#endif
}
