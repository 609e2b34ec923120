#include "model/compute/cpu/matmul.h"

#include <math.h>

#include "base/util.h"
#include "model/compute/cpu/blis_matmul.h"

enum {
    FEW_ROWS = 2,
    /* With less, a fast matmul's passes over the operands cost more than it saves. */
    FAST_LEAST_ROWS = 64,
    FAST_LEAST_COLUMNS = 192,
    FAST_LEAST_DEPTH = 128,
};

typedef struct {
    const rumor_kernels *kernels;
    rumor_matmul_block whole;
    bool by_blis;
    bool by_rows; /* Else by columns. */
} matmul_job;

static void multiply_part(const void *context, rumor_part part) {
    const matmul_job *job = context;
    const rumor_matmul_block *whole = &job->whole;
    size_t length = part.end - part.first;
    rumor_matmul_block block = job->by_rows
                                   ? rumor_matmul_sub_block(whole, part.first, length, 0, whole->n)
                                   : rumor_matmul_sub_block(whole, 0, whole->m, part.first, length);
    if (job->by_blis) {
        rumor_blis_matmul(&block);
        job->kernels->finish_matmul(&block);
    } else {
        job->kernels->matmul(&block, part.scratch);
    }
}

/* The row of a lower triangle above which lies the share item / n of its area. */
static size_t row_by_area(size_t item, size_t n) {
    size_t row = (size_t)sqrt((double)item * (double)n);
    return rumor_min(rumor_round_up(row, RUMOR_TILE_ROWS), n);
}

static void multiply_lower_part(const void *context, rumor_part part) {
    const matmul_job *job = context;
    size_t n = job->whole.n, first = row_by_area(part.first, n), end = row_by_area(part.end, n);
    rumor_matmul_block block = rumor_matmul_sub_block(
        &job->whole, first, end - first, 0, rumor_min(rumor_round_up(end, RUMOR_TILE_COLUMNS), n));
    block.lower = true;
    job->kernels->matmul(&block, part.scratch);
}

static void multiply_symmetric(const rumor_cpu_context *cpu, const rumor_matmul *op,
                               const rumor_matmul_block *whole) {
    matmul_job job = {.kernels = cpu->kernels, .whole = *whole};
    uint64_t values = (uint64_t)op->n * op->n;
    rumor_work_order half = {
        .kernel = multiply_lower_part, .op = &job, .items = op->n, .flops = values * op->k};
    rumor_work_order mirror = {.kernel = cpu->kernels->mirror,
                               .op = op,
                               .items = op->n,
                               .flops = values * RUMOR_VALUE_FLOPS / 4};
    rumor_cpu_context_share(cpu, half, 1);
    rumor_cpu_context_share(cpu, mirror, 1);
}

/* BLIS packs both operands, which pays once every side is long; `bench/speed/run --matmul` shows
 * where. It also leads on matmuls of a few rows, but they take microseconds and some builds of
 * BLIS 0.9 call malloc each time, so those stay with our kernel. */
static bool suits_blis(const rumor_cpu_context *cpu, const rumor_matmul_block *matmul) {
    return cpu->blis_is_as_wide && !matmul->narrow_b.memory && matmul->m >= 512 &&
           matmul->n >= 512 && matmul->k >= 256;
}

static void multiply(const rumor_cpu_context *cpu, const rumor_matmul_block *whole) {
    /* Every task reads all of one operand, so let that be the smaller. */
    matmul_job job = {cpu->kernels, *whole, suits_blis(cpu, whole), .by_rows = whole->m > whole->n};
    /* A matmul of few rows takes as long as reading b does. */
    rumor_work_order order = {.kernel = multiply_part,
                              .op = &job,
                              .items = job.by_rows ? whole->m : whole->n,
                              .flops = (uint64_t)(2 * whole->m + RUMOR_VALUE_FLOPS / 2) * whole->n *
                                       whole->k};
    rumor_cpu_context_share(cpu, order, job.by_rows ? RUMOR_TILE_ROWS : RUMOR_TILE_COLUMNS);
}

typedef struct {
    const rumor_fast_matmul *fast;
    rumor_matmul_block block; /* A band of rows, and a slice of their sums. */
    size_t strips;
    float *band;
} band_job;

static rumor_matmul_block strips_of(const band_job *job, size_t first, size_t count,
                                    size_t column) {
    size_t height = job->fast->strip_rows, row = first * height;
    return rumor_matmul_sub_block(&job->block, row, rumor_min(count * height, job->block.m - row),
                                  column, RUMOR_TILE_COLUMNS);
}

static void prepare_strips(const void *context, rumor_part part) {
    const band_job *job = context;
    rumor_matmul_block rows = strips_of(job, part.first, part.end - part.first, 0);
    job->fast->prepare(&rows, part.first, job->band, part.scratch);
}

/* The items are the strips of the first columns, and then those of the next. So threads get even
 * shares of a matrix that is only a few blocks wide. */
static void multiply_strips(const void *context, rumor_part part) {
    const band_job *job = context;
    for (size_t item = part.first, count; item < part.end; item += count) {
        size_t first = item % job->strips, column = item / job->strips * RUMOR_TILE_COLUMNS;
        count = rumor_min(job->strips - first, part.end - item);
        rumor_matmul_block block = strips_of(job, first, count, column);
        job->fast->multiply(&block, first, job->band, part.scratch);
    }
}

static void multiply_band(const rumor_cpu_context *cpu, rumor_matmul_block block) {
    band_job job = {cpu->fast, block, rumor_divide_up(block.m, cpu->fast->strip_rows),
                    cpu->shared.values};
    uint64_t values = (uint64_t)block.m * block.k;
    rumor_work_order rows = {.kernel = prepare_strips,
                             .op = &job,
                             .items = job.strips,
                             .flops = values * RUMOR_VALUE_FLOPS};
    rumor_work_order columns = {.kernel = multiply_strips,
                                .op = &job,
                                .items = job.strips * (block.n / RUMOR_TILE_COLUMNS),
                                .flops = 2 * values * block.n};
    rumor_cpu_context_share(cpu, rows, 1);
    rumor_cpu_context_share(cpu, columns, 1);
}

static bool suits_fast(const rumor_fast_matmul *fast, const rumor_matmul_block *matmul) {
    return fast && matmul->m >= FAST_LEAST_ROWS && matmul->n % RUMOR_TILE_COLUMNS == 0 &&
           matmul->n >= FAST_LEAST_COLUMNS && matmul->k >= FAST_LEAST_DEPTH &&
           (!fast->in_bf16 || (matmul->narrow_b.memory && matmul->a.column_stride == 1));
}

static void multiply_fast(const rumor_cpu_context *cpu, const rumor_matmul_block *whole) {
    size_t k = whole->k - whole->k % RUMOR_BLOCK_VALUES;
    size_t height = rumor_even_share(whole->m, RUMOR_FAST_ROWS, cpu->fast->strip_rows);
    size_t depth = rumor_even_share(k, RUMOR_FAST_DEPTH, RUMOR_BLOCK_VALUES);
    for (size_t i = 0; i < whole->m; i += height) {
        rumor_matmul_block rows =
            rumor_matmul_sub_block(whole, i, rumor_min(height, whole->m - i), 0, whole->n);
        for (size_t p = 0; p < k; p += depth)
            multiply_band(cpu, rumor_matmul_slice(&rows, p, rumor_min(depth, k - p)));
    }
    if (k < whole->k) {
        rumor_matmul_block rest = rumor_matmul_slice(whole, k, whole->k - k);
        multiply(cpu, &rest);
    }
}

void rumor_cpu_matmul(const rumor_cpu_context *cpu, const rumor_matmul *op) {
    rumor_buffer none = {0};
    bool is_narrow = op->b.precision != RUMOR_FP32;
    rumor_matmul_block whole = {
        .m = op->m,
        .n = op->n,
        .k = op->k,
        .a = rumor_matrix_dense(rumor_floats(op->a), op->m, op->k, op->a_transposed),
        .b = rumor_matrix_dense(rumor_floats(is_narrow ? none : op->b), op->k, op->n,
                                op->b_transposed),
        .narrow_b = is_narrow ? op->b : none,
        .c = rumor_floats(op->c),
        .c_stride = op->n,
        .addend = rumor_floats(op->addend),
        .bias = rumor_floats(op->bias),
        .activation = op->activation,
        .memo = rumor_floats(op->memo),
        .gate = rumor_floats(op->gate),
        .thin = op->m <= FEW_ROWS && !op->a_transposed};
    if (op->symmetric)
        multiply_symmetric(cpu, op, &whole);
    else if (op->approximate && suits_fast(cpu->fast, &whole))
        multiply_fast(cpu, &whole);
    else
        multiply(cpu, &whole);
}
