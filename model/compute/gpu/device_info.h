/* model/compute/gpu/device_info.h: what is reported of a device: its description, and how each of
 * its operations compares with the CPU's. */
#pragma once

#include "model/compute/backend.h"

enum { RUMOR_MAX_DEVICES = 33 };

typedef struct {
    char name[16];      /* "cuda:0" */
    char details[96];   /* "NVIDIA H100 80GB HBM3, sm_90" */
    uint64_t memory;    /* Bytes. */
    bool is_gpu;        /* OpenCL also runs on processors, which `auto` does not take. */
    bool is_integrated; /* It shares the memory of the host. */
} rumor_device_info;

typedef struct {
    const char *operation; /* "attention" */
    char shape[96];
    double error, limit; /* The worst |device - cpu| / |cpu| over the outputs. */
    bool passed;
} rumor_comparison;

typedef void rumor_comparison_report(void *context, const rumor_comparison *comparison);
