#include "model/compute/gpu/compare.h"

#include <assert.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/text.h"
#include "base/util.h"

enum { GAP = 64 };

/* For fp32; for operands of 10 bits; and for results of 7, which go through a few operations. */
static const double EXACT_LIMIT = 2e-5, TF32_LIMIT = 3e-3, BF16_LIMIT = 2e-2;

static float draw(rumor_trial *trial) {
    float value = (float)(2 * rumor_random_uniform(&trial->rng) - 1);
    return trial->coarse ? roundf(value * 128) / 128 : value;
}

/* Fills the gap before it too, and the one after. */
static rumor_buffer carve(rumor_trial *trial, size_t arena, size_t count) {
    size_t start = trial->used[arena], first = (start / GAP + 2) * GAP + (trial->aligned ? 0 : 3);
    size_t filled = first + count + GAP - start;
    assert(trial->count < RUMOR_TRIAL_ARRAYS && start + filled <= trial->capacity);
    for (size_t i = 0; i < filled; i++)
        trial->staging[i] = draw(trial);
    trial->ops->load_values(trial->device, filled, trial->staging,
                            rumor_buffer_at(trial->arenas[arena], start));
    trial->used[arena] = first + count;
    trial->arrays[trial->count].arena = arena;
    trial->arrays[trial->count].first = first;
    trial->arrays[trial->count].count = count;
    trial->arrays[trial->count++].opaque = false;
    return rumor_buffer_at(trial->arenas[arena], first);
}

rumor_buffer rumor_trial_exact(rumor_trial *trial, size_t count) {
    return carve(trial, 0, count);
}

rumor_buffer rumor_trial_activations(rumor_trial *trial, size_t count) {
    return carve(trial, trial->narrow, count);
}

rumor_buffer rumor_trial_opaque(rumor_trial *trial, rumor_buffer newest) {
    trial->arrays[trial->count - 1].opaque = true;
    return newest;
}

rumor_buffer rumor_trial_indices(rumor_trial *trial, size_t count, size_t bound) {
    rumor_buffer buffer = rumor_trial_opaque(trial, carve(trial, 0, count));
    uint32_t *indices = (uint32_t *)trial->staging;
    for (size_t i = 0; i < count; i++)
        indices[i] = (uint32_t)rumor_random_below(&trial->rng, bound);
    trial->ops->load_indices(trial->device, count, indices, buffer);
    return buffer;
}

static rumor_status open_trial(rumor_trial *trial, rumor_error *err) {
    const rumor_backend *ops = trial->ops = trial->device->ops;
    trial->staging = malloc(trial->capacity * sizeof(float));
    if (!trial->staging)
        return rumor_out_of_memory(err);
    RUMOR_TRY(ops->alloc(trial->device, trial->capacity, &trial->arenas[0], err));
    return (ops->alloc_narrow ? ops->alloc_narrow : ops->alloc)(trial->device, trial->capacity,
                                                                &trial->arenas[1], err);
}

static void close_trial(rumor_trial *trial) {
    for (size_t i = 0; trial->ops && i < RUMOR_COUNT(trial->arenas); i++)
        trial->ops->release(trial->device, trial->arenas[i]);
    free(trial->staging);
}

rumor_status rumor_comparer_open(rumor_comparer *comparer, rumor_device *gpu, size_t capacity,
                                 rumor_error *err) {
    *comparer =
        (rumor_comparer){.gpu = {.device = gpu, .capacity = capacity}, .cpu.capacity = capacity};
    RUMOR_TRY(open_trial(&comparer->gpu, err));
    RUMOR_TRY(
        rumor_backend_cpu.open(&(rumor_device_config){.threads = 1}, &comparer->cpu.device, err));
    return open_trial(&comparer->cpu, err);
}

void rumor_comparer_close(rumor_comparer *comparer) {
    close_trial(&comparer->gpu);
    close_trial(&comparer->cpu);
    if (comparer->cpu.device)
        rumor_backend_cpu.close(comparer->cpu.device);
}

/* The worse of two ratios: of the norms, and of the largest values, which shows the few that a race
 * or a ragged edge spoils. Where the CPU's values are all but zero, the error is taken as absolute.
 */
static double relative_error(const float *got, const float *wanted, size_t count) {
    const double least = 0.1;
    double misses = 0, squares = 0, largest_miss = 0, largest = least;
    for (size_t i = 0; i < count; i++) {
        double value = wanted[i], miss = got[i] - value;
        misses += miss * miss;
        squares += value * value;
        largest_miss = fmax(largest_miss, fabs(miss));
        largest = fmax(largest, fabs(value));
    }
    return isnan(misses) ? INFINITY
                         : fmax(sqrt(misses) / fmax(sqrt(squares), least), largest_miss / largest);
}

static double worst_error(const rumor_comparer *comparer) {
    const rumor_trial *gpu = &comparer->gpu, *cpu = &comparer->cpu;
    const float *got[2], *wanted[2];
    for (size_t i = 0; i < 2; i++) {
        got[i] = gpu->ops->view(gpu->device, gpu->arenas[i], gpu->used[i] + GAP);
        wanted[i] = cpu->ops->map(cpu->device, cpu->arenas[i], gpu->used[i] + GAP);
    }
    double worst = 0;
    for (size_t i = 0; i < gpu->count; i++) {
        const float *a = got[gpu->arrays[i].arena] + gpu->arrays[i].first;
        const float *b = wanted[gpu->arrays[i].arena] + gpu->arrays[i].first;
        size_t count = gpu->arrays[i].count;
        if (relative_error(a - GAP, b - GAP, GAP) + relative_error(a + count, b + count, GAP) > 0)
            return INFINITY;
        if (!gpu->arrays[i].opaque)
            worst = fmax(worst, relative_error(a, b, count));
    }
    return worst;
}

static rumor_status run(rumor_trial *trial, const rumor_case *which, bool narrow, bool rounded,
                        rumor_error *err) {
    trial->narrow = narrow;
    trial->coarse = narrow || rounded;
    trial->aligned = which->use != RUMOR_CASE_THOROUGH || which->sizes[0] % 2 == 0;
    trial->rng = (rumor_random){(uint64_t)(which - rumor_cases)};
    trial->failure.status = RUMOR_OK;
    trial->used[0] = trial->used[1] = trial->count = 0;
    which->test->run(trial, which->sizes);
    if (trial->failure.status)
        *err = trial->failure;
    return trial->failure.status;
}

rumor_status rumor_compare(rumor_comparer *comparer, const rumor_case *which, bool narrow,
                           bool rounded, rumor_comparison *out, rumor_error *err) {
    const size_t *n = which->sizes;
    double limit = narrow ? BF16_LIMIT : rounded ? TF32_LIMIT : EXACT_LIMIT;
    *out = (rumor_comparison){.operation = which->test->name, .error = INFINITY, .limit = limit};
    snprintf(out->shape, sizeof out->shape, which->test->format, n[0], n[1], n[2], n[3], n[4], n[5],
             n[6], n[7]);
    rumor_text_append(out->shape, sizeof out->shape, "%s", narrow ? ", bf16" : "");
    RUMOR_TRY(run(&comparer->gpu, which, narrow, rounded, err));
    RUMOR_TRY(run(&comparer->cpu, which, narrow, rounded, err));
    out->error = worst_error(comparer);
    out->passed = out->error <= out->limit;
    return comparer->gpu.ops->check(comparer->gpu.device, err);
}
