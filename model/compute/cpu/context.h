/* model/compute/cpu/context.h: the CPU as a device: its threads, their working memory, and the two
 * ways in which they share a kernel's work. No result depends on the number of threads. */
#pragma once

#include "model/compute/backend.h"
#include "model/compute/cpu/fast_matmul.h"
#include "model/compute/cpu/kernels.h"
#include "model/compute/cpu/pool.h"

/* As long as a pass over one value takes, for a kernel that memory limits. */
enum { RUMOR_VALUE_FLOPS = 32 };

typedef struct {
    float *values;
    size_t count;
} rumor_reserve;

typedef struct {
    rumor_device device;
    const rumor_kernels *kernels;
    const rumor_fast_matmul *fast; /* Optional. */
    bool blis_is_as_wide;          /* Its vectors are no narrower than the kernels'. */
    unsigned threads;
    rumor_pool *pool;
    rumor_reserve scratch; /* An equal part for each thread. */
    rumor_reserve shared, sums;
    uint64_t callers_float_mode;
    uint64_t buffer_bytes; /* Ever handed out. */
} rumor_cpu_context;

/* `items` to go through, at a cost of about `flops` in all. */
typedef struct {
    rumor_kernel *kernel;
    const void *op;
    size_t items;
    uint64_t flops;
    const float *shared;
} rumor_work_order;

/* The caller owns `*out`, a rumor_cpu_context; it is NULL after a failure. */
rumor_status rumor_cpu_context_open(const rumor_device_config *config, rumor_device **out,
                                    rumor_error *err);
void rumor_cpu_context_close(rumor_device *device);
/* For approximate matmuls, in place of any that the CPU was found to have. */
rumor_status rumor_cpu_context_use(rumor_cpu_context *cpu, const rumor_fast_matmul *fast,
                                   rumor_error *err);
/* Grows the working memory, if need be. */
rumor_status rumor_cpu_context_reserve(rumor_cpu_context *cpu, rumor_needs needs, rumor_error *err);
/* Zeroed, and aligned to a cache line. Free it. */
rumor_status rumor_cpu_context_alloc(size_t count, float **out, rumor_error *err);

/* Each task gets a run of items that starts at a multiple of `unit`. */
void rumor_cpu_context_share(const rumor_cpu_context *cpu, rumor_work_order order, size_t unit);
/* Returns the `width` sums over all items, which are valid until the next reduction. */
const float *rumor_cpu_context_reduce(const rumor_cpu_context *cpu, rumor_work_order order,
                                      size_t width);
