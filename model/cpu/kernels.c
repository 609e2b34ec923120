/* One source for every instruction set. The build sets the compiler's target and these macros:
 *
 *     KERNELS, KERNELS_NAME   the table's symbol and name
 *     LANES                   floats in a vector register
 *     TILE_VECTORS            vectors across a tile, whose sums must all stay in registers
 *
 * The product uses the compiler's generic vectors. The rest are plain loops that it vectorises. */
#include "model/cpu/kernels.h"

#include <math.h>
#include <string.h>

#include "base/util.h"

#define INLINE static inline __attribute__((always_inline))

enum {
    TILE_ROWS = RUMOR_TILE_ROWS,
    TILE_COLUMNS = TILE_VECTORS * LANES,
    BLOCK_COLUMNS = 256,
    CACHE_LINE_BYTES = 64,
};
_Static_assert(RUMOR_TILE_COLUMNS % TILE_COLUMNS == 0 && BLOCK_COLUMNS % TILE_COLUMNS == 0,
               "blocks are made of whole tiles");

/* It may sit at any float's address. */
typedef float vector __attribute__((vector_size(LANES * sizeof(float)), aligned(4), may_alias));

/* Copies b[k, n] into panels of [k, TILE_COLUMNS], one after another, with zeros past column n.
 * A tile then reads its panel straight through, whatever the strides were. */
static void pack_panels(rumor_matrix b, size_t k, size_t n, float *restrict pack) {
    size_t whole = b.column_stride == 1 ? n - n % TILE_COLUMNS : 0;
    for (size_t p = 0; p < k; p++)
        for (size_t j = 0; j < whole; j += TILE_COLUMNS)
            for (size_t v = 0; v < TILE_VECTORS; v++)
                ((vector *)(pack + j * k + p * TILE_COLUMNS))[v] =
                    ((const vector *)(b.values + p * b.row_stride + j))[v];

    for (size_t j = whole; j < n; j += TILE_COLUMNS) {
        float *panel = pack + j * k;
        size_t width = rumor_min(TILE_COLUMNS, n - j);
        if (width < TILE_COLUMNS)
            memset(panel, 0, k * TILE_COLUMNS * sizeof(float));
        for (size_t column = 0; column < width; column++)
            for (size_t p = 0; p < k; p++)
                panel[p * TILE_COLUMNS + column] =
                    b.values[p * b.row_stride + (j + column) * b.column_stride];
    }
}

/* c[rows, TILE_COLUMNS] = a[rows, k] panel, plus c if `accumulate`. Each loaded value feeds
 * several multiply-adds, and there are enough independent sums to hide their latency. `rows` must
 * be a constant, or the sums end up in memory; so they do if GCC unrolls the loop over k. */
INLINE void multiply_tile(size_t rows, size_t k, rumor_matrix a, const float *panel, float *c,
                          size_t c_stride, bool accumulate) {
    vector sums[TILE_ROWS][TILE_VECTORS];
    for (size_t i = 0; i < rows; i++)
        for (size_t v = 0; v < TILE_VECTORS; v++)
            sums[i][v] = accumulate ? ((const vector *)(c + i * c_stride))[v] : (vector){0};

    for (size_t p = 0; p < k; p++) {
        const vector *b = (const vector *)(panel + p * TILE_COLUMNS);
        for (size_t i = 0; i < rows; i++)
            for (size_t v = 0; v < TILE_VECTORS; v++)
                sums[i][v] += a.values[i * a.row_stride + p * a.column_stride] * b[v];
    }

    for (size_t i = 0; i < rows; i++)
        for (size_t v = 0; v < TILE_VECTORS; v++)
            ((vector *)(c + i * c_stride))[v] = sums[i][v];
}

/* One row of tiles. A last tile that would reach past column n is computed on the side. */
INLINE void multiply_strip_of(size_t rows, const rumor_product *strip, const float *pack,
                              bool accumulate) {
    size_t k = strip->k, whole = strip->n - strip->n % TILE_COLUMNS;
    for (size_t j = 0; j < whole; j += TILE_COLUMNS)
        multiply_tile(rows, k, strip->a, pack + j * k, strip->c + j, strip->c_stride, accumulate);
    if (whole == strip->n)
        return;

    float edge[TILE_ROWS * TILE_COLUMNS] = {0};
    multiply_tile(rows, k, strip->a, pack + whole * k, edge, TILE_COLUMNS, false);
    for (size_t i = 0; i < rows; i++) {
        float *c = strip->c + i * strip->c_stride + whole;
        for (size_t j = 0; j < strip->n - whole; j++)
            c[j] = edge[i * TILE_COLUMNS + j] + (accumulate ? c[j] : 0);
    }
}

/* Turns the number of rows into a constant. */
__attribute__((noinline)) static void multiply_strip(const rumor_product *strip, const float *pack,
                                                     bool accumulate) {
    _Static_assert(TILE_ROWS == 6, "one case for each height");
    switch (strip->m) {
    case 1:
        multiply_strip_of(1, strip, pack, accumulate);
        break;
    case 2:
        multiply_strip_of(2, strip, pack, accumulate);
        break;
    case 3:
        multiply_strip_of(3, strip, pack, accumulate);
        break;
    case 4:
        multiply_strip_of(4, strip, pack, accumulate);
        break;
    case 5:
        multiply_strip_of(5, strip, pack, accumulate);
        break;
    default:
        multiply_strip_of(6, strip, pack, accumulate);
    }
}

static void finish_product(const rumor_product *product) {
    size_t n = product->n;
    for (size_t i = 0; i < product->m; i++) {
        float *restrict c = product->c + i * product->c_stride;
        if (product->bias)
            for (size_t j = 0; j < n; j++)
                c[j] += product->bias[j];
        if (product->relu)
            for (size_t j = 0; j < n; j++)
                c[j] = c[j] < 0 ? 0 : c[j];
        if (product->gate)
            for (size_t j = 0; j < n; j++)
                c[j] = product->gate[i * product->c_stride + j] > 0 ? c[j] : 0;
    }
}

/* A block of b is packed once and stays in L2 while strips of a, which stay in L1, pass over it.
 * Unlike a general BLAS this never packs a, which does not pay for the thin matrices of a batch. */
static void multiply(const rumor_product *product, float *pack) {
    enum { BLOCK_DEPTH = RUMOR_PACK_FLOATS / BLOCK_COLUMNS };
    for (size_t j = 0; j < product->n; j += BLOCK_COLUMNS) {
        size_t n = rumor_min(BLOCK_COLUMNS, product->n - j);
        for (size_t p = 0; p < product->k; p += BLOCK_DEPTH) {
            rumor_product block = rumor_product_block(product, 0, product->m, j, n);
            block.k = rumor_min(BLOCK_DEPTH, product->k - p);
            block.a.values += p * block.a.column_stride;
            block.b.values += p * block.b.row_stride;
            pack_panels(block.b, block.k, n, pack);
            for (size_t i = 0; i < block.m; i += TILE_ROWS) {
                rumor_product strip =
                    rumor_product_block(&block, i, rumor_min(TILE_ROWS, block.m - i), 0, n);
                multiply_strip(&strip, pack, p > 0);
                if (p + block.k == product->k)
                    finish_product(&strip);
            }
        }
    }
}

static void load_pixels(size_t rows, size_t features, const uint8_t *const *pixels,
                        float *restrict out) {
    enum { ROWS_AHEAD = 2 };
    for (size_t i = 0; i < rows; i++) {
        /* Shuffled rows come from main memory, in an order that the hardware cannot guess. */
        for (size_t j = 0; i + ROWS_AHEAD < rows && j < features; j += CACHE_LINE_BYTES)
            __builtin_prefetch(pixels[i + ROWS_AHEAD] + j);
        const uint8_t *restrict row = pixels[i];
        for (size_t j = 0; j < features; j++)
            out[i * features + j] = (float)row[j] / 255;
    }
}

static void sum_rows(size_t rows, size_t columns, const float *restrict x, float *restrict out) {
    memset(out, 0, columns * sizeof *out);
    for (size_t i = 0; i < rows; i++)
        for (size_t j = 0; j < columns; j++)
            out[j] += x[i * columns + j];
}

static void adamw(rumor_adamw rule, size_t count, float *restrict w, const float *restrict g,
                  float *restrict m, float *restrict v) {
    for (size_t i = 0; i < count; i++) {
        m[i] = rule.beta1 * m[i] + (1 - rule.beta1) * g[i];
        v[i] = rule.beta2 * v[i] + (1 - rule.beta2) * g[i] * g[i];
        w[i] = rule.keep * w[i] - rule.step * m[i] / (sqrtf(v[i]) + rule.epsilon);
    }
}

static void sgd(rumor_sgd rule, size_t count, float *restrict w, const float *restrict g,
                float *restrict m) {
    for (size_t i = 0; i < count; i++) {
        m[i] = rule.momentum * m[i] + g[i];
        w[i] -= rule.lr * m[i];
    }
}

const rumor_kernels KERNELS = {
    .name = KERNELS_NAME,
    .product = multiply,
    .finish_product = finish_product,
    .load_pixels = load_pixels,
    .sum_rows = sum_rows,
    .adamw = adamw,
    .sgd = sgd,
};
