#include "model/compute/cpu/context.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include "base/text.h"
#include "base/util.h"
#include "model/compute/cpu/blis_matmul.h"
#include "model/compute/cpu/float_mode.h"
#include "model/compute/cpu/limits.h"

enum {
    /* The least work that repays moving its data to another core: about 10 us for a task, and
     * 200 us of each step for a thread. */
    FLOPS_PER_TASK = 1 << 20,
    STEP_FLOPS_PER_THREAD = 20 << 20,
    /* A reduction is cut by its size alone, so that its rounding is the same on every machine. */
    MOST_SLICES = 16,
    HUGE_PAGE = 2 << 20,
    LEAST_SUMS = 1 << 13, /* For each slice; a wider reduction has fewer. */
};

static size_t whole_lines(size_t count) {
    return rumor_round_up(count, RUMOR_LINE_FLOATS);
}

/* Writing the zeros now means that no step meets a page fault. Huge pages spare the misses of the
 * TLB that a walk down a wide matrix would have. */
rumor_status rumor_cpu_context_alloc(size_t count, float **out, rumor_error *err) {
    size_t bytes = whole_lines(rumor_max(count, 1)) * sizeof(float);
    size_t alignment = bytes >= 2 * HUGE_PAGE ? HUGE_PAGE : RUMOR_LINE_FLOATS * sizeof(float);
    *out = aligned_alloc(alignment, rumor_round_up(bytes, alignment));
    if (!*out)
        return rumor_fail(
            err, RUMOR_FAILED,
            "out of memory: the model needs another %zu MB; a smaller --batch may help",
            rumor_divide_up(bytes, 1000000));
    if (alignment == HUGE_PAGE)
        madvise(*out, bytes, MADV_HUGEPAGE);
    memset(*out, 0, bytes);
    return RUMOR_OK;
}

static rumor_status grow(rumor_reserve *reserve, size_t parts, size_t count, rumor_error *err) {
    count = parts * whole_lines(count);
    if (count <= reserve->count)
        return RUMOR_OK;
    free(reserve->values);
    reserve->count = count;
    return rumor_cpu_context_alloc(count, &reserve->values, err);
}

rumor_status rumor_cpu_context_reserve(rumor_cpu_context *cpu, rumor_needs needs,
                                       rumor_error *err) {
    RUMOR_TRY(grow(&cpu->scratch, cpu->threads, needs.scratch, err));
    RUMOR_TRY(grow(&cpu->shared, 1, needs.shared, err));
    return grow(&cpu->sums, MOST_SLICES, needs.sums, err);
}

static unsigned choose_threads(const rumor_device_config *config) {
    if (config->threads > 0)
        return config->threads;
    uint64_t most = rumor_min(rumor_usable_cpus(), RUMOR_MAX_THREADS);
    return (unsigned)rumor_clamp(config->step_flops / STEP_FLOPS_PER_THREAD, 1, most);
}

static rumor_status start(rumor_cpu_context *cpu, rumor_error *err) {
    rumor_set_float_mode(cpu->callers_float_mode | RUMOR_FLUSH_TO_ZERO); /* Workers inherit it. */
    RUMOR_TRY(rumor_pool_new(cpu->threads, &cpu->pool, err));
    const char *blis = rumor_blis_start();
    /* Debian's build gives a CPU with AVX-512 its kernels for AVX2. */
    cpu->blis_is_as_wide = strcmp(cpu->kernels->name, "avx512") != 0 || !strcmp(blis, "skx");
    cpu->device.free_bytes = rumor_usable_bytes();
    snprintf(cpu->device.details, sizeof cpu->device.details, "%u thread%s, %s, BLIS %s",
             cpu->threads, cpu->threads == 1 ? "" : "s", cpu->kernels->name, blis);
    return rumor_cpu_context_reserve(
        cpu, (rumor_needs){.scratch = RUMOR_PACK_FLOATS, .sums = LEAST_SUMS}, err);
}

rumor_status rumor_cpu_context_use(rumor_cpu_context *cpu, const rumor_fast_matmul *fast,
                                   rumor_error *err) {
    cpu->fast = fast;
    rumor_text_append(cpu->device.details, sizeof cpu->device.details, ", %s", fast->name);
    rumor_needs needs = {.scratch = RUMOR_FAST_SCRATCH, .shared = RUMOR_FAST_BAND};
    return rumor_cpu_context_reserve(cpu, needs, err);
}

rumor_status rumor_cpu_context_open(const rumor_device_config *config, rumor_device **out,
                                    rumor_error *err) {
    *out = NULL;
    rumor_cpu_context *cpu = malloc(sizeof *cpu);
    if (!cpu)
        return rumor_out_of_memory(err);
    *cpu = (rumor_cpu_context){.device = {.ops = &rumor_backend_cpu, .full_precision = true},
                               .kernels = rumor_kernels_supported(0),
                               .threads = choose_threads(config),
                               .callers_float_mode = rumor_float_mode()};
    rumor_status status = start(cpu, err);
    const rumor_fast_matmul *fast = config->approximates ? rumor_fast_matmul_supported() : NULL;
    if (status == RUMOR_OK && fast)
        status = rumor_cpu_context_use(cpu, fast, err);
    if (status == RUMOR_OK)
        *out = &cpu->device;
    else
        rumor_cpu_context_close(&cpu->device);
    return status;
}

void rumor_cpu_context_close(rumor_device *device) {
    rumor_cpu_context *cpu = (rumor_cpu_context *)device;
    rumor_pool_free(cpu->pool);
    rumor_set_float_mode(cpu->callers_float_mode);
    free(cpu->scratch.values);
    free(cpu->shared.values);
    free(cpu->sums.values);
    free(cpu);
}

typedef struct {
    const rumor_cpu_context *cpu;
    rumor_work_order order;
    size_t run;   /* Items for each task. */
    size_t width; /* Sums for each task. */
} job;

static void run_task(const void *context, size_t index, unsigned thread) {
    const job *j = context;
    const rumor_cpu_context *cpu = j->cpu;
    rumor_part part = {.first = index * j->run,
                       .end = rumor_min((index + 1) * j->run, j->order.items),
                       .scratch = cpu->scratch.values + cpu->scratch.count / cpu->threads * thread,
                       .sums = cpu->sums.values + index * j->width,
                       .shared = j->order.shared};
    memset(part.sums, 0, j->width * sizeof(float));
    j->order.kernel(j->order.op, part);
}

/* Returns the number of tasks. */
static size_t run_job(job j, size_t unit, size_t most_tasks) {
    size_t tasks = rumor_clamp(j.order.flops / FLOPS_PER_TASK, 1, most_tasks);
    j.run = rumor_divide_up(rumor_divide_up(j.order.items, unit), tasks) * unit;
    tasks = rumor_divide_up(j.order.items, j.run);
    rumor_pool_run(j.cpu->pool, run_task, &j, tasks);
    return tasks;
}

void rumor_cpu_context_share(const rumor_cpu_context *cpu, rumor_work_order order, size_t unit) {
    if (order.items > 0)
        run_job((job){.cpu = cpu, .order = order}, unit, cpu->threads);
}

const float *rumor_cpu_context_reduce(const rumor_cpu_context *cpu, rumor_work_order order,
                                      size_t width) {
    job j = {.cpu = cpu, .order = order, .width = whole_lines(width)};
    size_t slices = run_job(j, 1, rumor_min(MOST_SLICES, cpu->sums.count / j.width));
    float *restrict sums = cpu->sums.values;
    for (size_t slice = 1; slice < slices; slice++)
        for (size_t i = 0; i < width; i++)
            sums[i] += sums[slice * j.width + i];
    return sums;
}
