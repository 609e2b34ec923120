#include "model/compute/cpu/kernels/panels.h"

/* One panel of a b that is transposed, or that ends within it. */
static void pack_panel(rumor_matrix b, size_t k, size_t width, float *restrict panel) {
    if (width < TILE_COLUMNS)
        memset(panel, 0, k * TILE_COLUMNS * sizeof(float));
    size_t done_rows = b.row_stride == 1 ? k - k % 4 : 0, done_columns = width - width % 4;
    for (size_t j = 0; j < done_columns; j += 4)
        for (size_t p = 0; p < done_rows; p += 4) {
            __builtin_prefetch(b.values + (j + ROWS_AHEAD + p / 4 % 4) * b.column_stride + p);
            transpose_4x4(b.values + j * b.column_stride + p, b.column_stride,
                          panel + p * TILE_COLUMNS + j, TILE_COLUMNS);
        }
    for (size_t j = 0; j < width; j++)
        for (size_t p = j < done_columns ? done_rows : 0; p < k; p++)
            panel[p * TILE_COLUMNS + j] = b.values[p * b.row_stride + j * b.column_stride];
}

static void pack_floats(rumor_matrix b, size_t k, size_t n, float *restrict pack) {
    size_t whole = b.column_stride == 1 ? n - n % TILE_COLUMNS : 0;
    for (size_t p = 0; p < k; p++)
        for (size_t j = 0; j < whole; j += TILE_COLUMNS)
            copy_ahead(TILE_COLUMNS, b.values + p * b.row_stride + j, b.row_stride,
                       pack + j * k + p * TILE_COLUMNS);
    for (size_t j = whole; j < n; j += TILE_COLUMNS) {
        rumor_matrix rest = {b.values + j * b.column_stride, b.row_stride, b.column_stride};
        pack_panel(rest, k, rumor_min(TILE_COLUMNS, n - j), pack + j * k);
    }
}

/* For a b that must be widened first, a few rows at a time as they are stored. */
static void pack_narrow(const rumor_matmul_block *block, float *restrict pack,
                        float *restrict rows) {
    size_t k = block->k, n = block->n;
    if (block->b.column_stride == 1) {
        size_t stride = block->b.row_stride, padded = rumor_round_up(n, TILE_COLUMNS);
        memset(rows + n, 0, (padded - n) * sizeof *rows);
        for (size_t p = 0; p < k; p++) {
            KERNEL(widen)
            (rumor_buffer_at(block->narrow_b, p * stride), n, ROWS_AHEAD * stride, rows);
            for (size_t j = 0; j < padded; j += TILE_COLUMNS)
                memcpy(pack + j * k + p * TILE_COLUMNS, rows + j, TILE_COLUMNS * sizeof *rows);
        }
        return;
    }
    size_t stride = block->b.column_stride, padded = rumor_round_up(n, TILE_COLUMNS);
    for (size_t j = 0; j < padded; j += 4) {
        for (size_t i = 0; i < 4; i++) {
            rumor_buffer column = rumor_buffer_at(block->narrow_b, (j + i) * stride);
            if (j + i < n)
                KERNEL(widen)(column, k, ROWS_AHEAD * stride, rows + i * k);
            else
                memset(rows + i * k, 0, k * sizeof *rows);
        }
        float *to = pack + (j - j % TILE_COLUMNS) * k + j % TILE_COLUMNS;
        size_t p = 0;
        for (; p + 4 <= k; p += 4)
            transpose_4x4(rows + p, k, to + p * TILE_COLUMNS, TILE_COLUMNS);
        for (; p < k; p++)
            for (size_t i = 0; i < 4; i++)
                to[p * TILE_COLUMNS + i] = rows[i * k + p];
    }
}

void KERNEL(pack_panels)(const rumor_matmul_block *block, float *pack, float *spare) {
    if (block->narrow_b.memory)
        pack_narrow(block, pack, spare);
    else
        pack_floats(block->b, block->k, block->n, pack);
}
