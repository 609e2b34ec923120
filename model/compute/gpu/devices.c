#include "model/compute/gpu/devices.h"

#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "base/text.h"
#include "model/compute/gpu/gpu.h"

enum {
    MOST_OF_A_KIND = RUMOR_MAX_DEVICES / RUMOR_GPU_KINDS,
    /* A driver without its persistence daemon takes a few seconds for each GPU. */
    PATIENCE_S = 60,
};

/* In order of preference. */
static const rumor_gpu_driver *const DRIVERS[RUMOR_GPU_KINDS] = {&rumor_cuda_driver,
                                                                 &rumor_opencl_driver};

/* ---- Asking a driver, which may never answer ---- */

typedef struct {
    const rumor_gpu_driver *driver;
    bool only_gpus;
    size_t count;
    rumor_device_info items[MOST_OF_A_KIND];
    rumor_error failure;
} census;

static void *take_census(void *context) {
    census *c = context;
    c->count = MOST_OF_A_KIND;
    if (c->driver->list(c->only_gpus, c->items, &c->count, &c->failure) != RUMOR_OK)
        c->count = 0;
    for (size_t i = 0; i < c->count; i++)
        snprintf(c->items[i].name, sizeof c->items[i].name, "%s:%u", c->driver->name, (unsigned)i);
    return NULL;
}

static int patience_s(void) {
    const char *given = getenv("RUMOR_GPU_PATIENCE");
    long seconds = given ? strtol(given, NULL, 10) : 0;
    return seconds > 0 && seconds <= 3600 ? (int)seconds : PATIENCE_S;
}

/* The threads that the driver starts inherit this one's mask, and so leave signals alone. */
static bool start_thread(pthread_t *thread, census *c) {
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, &before);
    bool started = pthread_create(thread, NULL, take_census, c) == 0;
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return started;
}

static rumor_status ask(const rumor_gpu_driver *driver, bool only_gpus, census *out,
                        rumor_error *err) {
    *out = (census){.driver = driver, .only_gpus = only_gpus};
    census *c = malloc(sizeof *c);
    if (!c)
        return rumor_out_of_memory(err);
    *c = *out;
    pthread_t thread;
    struct timespec deadline = {.tv_sec = time(NULL) + 1 + patience_s()};
    if (!start_thread(&thread, c)) {
        take_census(c);
    } else if (pthread_timedjoin_np(thread, NULL, &deadline) != 0) {
        pthread_detach(thread); /* It keeps `c`. */
        return rumor_fail(err, RUMOR_FAILED, "%s: the driver did not answer in %d s", driver->name,
                          patience_s());
    }
    *out = *c;
    free(c);
    if (!out->failure.status)
        return RUMOR_OK;
    *err = out->failure;
    return rumor_wrap(err, "%s", driver->name);
}

static bool is_better(const rumor_device_info *a, const rumor_device_info *b) {
    if (a->is_gpu != b->is_gpu)
        return a->is_gpu;
    return a->is_integrated != b->is_integrated ? b->is_integrated : a->memory > b->memory;
}

/* The devices' indices, best first. */
static void rank(const census *c, size_t order[MOST_OF_A_KIND]) {
    for (size_t i = 0; i < c->count; i++) {
        size_t place = i;
        for (; place && is_better(&c->items[i], &c->items[order[place - 1]]); place--)
            order[place] = order[place - 1];
        order[place] = i;
    }
}

void rumor_devices_list(bool only_gpus, rumor_device_list *out) {
    *out = (rumor_device_list){0};
    /* NVIDIA's cards show in OpenCL too, and must not be counted twice. */
    for (size_t kind = 0; kind < RUMOR_GPU_KINDS && !(only_gpus && out->count); kind++) {
        census c;
        rumor_error err;
        if (ask(DRIVERS[kind], only_gpus, &c, &err) != RUMOR_OK)
            rumor_text_append(out->absent[out->absent_count++], sizeof *out->absent, "%s",
                              err.message);
        size_t order[MOST_OF_A_KIND];
        rank(&c, order);
        for (size_t i = 0; i < c.count; i++)
            if (!only_gpus || c.items[order[i]].is_gpu)
                out->items[out->count++] = c.items[only_gpus ? order[i] : i];
    }
}

/* ---- Names ---- */

/* `*index` is SIZE_MAX if the name has none. NULL if it names no GPU. */
static const rumor_gpu_driver *parse(const char *name, size_t *index) {
    for (size_t kind = 0; kind < RUMOR_GPU_KINDS; kind++) {
        size_t length = strlen(DRIVERS[kind]->name);
        if (strncmp(name, DRIVERS[kind]->name, length) != 0)
            continue;
        const char *rest = name + length;
        size_t digits = *rest == ':' ? strspn(rest + 1, "0123456789") : 0;
        *index = digits ? strtoul(rest + 1, NULL, 10) : SIZE_MAX;
        if (!*rest || (digits && digits <= 4 && !rest[1 + digits]))
            return DRIVERS[kind];
    }
    return NULL;
}

static rumor_status refuse_name(const char *name, const char *expected, rumor_error *err) {
    rumor_error_set(err, RUMOR_BAD_INPUT, "device '%.40s': expected %s", name, expected);
    rumor_text_clean(err->message);
    return RUMOR_BAD_INPUT;
}

rumor_status rumor_device_check_name(const char *name, rumor_error *err) {
    size_t index;
    if (strcmp(name, "auto") == 0 || strcmp(name, "cpu") == 0 || parse(name, &index))
        return RUMOR_OK;
    return refuse_name(name, "auto, cpu, cuda[:N] or opencl[:N]", err);
}

static rumor_status open_named(const char *name, rumor_gpu **out, rumor_error *err) {
    size_t index, order[MOST_OF_A_KIND] = {0};
    const rumor_gpu_driver *driver = parse(name, &index);
    if (!driver)
        return refuse_name(name, "cuda[:N] or opencl[:N]", err);
    census c;
    if (ask(driver, false, &c, err) != RUMOR_OK)
        return err->status = RUMOR_BAD_INPUT;
    rank(&c, order);
    index = index == SIZE_MAX ? order[0] : index;
    if (index >= c.count)
        return rumor_fail(err, RUMOR_BAD_INPUT, "%s: no such device; the last is %s:%zu", name,
                          driver->name, c.count - 1);
    return rumor_gpu_open(driver, index, &c.items[index], out, err);
}

/* ---- Choosing ---- */

/* Takes over `gpu`. */
static rumor_status adopt(rumor_gpu *gpu, rumor_device **out, rumor_device_choice *choice,
                          rumor_error *err) {
    rumor_status status = rumor_gpu_self_test(gpu, choice->warning, sizeof choice->warning, err);
    if (status != RUMOR_OK) {
        gpu->device.ops->close(&gpu->device);
        return status;
    }
    snprintf(choice->name, sizeof choice->name, "%s", gpu->name);
    *out = &gpu->device;
    return RUMOR_OK;
}

static void note(char *text, size_t size, const char *message) {
    rumor_text_append(text, size, "%s%s", *text ? "; " : "", message);
}

/* Leaves `*out` NULL if none of the driver's GPUs works. */
static void open_best(const rumor_gpu_driver *driver, rumor_device **out,
                      rumor_device_choice *choice, char *absent, size_t size) {
    census c;
    rumor_error err;
    if (ask(driver, true, &c, &err) != RUMOR_OK)
        note(absent, size, err.message);
    size_t order[MOST_OF_A_KIND], gpus = 0;
    rank(&c, order);
    while (gpus < c.count && c.items[order[gpus]].is_gpu)
        gpus++;
    for (size_t i = 0; i < gpus && !*out; i++) {
        rumor_gpu *gpu;
        if (rumor_gpu_open(driver, order[i], &c.items[order[i]], &gpu, &err) != RUMOR_OK ||
            adopt(gpu, out, choice, &err) != RUMOR_OK)
            note(choice->warning, sizeof choice->warning, err.message);
    }
    if (*out && gpus == 1)
        snprintf(choice->reason, sizeof choice->reason, "the only %s GPU; it passed the self-test",
                 driver->name);
    else if (*out)
        snprintf(choice->reason, sizeof choice->reason,
                 "of %zu %s GPUs, the largest to pass the self-test", gpus, driver->name);
    else if (c.count)
        rumor_text_append(absent, size, "%s%s: %s", *absent ? "; " : "", driver->name,
                          gpus ? "no GPU works" : "no device is a GPU");
}

rumor_status rumor_device_open(const char *name, const rumor_device_config *config,
                               rumor_device **out, rumor_device_choice *choice, rumor_error *err) {
    *out = NULL;
    *choice = (rumor_device_choice){.name = "cpu"};
    RUMOR_TRY(rumor_device_check_name(name, err));
    if (strcmp(name, "auto") == 0) {
        char absent[512] = "";
        for (size_t kind = 0; kind < RUMOR_GPU_KINDS && !*out; kind++)
            open_best(DRIVERS[kind], out, choice, absent, sizeof absent);
        if (*out)
            return RUMOR_OK;
        snprintf(choice->reason, sizeof choice->reason, "no GPU to use (%s)", absent);
    } else if (strcmp(name, "cpu") != 0) {
        rumor_gpu *gpu;
        RUMOR_TRY(open_named(name, &gpu, err));
        return adopt(gpu, out, choice, err);
    }
    return rumor_backend_cpu.open(config, out, err);
}

rumor_status rumor_device_check(const char *name, bool at_full_size,
                                rumor_comparison_report *report, void *context, rumor_error *err) {
    rumor_gpu *gpu;
    RUMOR_TRY(open_named(name, &gpu, err));
    rumor_status status = rumor_gpu_full_test(gpu, at_full_size, report, context, err);
    gpu->device.ops->close(&gpu->device);
    return status;
}
