/* A row times int8 or int4 weights, by x86's dot products of integer pairs. The codes stay as they
 * are, and the row is rounded to 16 bits with a scale for each block. That takes half the
 * instructions that floats would. Eight bits would take no fewer, and lose small values that lie
 * beside an outlier. */
#include <float.h>
#include <immintrin.h>

#include "model/compute/cpu/kernels/frozen.h"

enum { PIECE_BLOCKS = 256 };

typedef struct {
    __m256i low, high; /* Sixteen codes each. */
    __m256 scale;
    __m256 sums; /* Its lanes add up to the sum of the rounded values. */
} rounded_block;

INLINE __m256 dot_codes(__m256i low, __m256i high, const rounded_block *x) {
    return _mm256_cvtepi32_ps(
        _mm256_add_epi32(_mm256_madd_epi16(low, x->low), _mm256_madd_epi16(high, x->high)));
}

static rounded_block round_block(const float *x) {
    float sizes[BLOCK];
    for (size_t j = 0; j < BLOCK; j++)
        sizes[j] = fabsf(x[j]);
    float scale = largest(BLOCK, sizes) / INT16_MAX; /* NaN stays. */
    __m256 inverse = _mm256_set1_ps(scale >= FLT_MIN ? 1 / scale : 0);
    __m256i codes[BLOCK / 8];
    for (size_t v = 0; v < BLOCK / 8; v++)
        codes[v] = _mm256_cvtps_epi32(_mm256_loadu_ps(x + 8 * v) * inverse);
    enum { IN_ORDER = 0xd8 }; /* Packing works within each half of a register. */
    rounded_block block = {
        .low = _mm256_permute4x64_epi64(_mm256_packs_epi32(codes[0], codes[1]), IN_ORDER),
        .high = _mm256_permute4x64_epi64(_mm256_packs_epi32(codes[2], codes[3]), IN_ORDER),
        .scale = _mm256_set1_ps(scale)};
    block.sums = scale * dot_codes(_mm256_set1_epi16(1), _mm256_set1_epi16(1), &block);
    return block;
}

INLINE __m256 dot_int8(const rumor_int8_block *weights, const rounded_block *x) {
    const __m128i *codes = (const void *)weights->codes;
    return dot_codes(_mm256_cvtepi8_epi16(_mm_loadu_si128(codes)),
                     _mm256_cvtepi8_epi16(_mm_loadu_si128(codes + 1)), x) *
           (weights->scale * x->scale);
}

INLINE __m256 dot_int4(const rumor_int4_block *weights, const rounded_block *x) {
    __m256i codes = _mm256_cvtepu8_epi16(_mm_loadu_si128((const void *)weights->codes));
    int32_t both;
    memcpy(&both, weights, sizeof both);
    __m256i halves = _mm256_set1_epi32(both);
    __m256 scale = (__m256)_mm256_slli_epi32(halves, 16);
    __m256 least = (__m256)_mm256_blend_epi16(halves, _mm256_setzero_si256(), 0x55);
    return dot_codes(codes & _mm256_set1_epi16(15), _mm256_srli_epi16(codes, 4), x) *
               (scale * x->scale) +
           least * x->sums;
}

/* `precision` must be a constant. */
INLINE float dot_row(rumor_precision precision, const char *from, size_t blocks,
                     const rounded_block *x) {
    __m256 sums = {0};
    for (size_t b = 0; b < blocks; b++, from += rumor_precision_bytes(precision, BLOCK)) {
        __builtin_prefetch(from + BYTES_AHEAD);
        sums += precision == RUMOR_INT8 ? dot_int8((const void *)from, x + b)
                                        : dot_int4((const void *)from, x + b);
    }
    __m128 half = _mm256_castps256_ps128(sums) + _mm256_extractf128_ps(sums, 1);
    half += _mm_movehl_ps(half, half);
    return half[0] + half[1];
}

void KERNEL(add_integer_dots)(rumor_buffer weights, size_t n, size_t k, const float *x,
                              float *out) {
    rounded_block piece[PIECE_BLOCKS];
    size_t row_bytes = rumor_precision_bytes(weights.precision, k);
    for (size_t first = 0; first < k; first += PIECE_BLOCKS * BLOCK) {
        size_t blocks = rumor_min(PIECE_BLOCKS, (k - first) / BLOCK);
        for (size_t b = 0; b < blocks; b++)
            piece[b] = round_block(x + first + b * BLOCK);
        const char *from = address_of(rumor_buffer_at(weights, first));
        for (size_t i = 0; i < n; i++, from += row_bytes)
            out[i] += weights.precision == RUMOR_INT8 ? dot_row(RUMOR_INT8, from, blocks, piece)
                                                      : dot_row(RUMOR_INT4, from, blocks, piece);
    }
}
