/* Deciding what a GPU can be trusted with. The shared kernels must agree with the CPU. Then each
 * fast path is turned on, and stays on only if it agrees too. */
#include <stdlib.h>
#include <string.h>

#include "base/text.h"
#include "model/compute/gpu/compare.h"
#include "model/compute/gpu/gpu.h"

typedef struct {
    unsigned path, needs;
    const char *name; /* In RUMOR_GPU_AVOID. */
    const char *instead;
} fast_path;

static const fast_path PATHS[] = {
    {RUMOR_FAST_MATMULS, 0, "products", "the shared kernel multiplies, far more slowly"},
    {RUMOR_FAST_BF16, 0, "bf16", "all values are fp32"},
    {RUMOR_FAST_FUSION, RUMOR_FAST_MATMULS, "fusion", "a shared kernel follows each matmul"},
    {RUMOR_FAST_BATCHES, RUMOR_FAST_MATMULS, "batches", "Muon takes one matrix at a time"},
    {RUMOR_FAST_FP16, RUMOR_FAST_MATMULS, "fp16", "matmuls do without tensor cores"},
    {RUMOR_FAST_ATTENTION, RUMOR_FAST_BF16, "attention", "the shared kernel attends"},
    {RUMOR_FAST_WARPGROUPS, RUMOR_FAST_BF16, "wgmma", "attention does without it"},
    {RUMOR_FAST_GRAPHS, 0, "graphs", "kernels are launched one by one"},
};

/* Takes the paths that the user has named from those that the device offers. */
static rumor_status avoid(unsigned *paths, rumor_error *err) {
    for (const char *word = getenv("RUMOR_GPU_AVOID"); word && *word;) {
        size_t length = strcspn(word, ", "), i = 0;
        while (i < RUMOR_COUNT(PATHS) &&
               !(strlen(PATHS[i].name) == length && strncmp(word, PATHS[i].name, length) == 0))
            i++;
        if (i == RUMOR_COUNT(PATHS)) {
            rumor_error_set(err, RUMOR_BAD_INPUT,
                            "RUMOR_GPU_AVOID has '%.*s': expected products, bf16, fusion, batches, "
                            "fp16, attention, "
                            "wgmma or graphs",
                            (int)rumor_min(length, 40), word);
            rumor_text_clean(err->message);
            return RUMOR_BAD_INPUT;
        }
        *paths &= ~PATHS[i].path;
        if (PATHS[i].path == RUMOR_FAST_ATTENTION) /* It names all attention on tensor cores. */
            *paths &= ~(unsigned)RUMOR_FAST_WARPGROUPS;
        word += length + strspn(word + length, ", ");
    }
    return RUMOR_OK;
}

typedef struct {
    rumor_gpu *gpu;
    rumor_comparer comparer;
    rumor_comparison_report *report; /* Without one, it stops at the first difference. */
    void *context;
    size_t differences;
} examiner;

static rumor_status try_case(examiner *e, const rumor_case *which, bool narrow, rumor_error *err) {
    const rumor_gpu_link *link = e->gpu->link;
    /* A library's GELU may use the hardware's tanh, which is no finer than TF32. */
    unsigned coarse =
        RUMOR_FAST_FUSION | RUMOR_FAST_FP16 | (link->rounds_to_tf32 ? RUMOR_FAST_MATMULS : 0);
    bool rounded = link->fast & which->test->fast & coarse;
    rumor_comparison result;
    RUMOR_TRY(rumor_compare(&e->comparer, which, narrow, rounded, &result, err));
    e->differences += !result.passed;
    if (e->report)
        e->report(e->context, &result);
    else if (!result.passed)
        return rumor_fail(err, RUMOR_FAILED, "%s: %s (%s) differs from the CPU's by %.1e",
                          e->gpu->name, result.operation, result.shape, result.error);
    return RUMOR_OK;
}

/* The quick cases that `path` has a part in; or, for none, all of them. */
static rumor_status try_path(examiner *e, unsigned path, rumor_error *err) {
    unsigned on = e->gpu->link->fast;
    bool attends = path & (RUMOR_FAST_ATTENTION | RUMOR_FAST_WARPGROUPS);
    for (const rumor_case *which = rumor_cases; which < rumor_cases + rumor_case_count; which++) {
        if (which->use != (attends ? RUMOR_CASE_TENSOR : RUMOR_CASE_QUICK) ||
            (path && !(which->test->fast & path)))
            continue;
        if (path != RUMOR_FAST_BF16 && !attends)
            RUMOR_TRY(try_case(e, which, false, err));
        if (on & which->test->fast & RUMOR_FAST_BF16)
            RUMOR_TRY(try_case(e, which, true, err));
    }
    if (e->gpu->link->fast != on)
        return rumor_fail(err, RUMOR_FAILED, "%s: the driver cannot record a step", e->gpu->name);
    return RUMOR_OK;
}

static rumor_status climb(examiner *e, unsigned offered, char *warning, size_t size,
                          rumor_error *err) {
    rumor_gpu *gpu = e->gpu;
    gpu->link->fast = 0;
    RUMOR_TRY(try_path(e, 0, err));
    for (const fast_path *p = PATHS; p < PATHS + RUMOR_COUNT(PATHS); p++) {
        if (!(offered & p->path) || p->needs & ~gpu->link->fast)
            continue;
        gpu->link->fast |= p->path;
        rumor_error cause, after;
        if (try_path(e, p->path, &cause) == RUMOR_OK)
            continue;
        gpu->link->fast &= ~p->path;
        gpu->failure.status = RUMOR_OK;
        /* After a stray access, a CUDA process cannot use the device again. */
        if (gpu->short_of_memory || try_case(e, rumor_cases, false, &after) != RUMOR_OK)
            return rumor_fail(err, RUMOR_FAILED, "%s; try RUMOR_GPU_AVOID=%s", cause.message,
                              p->name);
        rumor_text_append(warning, size, "%sthe fast path '%s' failed its self-test, so %s (%s)",
                          *warning ? "; " : "", p->name, p->instead, cause.message);
    }
    return RUMOR_OK;
}

static void describe(rumor_gpu *gpu) {
    for (const fast_path *p = PATHS; p < PATHS + RUMOR_COUNT(PATHS); p++)
        if (gpu->link->fast & p->path)
            rumor_text_append(gpu->device.details, sizeof gpu->device.details, ", %s",
                              p->path == RUMOR_FAST_MATMULS ? gpu->link->library : p->name);
}

static rumor_status begin(examiner *e, size_t values, rumor_error *err) {
    RUMOR_TRY(avoid(&e->gpu->link->fast, err));
    return rumor_comparer_open(&e->comparer, &e->gpu->device, values, err);
}

/* The scratch goes too, so that a model is charged only for its own. */
static void end(examiner *e) {
    rumor_comparer_close(&e->comparer);
    for (size_t i = 0; i < RUMOR_SCRATCHES; i++) {
        rumor_gpu_release(&e->gpu->device, e->gpu->scratch[i]);
        e->gpu->scratch[i] = RUMOR_NONE;
    }
}

rumor_status rumor_gpu_self_test(rumor_gpu *gpu, char *warning, size_t size, rumor_error *err) {
    examiner e = {.gpu = gpu};
    rumor_status status = begin(&e, RUMOR_TRIAL_VALUES, err);
    if (status == RUMOR_OK)
        status = climb(&e, gpu->link->fast, warning, size, err);
    end(&e);
    if (status == RUMOR_OK && *gpu->link->lack)
        rumor_text_append(warning, size, "%swithout %s, %s (%s)", *warning ? "; " : "",
                          gpu->link->library, PATHS[0].instead, gpu->link->lack);
    describe(gpu);
    gpu->device.narrows = gpu->link->fast & RUMOR_FAST_BF16;
    gpu->device.multiplies_in_fp16 = gpu->link->fast & RUMOR_FAST_FP16;
    gpu->device.prefers_batches = gpu->link->fast & RUMOR_FAST_BATCHES;
    return status;
}

static rumor_status try_all(examiner *e, bool at_full_size, rumor_error *err) {
    unsigned on = e->gpu->link->fast;
    for (const rumor_case *which = rumor_cases; which < rumor_cases + rumor_case_count; which++) {
        if (at_full_size != (which->use == RUMOR_CASE_FULL_SIZE))
            continue;
        RUMOR_TRY(try_case(e, which, false, err));
        if (on & which->test->fast & RUMOR_FAST_BF16)
            RUMOR_TRY(try_case(e, which, true, err));
    }
    if (e->differences)
        return rumor_fail(err, RUMOR_FAILED, "%s: %zu results differ from the CPU's", e->gpu->name,
                          e->differences);
    if (e->gpu->link->fast != on)
        return rumor_fail(err, RUMOR_FAILED, "%s: the driver cannot record a step", e->gpu->name);
    return RUMOR_OK;
}

rumor_status rumor_gpu_full_test(rumor_gpu *gpu, bool at_full_size, rumor_comparison_report *report,
                                 void *context, rumor_error *err) {
    examiner e = {.gpu = gpu, .report = report, .context = context};
    rumor_status status =
        begin(&e, at_full_size ? RUMOR_FULL_SIZE_VALUES : RUMOR_TRIAL_VALUES, err);
    if (status == RUMOR_OK)
        status = try_all(&e, at_full_size, err);
    end(&e);
    return status;
}
