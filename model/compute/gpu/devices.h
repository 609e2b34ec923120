/* model/compute/gpu/devices.h: finding devices by name, choosing one, and checking one against the
 * CPU. A name is auto, cpu, cuda[:N] or opencl[:N]. */
#pragma once

#include "model/compute/gpu/device_info.h"

enum { RUMOR_GPU_KINDS = 2 };

typedef struct {
    size_t count;
    rumor_device_info items[RUMOR_MAX_DEVICES]; /* The CPU is not among them. */
    size_t absent_count;
    char absent[RUMOR_GPU_KINDS][256]; /* "cuda: no NVIDIA driver (libcuda.so.1)" */
} rumor_device_list;

/* With `only_gpus`, those that `auto` would try, best first, and without starting drivers that
 * cannot have one. Otherwise all, in order of name. */
void rumor_devices_list(bool only_gpus, rumor_device_list *out);

/* Checks the spelling alone. */
rumor_status rumor_device_check_name(const char *name, rumor_error *err);

typedef struct {
    char name[16];     /* "cpu" or "cuda:0" */
    char reason[640];  /* Why `auto` took it; "" if it was named. */
    char warning[768]; /* What failed and what is used instead, or "". */
} rumor_device_choice;

/* A GPU is opened only if it passes a quick self-test. The caller owns `*out`. */
rumor_status rumor_device_open(const char *name, const rumor_device_config *config,
                               rumor_device **out, rumor_device_choice *choice, rumor_error *err);

/* Compares every operation of the named GPU with the CPU's, on many small shapes or on a few
 * as large as GPT-2's, with all its fast
 * paths on. RUMOR_FAILED if any differs. */
rumor_status rumor_device_check(const char *name, bool at_full_size,
                                rumor_comparison_report *report, void *context, rumor_error *err);
