/* The CPU's table of operations: it cuts work into tasks for the pool's threads and kernels. */
#include "model/backend.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/util.h"
#include "model/cpu/blis_product.h"
#include "model/cpu/float_mode.h"
#include "model/cpu/pool.h"
#include "model/learner.h"

enum {
    CACHE_LINE_BYTES = 64,
    CACHE_LINE_FLOATS = CACHE_LINE_BYTES / sizeof(float),
    /* The least work that repays moving its data to another core: about 10 us for a task, and
     * 200 us of each step for a thread. */
    FLOPS_PER_TASK = 1 << 20,
    WEIGHTS_PER_TASK = 1 << 15,
    STEP_FLOPS_PER_THREAD = 20 << 20,
};

typedef struct {
    rumor_device device;
    const rumor_kernels *kernels;
    unsigned threads;
    rumor_pool *pool;
    float *packs; /* [threads, RUMOR_PACK_FLOATS] */
    uint64_t callers_float_mode;
} cpu_device;

static cpu_device *as_cpu(rumor_device *device) {
    return (cpu_device *)device;
}

static float *floats(rumor_buffer buffer) {
    return buffer.memory ? (float *)buffer.memory + buffer.offset : NULL;
}

static size_t divide_up(size_t a, size_t b) {
    return (a + b - 1) / b;
}

/* Writing the zeros now means that no step meets a page fault. */
static float *zeroed_floats(size_t count) {
    size_t bytes = divide_up(count, CACHE_LINE_FLOATS) * CACHE_LINE_BYTES;
    float *values = aligned_alloc(CACHE_LINE_BYTES, bytes);
    return values ? memset(values, 0, bytes) : NULL;
}

static void cpu_close(rumor_device *device) {
    cpu_device *cpu = as_cpu(device);
    rumor_pool_free(cpu->pool);
    rumor_set_float_mode(cpu->callers_float_mode);
    free(cpu->packs);
    free(cpu);
}

static unsigned choose_threads(const rumor_device_config *config) {
    if (config->threads > 0)
        return config->threads;
    uint64_t most = rumor_min(rumor_usable_cpus(), RUMOR_MAX_THREADS);
    return (unsigned)rumor_clamp(config->step_flops / STEP_FLOPS_PER_THREAD, 1, most);
}

static rumor_status start(cpu_device *cpu, rumor_error *err) {
    rumor_set_float_mode(cpu->callers_float_mode | RUMOR_FLUSH_TO_ZERO); /* Workers inherit it. */
    RUMOR_TRY(rumor_pool_new(cpu->threads, &cpu->pool, err));
    cpu->packs = zeroed_floats((size_t)cpu->threads * RUMOR_PACK_FLOATS);
    if (!cpu->packs)
        return rumor_out_of_memory(err);
    snprintf(cpu->device.details, sizeof cpu->device.details, "%u thread%s, %s, BLIS %s",
             cpu->threads, cpu->threads == 1 ? "" : "s", cpu->kernels->name, rumor_blis_start());
    return RUMOR_OK;
}

static rumor_status cpu_open(const rumor_device_config *config, rumor_device **out,
                             rumor_error *err) {
    *out = NULL;
    cpu_device *cpu = malloc(sizeof *cpu);
    if (!cpu)
        return rumor_out_of_memory(err);
    *cpu = (cpu_device){.device = {.ops = &rumor_backend_cpu},
                        .kernels = rumor_kernels_supported(0),
                        .threads = choose_threads(config),
                        .callers_float_mode = rumor_float_mode()};
    rumor_status status = start(cpu, err);
    if (status == RUMOR_OK)
        *out = &cpu->device;
    else
        cpu_close(&cpu->device);
    return status;
}

static rumor_status cpu_alloc(rumor_device *device, size_t count, rumor_buffer *out,
                              rumor_error *err) {
    (void)device;
    *out = (rumor_buffer){.memory = zeroed_floats(count)};
    if (!out->memory)
        return rumor_fail(err, RUMOR_FAILED, "out of memory: the model needs another %zu MB",
                          divide_up(count * sizeof(float), 1000000));
    return RUMOR_OK;
}

static void cpu_release(rumor_device *device, rumor_buffer buffer) {
    (void)device;
    free(buffer.memory);
}

static float *cpu_map(rumor_device *device, rumor_buffer buffer, size_t count) {
    (void)device, (void)count;
    return floats(buffer);
}

static void cpu_load_pixels(rumor_device *device, size_t rows, size_t features,
                            const uint8_t *const *pixels, rumor_buffer out) {
    as_cpu(device)->kernels->load_pixels(rows, features, pixels, floats(out));
}

static void cpu_load_values(rumor_device *device, size_t count, const float *values,
                            rumor_buffer out) {
    (void)device;
    memcpy(floats(out), values, count * sizeof *values);
}

static void cpu_load_classes(rumor_device *device, size_t rows, const uint32_t *classes,
                             rumor_buffer out) {
    (void)device;
    memcpy(floats(out), classes, rows * sizeof *classes);
}

/* The length of each task's part of `total`, in whole `unit`s, for at most `worthwhile` tasks. */
static size_t part_length(const cpu_device *cpu, size_t total, size_t unit, uint64_t worthwhile) {
    size_t tasks = rumor_clamp(worthwhile, 1, cpu->threads);
    return divide_up(divide_up(total, unit), tasks) * unit;
}

typedef struct {
    const cpu_device *cpu;
    rumor_product whole;
    bool by_blis;
    bool by_rows; /* Else by columns. */
    size_t part;
} product_job;

static void product_task(const void *context, size_t index, unsigned thread) {
    const product_job *job = context;
    const rumor_product *whole = &job->whole;
    size_t first = index * job->part;
    size_t length = rumor_min(job->part, (job->by_rows ? whole->m : whole->n) - first);
    rumor_product block = job->by_rows ? rumor_product_block(whole, first, length, 0, whole->n)
                                       : rumor_product_block(whole, 0, whole->m, first, length);
    if (job->by_blis) {
        rumor_blis_product(&block);
        job->cpu->kernels->finish_product(&block);
    } else {
        job->cpu->kernels->product(&block, job->cpu->packs + (size_t)thread * RUMOR_PACK_FLOATS);
    }
}

/* BLIS packs both operands, which pays once every side is long; `bench/speed --products` shows
 * where. It also leads on products of a few rows, but they take microseconds and some builds of
 * BLIS 0.9 call malloc each time, so those stay with our kernel. */
static bool suits_blis(const rumor_product *product) {
    return product->m >= 512 && product->n >= 512 && product->k >= 256;
}

static void cpu_matmul(rumor_device *device, const rumor_matmul *op) {
    const cpu_device *cpu = as_cpu(device);
    product_job job = {
        .cpu = cpu,
        .whole = {.m = op->m,
                  .n = op->n,
                  .k = op->k,
                  .a = rumor_matrix_dense(floats(op->a), op->m, op->k, op->a_transposed),
                  .b = rumor_matrix_dense(floats(op->b), op->k, op->n, op->b_transposed),
                  .c = floats(op->c),
                  .c_stride = op->n,
                  .bias = floats(op->bias),
                  .relu = op->relu,
                  .gate = floats(op->gate)},
        /* Every task reads all of one operand, so let that be the smaller. */
        .by_rows = op->m > op->n};
    job.by_blis = suits_blis(&job.whole);
    size_t total = job.by_rows ? op->m : op->n;
    uint64_t flops = (uint64_t)2 * op->m * op->n * op->k;
    job.part = part_length(cpu, total, job.by_rows ? RUMOR_TILE_ROWS : RUMOR_TILE_COLUMNS,
                           flops / FLOPS_PER_TASK);
    rumor_pool_run(cpu->pool, product_task, &job, divide_up(total, job.part));
}

static void cpu_sum_rows(rumor_device *device, size_t rows, size_t columns, rumor_buffer x,
                         rumor_buffer out) {
    as_cpu(device)->kernels->sum_rows(rows, columns, floats(x), floats(out));
}

/* Rows are a few classes long, too short for vectors or threads to pay. */
static void cpu_cross_entropy(rumor_device *device, const rumor_cross_entropy *op) {
    (void)device;
    const uint32_t *targets = (const uint32_t *)op->targets.memory + op->targets.offset;
    float *losses = floats(op->losses), *hits = floats(op->hits), *gradient = floats(op->gradient);
    for (size_t i = 0; i < op->rows; i++) {
        const float *logits = floats(op->logits) + i * op->classes;
        size_t best = 0;
        for (size_t j = 1; j < op->classes; j++)
            best = logits[j] > logits[best] ? j : best;
        float sum = 0; /* Relative to the largest term, so that it cannot overflow. */
        for (size_t j = 0; j < op->classes; j++)
            sum += expf(logits[j] - logits[best]);
        losses[i] = logf(sum) + (logits[best] - logits[targets[i]]);
        hits[i] = (float)(best == targets[i]);
        for (size_t j = 0; gradient && j < op->classes; j++) {
            float probability = expf(logits[j] - logits[best]) / sum;
            gradient[i * op->classes + j] =
                (probability - (float)(j == targets[i])) / (float)op->rows;
        }
    }
}

static void cpu_squared_error(rumor_device *device, const rumor_squared_error *op) {
    (void)device;
    const float *outputs = floats(op->outputs), *targets = floats(op->targets);
    float *losses = floats(op->losses), *gradient = floats(op->gradient);
    for (size_t i = 0; i < op->rows; i++) {
        float error = outputs[i] - targets[i];
        losses[i] = error * error;
        if (gradient)
            gradient[i] = 2 * error / (float)op->rows;
    }
}

typedef struct {
    const rumor_kernels *kernels;
    const rumor_adamw *adamw; /* Either this */
    const rumor_sgd *sgd;     /* or this. */
    size_t count, part;
    float *w, *g, *m, *v;
} update_job;

static void update_task(const void *context, size_t index, unsigned thread) {
    (void)thread;
    const update_job *job = context;
    size_t at = index * job->part, count = rumor_min(job->part, job->count - at);
    if (job->adamw)
        job->kernels->adamw(*job->adamw, count, job->w + at, job->g + at, job->m + at, job->v + at);
    else
        job->kernels->sgd(*job->sgd, count, job->w + at, job->g + at, job->m + at);
}

static void update(const cpu_device *cpu, update_job job) {
    job.kernels = cpu->kernels;
    job.part = part_length(cpu, job.count, CACHE_LINE_FLOATS, job.count / WEIGHTS_PER_TASK);
    rumor_pool_run(cpu->pool, update_task, &job, divide_up(job.count, job.part));
}

static void cpu_adamw(rumor_device *device, const rumor_adamw *rule, size_t count, rumor_buffer w,
                      rumor_buffer g, rumor_buffer m, rumor_buffer v) {
    update_job job = {.adamw = rule,
                      .count = count,
                      .w = floats(w),
                      .g = floats(g),
                      .m = floats(m),
                      .v = floats(v)};
    update(as_cpu(device), job);
}

static void cpu_sgd(rumor_device *device, const rumor_sgd *rule, size_t count, rumor_buffer w,
                    rumor_buffer g, rumor_buffer m) {
    update_job job = {.sgd = rule, .count = count, .w = floats(w), .g = floats(g), .m = floats(m)};
    update(as_cpu(device), job);
}

const rumor_backend rumor_backend_cpu = {
    .name = "cpu",
    .open = cpu_open,
    .close = cpu_close,
    .alloc = cpu_alloc,
    .release = cpu_release,
    .map = cpu_map,
    .load_pixels = cpu_load_pixels,
    .load_values = cpu_load_values,
    .load_classes = cpu_load_classes,
    .matmul = cpu_matmul,
    .sum_rows = cpu_sum_rows,
    .cross_entropy = cpu_cross_entropy,
    .squared_error = cpu_squared_error,
    .adamw = cpu_adamw,
    .sgd = cpu_sgd,
};
