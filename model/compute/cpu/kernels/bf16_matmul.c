/* Matmuls by x86's dot products of bf16 pairs, with sums in fp32. The build makes two fast matmuls
 * of this file, and names each in TABLE: one on AVX-512's vectors, and with ON_TILES one on AMX's
 * tiles. Both take a as rows of bf16, and b as [k / 2, COLUMNS] pairs that follow each other in k.
 */
#include <immintrin.h>

#include "model/compute/cpu/fast_matmul.h"
#include "model/compute/cpu/kernels/panels.h"

enum { COLUMNS = RUMOR_TILE_COLUMNS };
_Static_assert(TILE_VECTORS *LANES == COLUMNS, "b is one panel");

typedef uint32_t pair __attribute__((may_alias));

#ifdef ON_TILES
#define NAME "AMX bf16"

/* A tile is 16 rows of 64 bytes. Tiles 0 to 3 hold sums, 4 and 5 hold a, and 6 and 7 hold b. */
enum { SIDE = 16, STRIP = 2 * SIDE, ROW_BYTES = COLUMNS * sizeof(pair) };
_Static_assert(RUMOR_BLOCK_VALUES % (2 * SIDE) == 0, "k is whole tiles");

static void begin(void) {
    static const _Alignas(64) struct {
        uint8_t palette, reserved[15];
        uint16_t bytes[16];
        uint8_t rows[16];
    } shapes = {.palette = 1,
                .bytes = {64, 64, 64, 64, 64, 64, 64, 64},
                .rows = {16, 16, 16, 16, 16, 16, 16, 16}};
    _tile_loadconfig(&shapes);
    __asm__ volatile("" ::: "memory"); /* GCC does not know that loading a tile reads memory. */
}

static void end(void) {
    _tile_release();
}

static void multiply_pairs(size_t depth, const pair *a, const pair *b, float *sums) {
    for (size_t j = 0; j < COLUMNS; j += 2 * SIDE) {
        _tile_zero(0);
        _tile_zero(1);
        _tile_zero(2);
        _tile_zero(3);
        for (size_t p = 0; p < depth; p += SIDE) {
            _tile_loadd(4, a + p, depth * sizeof *a);
            _tile_loadd(6, b + p * COLUMNS + j, ROW_BYTES);
            _tile_dpbf16ps(0, 4, 6);
            _tile_loadd(7, b + p * COLUMNS + j + SIDE, ROW_BYTES);
            _tile_dpbf16ps(1, 4, 7);
            _tile_loadd(5, a + SIDE * depth + p, depth * sizeof *a);
            _tile_dpbf16ps(2, 5, 6);
            _tile_dpbf16ps(3, 5, 7);
        }
        _tile_stored(0, sums + j, ROW_BYTES);
        _tile_stored(1, sums + j + SIDE, ROW_BYTES);
        _tile_stored(2, sums + SIDE * COLUMNS + j, ROW_BYTES);
        _tile_stored(3, sums + SIDE * COLUMNS + j + SIDE, ROW_BYTES);
    }
}
#else
#define NAME "AVX-512 bf16"

enum { STRIP = TILE_ROWS };

static void begin(void) {}

static void end(void) {}

__attribute__((noinline)) static void multiply_pairs(size_t depth, const pair *a, const pair *b,
                                                     float *sums) {
    __m512 t[STRIP][TILE_VECTORS] = {0};
    for (size_t p = 0; p < depth; p++) {
        __builtin_prefetch(a + STRIP * (depth + p));
        for (size_t i = 0; i < STRIP; i++)
            for (size_t v = 0; v < TILE_VECTORS; v++)
                t[i][v] =
                    _mm512_dpbf16_ps(t[i][v], (__m512bh)_mm512_set1_epi32((int)a[i * depth + p]),
                                     (__m512bh)_mm512_loadu_si512(b + p * COLUMNS + v * LANES));
    }
    for (size_t i = 0; i < STRIP; i++)
        for (size_t v = 0; v < TILE_VECTORS; v++)
            *(vector *)(sums + i * COLUMNS + v * LANES) = (vector)t[i][v];
}
#endif

_Static_assert(RUMOR_FAST_ROWS % STRIP == 0, "a band is made of whole strips");

INLINE pair pair_of(float first, float second) {
    return rumor_to_bf16(first) | (uint32_t)rumor_to_bf16(second) << 16;
}

/* A last strip is filled with zeros. */
static void prepare(const rumor_matmul_block *rows, size_t first, float *band, float *scratch) {
    (void)scratch;
    size_t depth = rows->k / 2;
    pair *restrict to = (pair *)band + first * STRIP * depth;
    for (size_t i = 0; i < rows->m; i++, to += depth) {
        const float *restrict row = rows->a.values + i * rows->a.row_stride;
        for (size_t p = 0; p < depth; p++)
            to[p] = pair_of(row[2 * p], row[2 * p + 1]);
    }
    memset(to, 0, (rumor_round_up(rows->m, STRIP) - rows->m) * depth * sizeof *to);
}

static void pack_pairs(size_t depth, const float *restrict panel, pair *restrict pairs) {
    for (size_t p = 0; p < depth; p++)
        for (size_t j = 0; j < COLUMNS; j++)
            pairs[p * COLUMNS + j] =
                pair_of(panel[2 * p * COLUMNS + j], panel[(2 * p + 1) * COLUMNS + j]);
}

static void put_sums(const rumor_matmul_block *restrict strip, const float *sums) {
    for (size_t i = 0; i < strip->m; i++)
        for (size_t j = 0; j < COLUMNS; j += LANES)
            put_sum(strip, i * strip->c_stride + j, *(const vector *)(sums + i * COLUMNS + j));
}

static void multiply(const rumor_matmul_block *block, size_t first, const float *band,
                     float *scratch) {
    _Alignas(64) float sums[STRIP * COLUMNS];
    size_t depth = block->k / 2;
    float *panel = scratch, *spare = panel + block->k * COLUMNS;
    KERNEL(pack_panels)(block, panel, spare);
    pack_pairs(depth, panel, (pair *)spare);
    begin();
    for (size_t i = 0; i < block->m; i += STRIP) {
        rumor_matmul_block strip =
            rumor_matmul_sub_block(block, i, rumor_min(STRIP, block->m - i), 0, COLUMNS);
        for (size_t row = 0; row < strip.m; row++)
            prefetch_results(&strip, row, 0, COLUMNS);
        multiply_pairs(depth, (const pair *)band + (first * STRIP + i) * depth, (pair *)spare,
                       sums);
        put_sums(&strip, sums);
        KERNEL(finish_matmul)(&strip);
    }
    end();
}

const rumor_fast_matmul TABLE = {
    .name = NAME, .strip_rows = STRIP, .in_bf16 = true, .prepare = prepare, .multiply = multiply};
