/* model/compute/gpu/cuda/api.h: the parts of CUDA's driver API, NVRTC and cuBLASLt that rumor
 * calls, so that it builds without a toolkit. They are the same in versions 12 and 13.
 * tests/model/gpu/check_headers.c compares every line with NVIDIA's headers. */
#pragma once

#include <stdint.h>

#include "model/compute/gpu/library.h"

#define RUMOR_CUDA_TYPES(X)                                                                        \
    X(CUresult, unsigned)                                                                          \
    X(CUdevice, int)                                                                               \
    X(CUdeviceptr, unsigned long long)                                                             \
    X(CUcontext, struct CUctx_st *)                                                                \
    X(CUmodule, struct CUmod_st *)                                                                 \
    X(CUfunction, struct CUfunc_st *)                                                              \
    X(CUstream, struct CUstream_st *)                                                              \
    X(CUevent, struct CUevent_st *)                                                                \
    X(CUgraph, struct CUgraph_st *)                                                                \
    X(CUgraphExec, struct CUgraphExec_st *)                                                        \
    X(nvrtcResult, unsigned)                                                                       \
    X(nvrtcProgram, struct _nvrtcProgram *)                                                        \
    X(cublasStatus_t, unsigned)                                                                    \
    X(cublasLtHandle_t, struct cublasLtContext *)

#define RUMOR_CUDA_CONSTANTS(X)                                                                    \
    X(CUDA_ERROR_OUT_OF_MEMORY, 2)                                                                 \
    X(CU_DEVICE_ATTRIBUTE_INTEGRATED, 18)                                                          \
    X(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, 75)                                            \
    X(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, 76)                                            \
    X(CU_STREAM_NON_BLOCKING, 1)                                                                   \
    X(CU_EVENT_DISABLE_TIMING, 2)                                                                  \
    X(CU_STREAM_CAPTURE_MODE_RELAXED, 2)                                                           \
    X(CUDA_R_32F, 0)                                                                               \
    X(CUDA_R_16BF, 14)                                                                             \
    X(CUBLAS_OP_N, 0)                                                                              \
    X(CUBLAS_OP_T, 1)                                                                              \
    X(CUBLAS_COMPUTE_32F, 68)                                                                      \
    X(CUBLAS_COMPUTE_32F_FAST_16F, 74)                                                             \
    X(CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT, 5)                                                       \
    X(CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET, 6)                                              \
    X(CUBLAS_COMPUTE_32F_FAST_TF32, 77)                                                            \
    X(CUBLASLT_MATMUL_DESC_TRANSA, 3)                                                              \
    X(CUBLASLT_MATMUL_DESC_TRANSB, 4)                                                              \
    X(CUBLASLT_MATMUL_DESC_EPILOGUE, 7)                                                            \
    X(CUBLASLT_MATMUL_DESC_BIAS_POINTER, 8)                                                        \
    X(CUBLASLT_MATMUL_DESC_EPILOGUE_AUX_POINTER, 11)                                               \
    X(CUBLASLT_MATMUL_DESC_EPILOGUE_AUX_LD, 12)                                                    \
    X(CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, 1)                                                 \
    X(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES, 5)                                               \
    X(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES, 6)                                               \
    X(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES, 7)                                               \
    X(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES, 8)                                               \
    X(CUBLASLT_EPILOGUE_DEFAULT, 1)                                                                \
    X(CUBLASLT_EPILOGUE_RELU, 2)                                                                   \
    X(CUBLASLT_EPILOGUE_BIAS, 4)                                                                   \
    X(CUBLASLT_EPILOGUE_RELU_BIAS, 6)                                                              \
    X(CUBLASLT_EPILOGUE_GELU, 32)                                                                  \
    X(CUBLASLT_EPILOGUE_GELU_BIAS, 36)                                                             \
    X(CUBLASLT_EPILOGUE_GELU_AUX, 160)                                                             \
    X(CUBLASLT_EPILOGUE_GELU_AUX_BIAS, 164)                                                        \
    X(CUBLASLT_EPILOGUE_DGELU, 192)

#define RUMOR_CUDA_FUNCTIONS(X)                                                                    \
    X(CUresult, cuInit, , unsigned)                                                                \
    X(CUresult, cuDriverGetVersion, , int *)                                                       \
    X(CUresult, cuGetErrorString, , CUresult, const char **)                                       \
    X(CUresult, cuDeviceGetCount, , int *)                                                         \
    X(CUresult, cuDeviceGet, , CUdevice *, int)                                                    \
    X(CUresult, cuDeviceGetName, , char *, int, CUdevice)                                          \
    X(CUresult, cuDeviceGetAttribute, , int *, unsigned, CUdevice)                                 \
    X(CUresult, cuDeviceTotalMem, _v2, size_t *, CUdevice)                                         \
    X(CUresult, cuDevicePrimaryCtxRetain, , CUcontext *, CUdevice)                                 \
    X(CUresult, cuDevicePrimaryCtxRelease, _v2, CUdevice)                                          \
    X(CUresult, cuCtxSetCurrent, , CUcontext)                                                      \
    X(CUresult, cuCtxSynchronize, , void)                                                          \
    X(CUresult, cuModuleLoadData, , CUmodule *, const void *)                                      \
    X(CUresult, cuModuleGetFunction, , CUfunction *, CUmodule, const char *)                       \
    X(CUresult, cuModuleUnload, , CUmodule)                                                        \
    X(CUresult, cuMemGetInfo, _v2, size_t *, size_t *)                                             \
    X(CUresult, cuMemAlloc, _v2, CUdeviceptr *, size_t)                                            \
    X(CUresult, cuMemFree, _v2, CUdeviceptr)                                                       \
    X(CUresult, cuMemHostAlloc, , void **, size_t, unsigned)                                       \
    X(CUresult, cuMemFreeHost, , void *)                                                           \
    X(CUresult, cuMemcpyHtoDAsync, _v2, CUdeviceptr, const void *, size_t, CUstream)               \
    X(CUresult, cuMemcpyDtoHAsync, _v2, void *, CUdeviceptr, size_t, CUstream)                     \
    X(CUresult, cuStreamCreate, , CUstream *, unsigned)                                            \
    X(CUresult, cuStreamDestroy, _v2, CUstream)                                                    \
    X(CUresult, cuStreamWaitEvent, , CUstream, CUevent, unsigned)                                  \
    X(CUresult, cuStreamBeginCapture, _v2, CUstream, unsigned)                                     \
    X(CUresult, cuStreamEndCapture, , CUstream, CUgraph *)                                         \
    X(CUresult, cuEventCreate, , CUevent *, unsigned)                                              \
    X(CUresult, cuEventDestroy, _v2, CUevent)                                                      \
    X(CUresult, cuEventRecord, , CUevent, CUstream)                                                \
    X(CUresult, cuEventSynchronize, , CUevent)                                                     \
    X(CUresult, cuLaunchKernel, , CUfunction, unsigned, unsigned, unsigned, unsigned, unsigned,    \
      unsigned, unsigned, CUstream, void **, void **)                                              \
    X(CUresult, cuGraphInstantiateWithFlags, , CUgraphExec *, CUgraph, unsigned long long)         \
    X(CUresult, cuGraphLaunch, , CUgraphExec, CUstream)                                            \
    X(CUresult, cuGraphDestroy, , CUgraph)                                                         \
    X(CUresult, cuGraphExecDestroy, , CUgraphExec)

#define RUMOR_NVRTC_FUNCTIONS(X)                                                                   \
    X(nvrtcResult, nvrtcVersion, , int *, int *)                                                   \
    X(const char *, nvrtcGetErrorString, , nvrtcResult)                                            \
    X(nvrtcResult, nvrtcCreateProgram, , nvrtcProgram *, const char *, const char *, int,          \
      const char *const *, const char *const *)                                                    \
    X(nvrtcResult, nvrtcCompileProgram, , nvrtcProgram, int, const char *const *)                  \
    X(nvrtcResult, nvrtcGetProgramLogSize, , nvrtcProgram, size_t *)                               \
    X(nvrtcResult, nvrtcGetProgramLog, , nvrtcProgram, char *)                                     \
    X(nvrtcResult, nvrtcGetCUBINSize, , nvrtcProgram, size_t *)                                    \
    X(nvrtcResult, nvrtcGetCUBIN, , nvrtcProgram, char *)                                          \
    X(nvrtcResult, nvrtcGetPTXSize, , nvrtcProgram, size_t *)                                      \
    X(nvrtcResult, nvrtcGetPTX, , nvrtcProgram, char *)                                            \
    X(nvrtcResult, nvrtcGetNumSupportedArchs, , int *)                                             \
    X(nvrtcResult, nvrtcGetSupportedArchs, , int *)                                                \
    X(nvrtcResult, nvrtcDestroyProgram, , nvrtcProgram *)

#define RUMOR_CUBLAS_FUNCTIONS(X)                                                                  \
    X(cublasStatus_t, cublasLtCreate, , cublasLtHandle_t *)                                        \
    X(cublasStatus_t, cublasLtDestroy, , cublasLtHandle_t)                                         \
    X(const char *, cublasLtGetStatusString, , cublasStatus_t)                                     \
    X(cublasStatus_t, cublasLtMatmulDescCreate, , cublasLtMatmulDesc_t *, unsigned, unsigned)      \
    X(cublasStatus_t, cublasLtMatmulDescSetAttribute, , cublasLtMatmulDesc_t, unsigned,            \
      const void *, size_t)                                                                        \
    X(cublasStatus_t, cublasLtMatmulDescDestroy, , cublasLtMatmulDesc_t)                           \
    X(cublasStatus_t, cublasLtMatrixLayoutCreate, , cublasLtMatrixLayout_t *, unsigned, uint64_t,  \
      uint64_t, int64_t)                                                                           \
    X(cublasStatus_t, cublasLtMatrixLayoutSetAttribute, , cublasLtMatrixLayout_t, unsigned,        \
      const void *, size_t)                                                                        \
    X(cublasStatus_t, cublasLtMatrixLayoutDestroy, , cublasLtMatrixLayout_t)                       \
    X(cublasStatus_t, cublasLtMatmulPreferenceCreate, , cublasLtMatmulPreference_t *)              \
    X(cublasStatus_t, cublasLtMatmulPreferenceSetAttribute, , cublasLtMatmulPreference_t,          \
      unsigned, const void *, size_t)                                                              \
    X(cublasStatus_t, cublasLtMatmulPreferenceDestroy, , cublasLtMatmulPreference_t)               \
    X(cublasStatus_t, cublasLtMatmulAlgoGetHeuristic, , cublasLtHandle_t, cublasLtMatmulDesc_t,    \
      cublasLtMatrixLayout_t, cublasLtMatrixLayout_t, cublasLtMatrixLayout_t,                      \
      cublasLtMatrixLayout_t, cublasLtMatmulPreference_t, int, cublasLtMatmulHeuristicResult_t *,  \
      int *)                                                                                       \
    X(cublasStatus_t, cublasLtMatmul, , cublasLtHandle_t, cublasLtMatmulDesc_t, const void *,      \
      const void *, cublasLtMatrixLayout_t, const void *, cublasLtMatrixLayout_t, const void *,    \
      const void *, cublasLtMatrixLayout_t, void *, cublasLtMatrixLayout_t,                        \
      const cublasLtMatmulAlgo_t *, void *, size_t, CUstream)

/* NVIDIA's structs for these have no tags, so they are compared by layout. */
typedef struct {
    uint64_t data[8];
} rumor_cublas_algorithm;

typedef struct {
    rumor_cublas_algorithm algo;
    size_t workspaceSize;
    unsigned state;
    float wavesCount;
    int reserved[4];
} rumor_cublas_heuristic;

#ifndef RUMOR_ONLY_LISTS

RUMOR_CUDA_TYPES(RUMOR_DECLARE_TYPE)
typedef struct rumor_cublas_operation *cublasLtMatmulDesc_t;
typedef struct rumor_cublas_layout *cublasLtMatrixLayout_t;
typedef struct rumor_cublas_preference *cublasLtMatmulPreference_t;
typedef rumor_cublas_algorithm cublasLtMatmulAlgo_t;
typedef rumor_cublas_heuristic cublasLtMatmulHeuristicResult_t;

enum { RUMOR_CUDA_CONSTANTS(RUMOR_DECLARE_CONSTANT) };

typedef struct {
    RUMOR_CUDA_FUNCTIONS(RUMOR_DECLARE_FUNCTION)
} rumor_cuda_api;

typedef struct {
    RUMOR_NVRTC_FUNCTIONS(RUMOR_DECLARE_FUNCTION)
} rumor_nvrtc_api;

typedef struct {
    RUMOR_CUBLAS_FUNCTIONS(RUMOR_DECLARE_FUNCTION)
} rumor_cublas_api;

#endif
