/* model/compute/gpu/cuda/cuda.h: an open NVIDIA GPU. Private to this folder. */
#pragma once

#include "model/compute/gpu/cuda/api.h"
#include "model/compute/gpu/driver.h"

enum {
    RUMOR_FP16_CAPABILITY = 70,
    RUMOR_BF16_CAPABILITY = 80,
    RUMOR_WARPGROUP_CAPABILITY = 90,
    RUMOR_GRAPHS = 32,
    RUMOR_PLANS = 256
};

typedef struct {
    int driver;     /* The newest CUDA that it supports: 13000 for 13.0. */
    int capability; /* 90 for sm_90. */
} rumor_cuda_versions;

typedef struct {
    uint64_t key, used;
    CUgraphExec graph; /* NULL until the commands have come twice. */
} rumor_cuda_graph;

/* All that cuBLASLt's choice of algorithm depends on. */
typedef struct {
    rumor_matmul_shape shape;
    unsigned epilogue, operand_type, result_type;
    uint32_t alignments[4]; /* In cuBLASLt's order: A, B, C, D. */
} rumor_cuda_problem;

typedef struct {
    rumor_cuda_problem problem;
    bool possible;
    cublasLtMatmulDesc_t operation;
    cublasLtMatrixLayout_t layouts[3];
    cublasLtMatmulAlgo_t algorithm;
} rumor_cuda_plan;

enum { RUMOR_UPLOADS, RUMOR_KERNELS, RUMOR_DOWNLOADS, RUMOR_STREAMS };

typedef struct {
    rumor_gpu_link link;
    rumor_cuda_api cu;
    rumor_cuda_versions versions;
    CUdevice device;
    CUcontext context;
    CUmodule module;
    CUfunction kernels[RUMOR_KERNEL_COUNT];
    CUstream streams[RUMOR_STREAMS];
    CUevent done[RUMOR_SLOTS][RUMOR_STREAMS]; /* That stream's part of the submission. */
    bool sent[RUMOR_SLOTS];                   /* Whole. */

    uint64_t submissions;
    rumor_cuda_graph graphs[RUMOR_GRAPHS];

    rumor_cublas_api lt;
    cublasLtHandle_t cublas;
    CUdeviceptr workspace;
    size_t plans_made;
    rumor_cuda_plan plans[RUMOR_PLANS];
} rumor_cuda;

rumor_status rumor_cuda_checked(const rumor_cuda_api *cu, CUresult code, const char *what,
                                rumor_error *err);

/* Calls a function of the driver, and returns from the caller if it fails. */
#define RUMOR_CU(cu, function, ...)                                                                \
    RUMOR_TRY(rumor_cuda_checked(cu, (cu)->function(__VA_ARGS__), #function, err))

/* Finds lib`stem`, in the newest version that suits the driver and the GPU, also where pip and
 * conda put it. `package` is its folder in pip's version 12. */
rumor_status rumor_cuda_library(rumor_cuda_versions versions, const char *stem, const char *package,
                                const char *const *symbols, void *table, rumor_error *err);

typedef struct {
    void *bytes; /* Machine code or PTX. The caller frees it. */
    size_t size;
} rumor_cuda_image;

/* All kernels, from the cache or from NVRTC. */
rumor_status rumor_cuda_compile(rumor_cuda_versions versions, rumor_cuda_image *out,
                                rumor_error *err);

/* Puts a submission's commands on the kernels' stream. */
rumor_status rumor_cuda_run(rumor_cuda *cuda, const rumor_submission *submission, rumor_error *err);
void rumor_cuda_close_graphs(rumor_cuda *cuda);

rumor_status rumor_cuda_open_matmuls(rumor_cuda *cuda, rumor_error *err);
void rumor_cuda_close_matmuls(rumor_cuda *cuda);
bool rumor_cuda_accepts(rumor_gpu_link *link, const rumor_command *matmul);
rumor_status rumor_cuda_multiply(rumor_cuda *cuda, const rumor_command *matmul, rumor_error *err);
