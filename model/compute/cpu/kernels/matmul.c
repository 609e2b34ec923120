/* Matrix products. A block of b is packed once and stays in L2 while strips of a, which stay in L1,
 * pass over it. Unlike a general BLAS this packs a only when it is transposed. */
#include "model/compute/cpu/kernels/panels.h"

enum {
    BLOCK_COLUMNS = 256,
    BLOCK_DEPTH = 256,
    BAND_ROWS = 48, /* Whole strips, and whole cache lines of a transposed a. */
};
_Static_assert(RUMOR_TILE_COLUMNS % TILE_COLUMNS == 0 && BLOCK_COLUMNS % TILE_COLUMNS == 0,
               "blocks are made of whole tiles");
_Static_assert((BLOCK_COLUMNS + BAND_ROWS) * BLOCK_DEPTH <= RUMOR_PACK_FLOATS, "both packs fit");

/* Columns that lie a power of two apart would evict each other from L1. */
static rumor_matrix pack_band(rumor_matrix a, size_t k, float *restrict band) {
    for (size_t p = 0; p < k; p++)
        copy_ahead(BAND_ROWS, a.values + p * a.column_stride, a.column_stride,
                   band + p * BAND_ROWS);
    return (rumor_matrix){.values = band, .row_stride = 1, .column_stride = BAND_ROWS};
}

__attribute__((noinline)) static void put_edge(const rumor_matmul_block *strip, size_t first,
                                               const float *edge) {
    for (size_t i = 0; i < strip->m; i++)
        for (size_t j = first; j < strip->n; j++) {
            size_t at = i * strip->c_stride + j;
            strip->c[at] =
                edge[i * TILE_COLUMNS + j - first] + (strip->addend ? strip->addend[at] : 0);
        }
}

/* Asks for the tile below this one, and for its share of the next strip of a. Six short rows at a
 * time are no pattern that the hardware follows. */
INLINE void prefetch_below(const rumor_matmul_block *strip, size_t column) {
    for (size_t i = TILE_ROWS; i < 2 * TILE_ROWS; i++) {
        prefetch_results(strip, i, column, TILE_COLUMNS);
        for (size_t p = column; strip->a.column_stride == 1 && p < strip->k; p += strip->n)
            __builtin_prefetch(strip->a.values + i * strip->a.row_stride + p);
    }
}

/* One row of tiles. A last tile that would reach past column n is computed on the side. */
INLINE void multiply_strip_of(size_t rows, const rumor_matmul_block *strip, const float *pack) {
    size_t k = strip->k, stride = strip->c_stride, step = strip->a.column_stride;
    const float *a[TILE_ROWS], *addend = strip->addend;
    for (size_t i = 0; i < rows; i++)
        a[i] = strip->a.values + i * strip->a.row_stride;

    tile t;
    size_t j = 0;
    for (; j + TILE_COLUMNS <= strip->n; j += TILE_COLUMNS) {
        if (rows == TILE_ROWS)
            prefetch_below(strip, j);
        tile_load(&t, rows, addend ? addend + j : NULL, stride);
        /* Unrolling pays here; in the convolutions it leaves GCC short of registers. */
#pragma GCC unroll 4
        for (size_t p = 0; p < k; p++)
            tile_step(&t, rows, a, p * step, pack + j * k + p * TILE_COLUMNS);
        tile_store(&t, rows, strip->c + j, stride);
    }
    if (j == strip->n)
        return;

    float edge[TILE_ROWS * TILE_COLUMNS];
    const float *panel = pack + j * k;
    tile_load(&t, rows, NULL, 0);
    if (strip->n - j > LANES)
        tile_add(&t, rows, k, a, step, panel, TILE_COLUMNS);
    else /* As for an adapter's rank. */
#pragma GCC unroll 2
        for (size_t p = 0; p < k; p++)
            for (size_t i = 0; i < rows; i++)
                t.sums[i][0] += a[i][p * step] * *(const vector *)(panel + p * TILE_COLUMNS);
    tile_store(&t, rows, edge, TILE_COLUMNS);
    put_edge(strip, j, edge);
}

/* Turns the number of rows into a constant. */
__attribute__((noinline)) void KERNEL(multiply_strip)(const rumor_matmul_block *strip,
                                                      const float *pack) {
    _Static_assert(TILE_ROWS == 6, "one case for each height");
    switch (strip->m) {
    case 1:
        multiply_strip_of(1, strip, pack);
        break;
    case 2:
        multiply_strip_of(2, strip, pack);
        break;
    case 3:
        multiply_strip_of(3, strip, pack);
        break;
    case 4:
        multiply_strip_of(4, strip, pack);
        break;
    case 5:
        multiply_strip_of(5, strip, pack);
        break;
    default:
        multiply_strip_of(6, strip, pack);
    }
}

INLINE void gelu(size_t n, float *restrict c, float *restrict derivatives) {
    const float linear = GELU_LINEAR, cubic = GELU_CUBIC;
    for (size_t j = 0; j < n; j++) {
        float x = c[j], s = sigmoid(x * (linear + cubic * x * x));
        c[j] = x * s;
        if (derivatives)
            derivatives[j] = s + x * s * (1 - s) * (linear + 3 * cubic * x * x);
    }
}

void KERNEL(finish_matmul)(const rumor_matmul_block *matmul) {
    size_t n = matmul->n;
    if (!matmul->bias && matmul->activation == RUMOR_IDENTITY)
        return;
    for (size_t i = 0; i < matmul->m; i++) {
        size_t row = i * matmul->c_stride;
        float *restrict c = matmul->c + row;
        const float *gate = matmul->gate ? matmul->gate + row : NULL;
        if (matmul->bias)
            for (size_t j = 0; j < n; j++)
                c[j] += matmul->bias[j];
        if (matmul->activation == RUMOR_RELU && gate)
            for (size_t j = 0; j < n; j++)
                c[j] = gate[j] > 0 ? c[j] : 0;
        else if (matmul->activation == RUMOR_RELU)
            for (size_t j = 0; j < n; j++)
                c[j] = c[j] < 0 ? 0 : c[j];
        else if (matmul->activation == RUMOR_GELU && gate)
            for (size_t j = 0; j < n; j++)
                c[j] *= gate[j];
        else if (matmul->activation == RUMOR_GELU && matmul->memo)
            gelu(n, c, matmul->memo + row);
        else if (matmul->activation == RUMOR_GELU)
            gelu(n, c, NULL);
    }
}

/* c += a b, for one row of a and a narrow b that is not transposed. */
static void add_narrow_rows(const rumor_matmul_block *row, float *restrict widened) {
    enum { PIECE = 4096 };
    size_t stride = row->b.row_stride;
    for (size_t first = 0; first < row->n; first += PIECE)
        for (size_t p = 0, n = rumor_min(PIECE, row->n - first); p < row->k; p++) {
            KERNEL(widen)(rumor_buffer_at(row->narrow_b, p * stride + first), n, stride, widened);
            float factor = row->a.values[p], *restrict c = row->c + first;
            for (size_t j = 0; j < n; j++)
                c[j] += factor * widened[j];
        }
}

static void multiply_row(const rumor_matmul_block *row, float *pack) {
    const float *a = row->a.values;
    float *c = row->c;
    for (size_t j = 0; j < row->n; j++)
        c[j] = row->addend ? row->addend[j] : 0;
    if (row->narrow_b.memory && row->b.row_stride == 1)
        KERNEL(add_dots)(row->narrow_b, row->n, row->k, a, c);
    else if (row->narrow_b.memory)
        add_narrow_rows(row, pack);
    else if (row->b.row_stride == 1)
        for (size_t j = 0; j < row->n; j++)
            c[j] += dot(row->k, a, row->b.values + j * row->b.column_stride);
    else
        for (size_t p = 0; p < row->k; p++)
            for (size_t j = 0; j < row->n; j++)
                c[j] += a[p] * row->b.values[p * row->b.row_stride + j];
    KERNEL(finish_matmul)(row);
}

/* Rows [first, first + most) of `whole`, as far as it has them, without the tiles on their right
 * that are not wanted. Dropping only whole tiles leaves every sum in the same order. */
INLINE rumor_matmul_block wanted_rows(const rumor_matmul_block *whole, size_t first, size_t most) {
    rumor_matmul_block rows =
        rumor_matmul_sub_block(whole, first, rumor_min(most, whole->m - first), 0, whole->n);
    ptrdiff_t wanted = (ptrdiff_t)rows.m + rows.diagonal;
    if (rows.lower)
        rows.n = wanted > 0 ? rumor_min(rows.n, rumor_round_up((size_t)wanted, TILE_COLUMNS)) : 0;
    return rows;
}

/* All rows of a over one packed block of b. */
static void multiply_block(const rumor_matmul_block *block, float *pack) {
    for (size_t first = 0; first < block->m; first += BAND_ROWS) {
        rumor_matmul_block band = wanted_rows(block, first, BAND_ROWS);
        if (band.m == BAND_ROWS && band.a.column_stride > BAND_ROWS && band.n > 2 * TILE_COLUMNS)
            band.a = pack_band(band.a, band.k, pack + BLOCK_COLUMNS * BLOCK_DEPTH);
        for (size_t i = 0; i < band.m; i += TILE_ROWS) {
            rumor_matmul_block strip = wanted_rows(&band, i, TILE_ROWS);
            KERNEL(multiply_strip)(&strip, pack);
            KERNEL(finish_matmul)(&strip);
        }
    }
}

void KERNEL(matmul)(const rumor_matmul_block *matmul, float *pack) {
    if (matmul->thin) {
        for (size_t i = 0; i < matmul->m; i++) {
            rumor_matmul_block row = rumor_matmul_sub_block(matmul, i, 1, 0, matmul->n);
            multiply_row(&row, pack);
        }
        return;
    }
    size_t depth =
        rumor_even_share(matmul->k, BLOCK_DEPTH, matmul->narrow_b.memory ? RUMOR_BLOCK_VALUES : 4);
    for (size_t j = 0; j < matmul->n; j += BLOCK_COLUMNS) {
        rumor_matmul_block columns = rumor_matmul_sub_block(
            matmul, 0, matmul->m, j, rumor_min(BLOCK_COLUMNS, matmul->n - j));
        for (size_t p = 0; p < matmul->k; p += depth) {
            rumor_matmul_block block =
                rumor_matmul_slice(&columns, p, rumor_min(depth, matmul->k - p));
            KERNEL(pack_panels)(&block, pack, pack + BLOCK_COLUMNS * BLOCK_DEPTH);
            multiply_block(&block, pack);
        }
    }
}

void KERNEL(mirror)(const void *operation, rumor_part part) {
    const rumor_matmul *op = operation;
    float *c = rumor_floats(op->c);
    size_t n = op->n;
    for (size_t i = part.first; i < part.end; i += 4) {
        size_t end = rumor_min(i + 4, part.end);
        size_t blocks = end == i + 4 ? (n - end) / 4 : 0, rest = n - 4 * blocks;
        for (size_t row = i; row < end; row++)
            for (size_t j = row + 1; j < rest; j++)
                c[row * n + j] = c[j * n + row];
        for (size_t j = rest; j < n; j += 4)
            transpose_4x4(c + j * n + i, n, c + i * n + j, n);
    }
}
