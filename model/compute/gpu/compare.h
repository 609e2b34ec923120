/* model/compute/gpu/compare.h: running one piece of work on a GPU and on the CPU, from the same
 * random inputs, and measuring how far the results lie apart. */
#pragma once

#include "base/random.h"
#include "model/compute/gpu/driver.h"

enum { RUMOR_TRIAL_VALUES = 1 << 19, RUMOR_FULL_SIZE_VALUES = 1 << 26, RUMOR_TRIAL_ARRAYS = 32 };

/* One device's run. Its arrays lie in two arenas, with gaps that nothing may touch. */
typedef struct {
    rumor_device *device;
    const rumor_backend *ops;
    rumor_buffer arenas[2]; /* The second is from `alloc_narrow`. */
    float *staging;
    size_t capacity; /* Of each of those. */

    bool narrow;  /* Activations go in the second arena. */
    bool coarse;  /* Inputs are values that bf16 holds exactly. */
    bool aligned; /* Else arrays start at odd places. */
    rumor_random rng;
    rumor_error failure;
    size_t used[2], count;
    struct {
        size_t arena, first, count;
        bool opaque;
    } arrays[RUMOR_TRIAL_ARRAYS];
} rumor_trial;

/* All start random, outputs too, so a value that is not written shows. */
rumor_buffer rumor_trial_exact(rumor_trial *trial, size_t count); /* Always fp32. */
rumor_buffer rumor_trial_activations(rumor_trial *trial, size_t count);
rumor_buffer rumor_trial_indices(rumor_trial *trial, size_t count, size_t bound);
/* Exempts the newest array, which is in a form of the device's own. */
rumor_buffer rumor_trial_opaque(rumor_trial *trial, rumor_buffer newest);

typedef struct {
    const char *name;
    const char *format; /* For the sizes. */
    void (*run)(rumor_trial *trial, const size_t *sizes);
    unsigned fast; /* The fast paths that can change what it does. */
} rumor_operation_test;

typedef struct {
    const rumor_operation_test *test;
    size_t sizes[8];
    enum {
        RUMOR_CASE_THOROUGH,
        RUMOR_CASE_QUICK,      /* Part of the self-test. */
        RUMOR_CASE_TENSOR = 2, /* Part of it only for the tensor-core attention. */
        RUMOR_CASE_FULL_SIZE,
    } use;
} rumor_case;

extern const rumor_case rumor_cases[];
extern const size_t rumor_case_count;

typedef struct {
    rumor_trial gpu, cpu;
} rumor_comparer;

/* Borrows the GPU, whose BF16 must be on now if any case is to use it. Close it even if this fails.
 */
rumor_status rumor_comparer_open(rumor_comparer *comparer, rumor_device *gpu, size_t capacity,
                                 rumor_error *err);
void rumor_comparer_close(rumor_comparer *comparer);
/* Fails only if a device does. `rounded` allows for matmuls in TF32. */
rumor_status rumor_compare(rumor_comparer *comparer, const rumor_case *which, bool narrow,
                           bool rounded, rumor_comparison *out, rumor_error *err);
