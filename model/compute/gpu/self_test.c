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
    {RUMOR_FAST_ATTENTION, RUMOR_FAST_BF16, "attention", "the shared kernel attends"},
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
            rumor_error_set(
                err, RUMOR_BAD_INPUT,
                "RUMOR_GPU_AVOID has '%.*s': expected products, bf16, fusion, attention "
                "or graphs",
                (int)rumor_min(length, 40), word);
            rumor_text_clean(err->message);
            return RUMOR_BAD_INPUT;
        }
        *paths &= ~PATHS[i].path;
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
    unsigned coarse = RUMOR_FAST_FUSION | (link->rounds_to_tf32 ? RUMOR_FAST_MATMULS : 0);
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
    for (const rumor_case *which = rumor_cases; which < rumor_cases + rumor_case_count; which++) {
        if (which->use != (path == RUMOR_FAST_ATTENTION ? RUMOR_CASE_TENSOR : RUMOR_CASE_QUICK) ||
            (path && !(which->test->fast & path)))
            continue;
        if (path != RUMOR_FAST_BF16 && path != RUMOR_FAST_ATTENTION)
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
    unsigned on = gpu->link->fast;
    rumor_text_append(
        gpu->device.details, sizeof gpu->device.details, "%s%s%s%s%s",
        on & RUMOR_FAST_MATMULS ? ", " : "", on & RUMOR_FAST_MATMULS ? gpu->link->library : "",
        on & RUMOR_FAST_BF16 ? ", bf16" : "", on & RUMOR_FAST_ATTENTION ? ", tensor attention" : "",
        on & RUMOR_FAST_GRAPHS ? ", graphs" : "");
}

static rumor_status begin(examiner *e, rumor_error *err) {
    RUMOR_TRY(avoid(&e->gpu->link->fast, err));
    return rumor_comparer_open(&e->comparer, &e->gpu->device, err);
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
    rumor_status status = begin(&e, err);
    if (status == RUMOR_OK)
        status = climb(&e, gpu->link->fast, warning, size, err);
    end(&e);
    if (status == RUMOR_OK && *gpu->link->lack)
        rumor_text_append(warning, size, "%swithout %s, %s (%s)", *warning ? "; " : "",
                          gpu->link->library, PATHS[0].instead, gpu->link->lack);
    describe(gpu);
    gpu->device.narrows = gpu->link->fast & RUMOR_FAST_BF16;
    return status;
}

static rumor_status try_all(examiner *e, rumor_error *err) {
    unsigned on = e->gpu->link->fast;
    for (const rumor_case *which = rumor_cases; which < rumor_cases + rumor_case_count; which++) {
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

rumor_status rumor_gpu_full_test(rumor_gpu *gpu, rumor_comparison_report *report, void *context,
                                 rumor_error *err) {
    examiner e = {.gpu = gpu, .report = report, .context = context};
    rumor_status status = begin(&e, err);
    if (status == RUMOR_OK)
        status = try_all(&e, err);
    end(&e);
    return status;
}
