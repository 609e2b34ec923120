#include "model/compute/cpu/context.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/util.h"
#include "model/compute/cpu/blis_matmul.h"
#include "model/compute/cpu/cpus.h"
#include "model/compute/cpu/float_mode.h"

enum {
    /* The least work that repays moving its data to another core: about 10 us for a task, and
     * 200 us of each step for a thread. */
    FLOPS_PER_TASK = 1 << 20,
    STEP_FLOPS_PER_THREAD = 20 << 20,
    /* A reduction is cut by its size alone, so that its rounding is the same on every machine. */
    MOST_SLICES = 16,
    LEAST_SUMS = 1 << 13, /* For each slice; a wider reduction has fewer. */
};

static size_t whole_lines(size_t count) {
    return rumor_round_up(count, RUMOR_LINE_FLOATS);
}

/* Writing the zeros now means that no step meets a page fault. */
rumor_status rumor_crew_alloc(size_t count, float **out, rumor_error *err) {
    size_t bytes = whole_lines(rumor_max(count, 1)) * sizeof(float);
    *out = aligned_alloc(RUMOR_LINE_FLOATS * sizeof(float), bytes);
    if (!*out)
        return rumor_fail(
            err, RUMOR_FAILED,
            "out of memory: the model needs another %zu MB; a smaller --batch may help",
            rumor_divide_up(bytes, 1000000));
    memset(*out, 0, bytes);
    return RUMOR_OK;
}

static rumor_status grow(rumor_reserve *reserve, size_t parts, size_t count, rumor_error *err) {
    count = parts * whole_lines(count);
    if (count <= reserve->count)
        return RUMOR_OK;
    free(reserve->values);
    reserve->count = count;
    return rumor_crew_alloc(count, &reserve->values, err);
}

rumor_status rumor_crew_reserve(rumor_crew *crew, rumor_needs needs, rumor_error *err) {
    RUMOR_TRY(grow(&crew->scratch, crew->threads, needs.scratch, err));
    RUMOR_TRY(grow(&crew->shared, 1, needs.shared, err));
    return grow(&crew->sums, MOST_SLICES, needs.sums, err);
}

static unsigned choose_threads(const rumor_device_config *config) {
    if (config->threads > 0)
        return config->threads;
    uint64_t most = rumor_min(rumor_usable_cpus(), RUMOR_MAX_THREADS);
    return (unsigned)rumor_clamp(config->step_flops / STEP_FLOPS_PER_THREAD, 1, most);
}

static rumor_status start(rumor_crew *crew, rumor_error *err) {
    rumor_set_float_mode(crew->callers_float_mode | RUMOR_FLUSH_TO_ZERO); /* Workers inherit it. */
    RUMOR_TRY(rumor_pool_new(crew->threads, &crew->pool, err));
    snprintf(crew->device.details, sizeof crew->device.details, "%u thread%s, %s, BLIS %s",
             crew->threads, crew->threads == 1 ? "" : "s", crew->kernels->name, rumor_blis_start());
    return rumor_crew_reserve(crew, (rumor_needs){.scratch = RUMOR_PACK_FLOATS, .sums = LEAST_SUMS},
                              err);
}

rumor_status rumor_crew_open(const rumor_device_config *config, rumor_device **out,
                             rumor_error *err) {
    *out = NULL;
    rumor_crew *crew = malloc(sizeof *crew);
    if (!crew)
        return rumor_out_of_memory(err);
    *crew = (rumor_crew){.device = {.ops = &rumor_backend_cpu, .full_precision = true},
                         .kernels = rumor_kernels_supported(0),
                         .threads = choose_threads(config),
                         .callers_float_mode = rumor_float_mode()};
    rumor_status status = start(crew, err);
    if (status == RUMOR_OK)
        *out = &crew->device;
    else
        rumor_crew_close(&crew->device);
    return status;
}

void rumor_crew_close(rumor_device *device) {
    rumor_crew *crew = (rumor_crew *)device;
    rumor_pool_free(crew->pool);
    rumor_set_float_mode(crew->callers_float_mode);
    free(crew->scratch.values);
    free(crew->shared.values);
    free(crew->sums.values);
    free(crew);
}

typedef struct {
    const rumor_crew *crew;
    rumor_work_order order;
    size_t run;   /* Items for each task. */
    size_t width; /* Sums for each task. */
} job;

static void run_task(const void *context, size_t index, unsigned thread) {
    const job *j = context;
    const rumor_crew *crew = j->crew;
    rumor_part part = {.first = index * j->run,
                       .end = rumor_min((index + 1) * j->run, j->order.items),
                       .scratch =
                           crew->scratch.values + crew->scratch.count / crew->threads * thread,
                       .sums = crew->sums.values + index * j->width,
                       .shared = j->order.shared};
    memset(part.sums, 0, j->width * sizeof(float));
    j->order.kernel(j->order.op, part);
}

/* Returns the number of tasks. */
static size_t run_job(job j, size_t unit, size_t most_tasks) {
    size_t tasks = rumor_clamp(j.order.flops / FLOPS_PER_TASK, 1, most_tasks);
    j.run = rumor_divide_up(rumor_divide_up(j.order.items, unit), tasks) * unit;
    tasks = rumor_divide_up(j.order.items, j.run);
    rumor_pool_run(j.crew->pool, run_task, &j, tasks);
    return tasks;
}

void rumor_crew_share(const rumor_crew *crew, rumor_work_order order, size_t unit) {
    if (order.items > 0)
        run_job((job){.crew = crew, .order = order}, unit, crew->threads);
}

const float *rumor_crew_reduce(const rumor_crew *crew, rumor_work_order order, size_t width) {
    job j = {.crew = crew, .order = order, .width = whole_lines(width)};
    size_t slices = run_job(j, 1, rumor_min(MOST_SLICES, crew->sums.count / j.width));
    float *restrict sums = crew->sums.values;
    for (size_t slice = 1; slice < slices; slice++)
        for (size_t i = 0; i < width; i++)
            sums[i] += sums[slice * j.width + i];
    return sums;
}
