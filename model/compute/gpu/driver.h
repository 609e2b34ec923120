/* model/compute/gpu/driver.h: the little in which CUDA and OpenCL differ.
 *
 * The host sends work in submissions. Each has a slot, which is a staging buffer on the host and
 * its twin on the device. A submission uploads the first half of its slot, runs a list of commands
 * and downloads the second half. All that changes from step to step is in the slot, so the lists
 * repeat, and a driver may record one and replay it. */
#pragma once

#include "model/compute/gpu/device_info.h"
#include "model/compute/gpu/kernels/kernels.h"

enum {
    RUMOR_SLOTS = 4,               /* Two steps, each as a gradient and an update. */
    RUMOR_STAGING_BYTES = 8 << 20, /* Each way. What is larger takes several submissions. */
    RUMOR_MAX_ARRAYS = 9,
    RUMOR_LIBRARY_MATMUL = RUMOR_KERNEL_COUNT,
};

/* The fast paths. Each is used only after passing the self-test. */
enum {
    RUMOR_FAST_MATMULS = 1,   /* By cuBLASLt or CLBlast. */
    RUMOR_FAST_BF16 = 2,      /* For memory from `alloc_narrow`, and matmuls that touch it. */
    RUMOR_FAST_FUSION = 4,    /* The library adds the bias and applies the activation. */
    RUMOR_FAST_ATTENTION = 8, /* On tensor cores. */
    RUMOR_FAST_GRAPHS = 16,
    RUMOR_FAST_WARPGROUPS = 32, /* Attention by sm_90's wgmma. */
    RUMOR_FAST_BATCHES = 64,    /* The library takes a batch of matmuls at once. */
    RUMOR_FAST_FP16 = 128,      /* It rounds fp32 operands to fp16, for sm_70 and sm_75. */
};

typedef union {
    uint64_t address; /* CUDA's. 0 in either stands for none. */
    void *object;     /* OpenCL's. */
} rumor_gpu_handle;

typedef struct {
    rumor_gpu_handle memory;
    uint64_t place; /* As in model/compute/gpu/kernels/dialect.cl. */
} rumor_gpu_array;

/* The arrays of a matmul, by a kernel or by the library. */
enum { RUMOR_A = 1, RUMOR_B, RUMOR_C, RUMOR_ADDEND, RUMOR_BIAS, RUMOR_MEMO, RUMOR_GATE };

/* It has no padding, and what is unused is zero, so equal commands have equal bytes. */
typedef struct {
    uint32_t kernel, groups, array_count;
    rumor_matmul_shape matmul; /* For RUMOR_LIBRARY_MATMUL. */
    rumor_gpu_array arrays[RUMOR_MAX_ARRAYS];
} rumor_command;

typedef struct {
    size_t slot, upload_bytes, download_bytes, count;
    const rumor_command *commands;
} rumor_submission;

/* The first member of a driver's state for an open device. */
typedef struct {
    unsigned fast;       /* At first, all that the device offers. */
    bool rounds_to_tf32; /* The library's fp32 matmuls keep 10 bits of each operand. */
    const char *library; /* "cuBLASLt" */
    char lack[256];      /* Why there is no library, or "". */
    uint64_t free_bytes, largest_bytes; /* When it was opened; and in one allocation. */
    struct {
        char *host;
        rumor_gpu_handle device;
    } slots[RUMOR_SLOTS];
} rumor_gpu_link;

typedef struct {
    const char *name;
    /* Describes up to `*count` devices, all but their names, and says how many there were. With
     * `only_gpus` it may fail at once if there can be none. Any thread. */
    rumor_status (*list)(bool only_gpus, rumor_device_info *out, size_t *count, rumor_error *err);
    /* After `list`. `*out` must be closed even after a failure, unless it is NULL. */
    rumor_status (*open)(size_t index, rumor_gpu_link **out, rumor_error *err);
    void (*close)(rumor_gpu_link *link);

    /* `*out` is none if the device's memory is short. */
    rumor_status (*alloc)(rumor_gpu_link *link, size_t bytes, rumor_gpu_handle *out,
                          rumor_error *err);
    void (*release)(rumor_gpu_link *link,
                    rumor_gpu_handle memory); /* No submission may be using it. */

    /* Whether the library can do this matmul. */
    bool (*accepts)(rumor_gpu_link *link, const rumor_command *matmul);
    /* Does not wait. The slot is the driver's until `wait` for it has returned. */
    rumor_status (*send)(rumor_gpu_link *link, const rumor_submission *submission,
                         rumor_error *err);
    rumor_status (*wait)(rumor_gpu_link *link, size_t slot, rumor_error *err);
} rumor_gpu_driver;

extern const rumor_gpu_driver rumor_cuda_driver, rumor_opencl_driver;
