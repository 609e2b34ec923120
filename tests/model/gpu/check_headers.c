/* Compiles only if rumor's own declarations agree with the makers' headers. test_headers.py builds
 * it with CHECK_CUDA or CHECK_OPENCL. */
#include <stddef.h>

#define RUMOR_ONLY_LISTS
#include "model/compute/gpu/cuda/api.h"
#include "model/compute/gpu/opencl/api.h"

#define SAME(a, b) __builtin_types_compatible_p(a, b)
#define QUOTED(name) #name

#define TYPE(name, type) _Static_assert(SAME(name, type), #name);
#define CONSTANT(name, value) _Static_assert((name) == (value), #name);
/* The header may rename a function, and then our symbol must be the new name. */
#define FUNCTION(result, name, suffix, ...)                                                        \
    _Static_assert(SAME(__typeof__(name), result(__VA_ARGS__)), #name);                            \
    _Static_assert(__builtin_strcmp(QUOTED(name), #name #suffix) == 0, #name);
#define LAYOUT(theirs, ours)                                                                       \
    _Static_assert(sizeof(theirs) == sizeof(ours) && _Alignof(theirs) == _Alignof(ours), #theirs)
#define FIELD(theirs, ours, name)                                                                  \
    _Static_assert(offsetof(theirs, name) == offsetof(ours, name) &&                               \
                       sizeof(((theirs *)0)->name) == sizeof(((ours *)0)->name),                   \
                   #name)

#ifdef CHECK_CUDA
#include <cublasLt.h>
#include <cuda.h>
#include <nvrtc.h>

RUMOR_CUDA_TYPES(TYPE)
RUMOR_CUDA_CONSTANTS(CONSTANT)
RUMOR_CUDA_FUNCTIONS(FUNCTION)
RUMOR_NVRTC_FUNCTIONS(FUNCTION)
RUMOR_CUBLAS_FUNCTIONS(FUNCTION)
LAYOUT(cublasLtMatmulDesc_t, void *);
LAYOUT(cublasLtMatrixLayout_t, void *);
LAYOUT(cublasLtMatmulPreference_t, void *);
LAYOUT(cublasLtMatmulAlgo_t, rumor_cublas_algorithm);
LAYOUT(cublasLtMatmulHeuristicResult_t, rumor_cublas_heuristic);
FIELD(cublasLtMatmulHeuristicResult_t, rumor_cublas_heuristic, algo);
FIELD(cublasLtMatmulHeuristicResult_t, rumor_cublas_heuristic, workspaceSize);
FIELD(cublasLtMatmulHeuristicResult_t, rumor_cublas_heuristic, state);
FIELD(cublasLtMatmulHeuristicResult_t, rumor_cublas_heuristic, wavesCount);
#endif

#ifdef CHECK_OPENCL
#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>
#include <clblast_c.h>

RUMOR_OPENCL_TYPES(TYPE)
RUMOR_OPENCL_CONSTANTS(CONSTANT)
RUMOR_OPENCL_FUNCTIONS(FUNCTION)
RUMOR_CLBLAST_FUNCTIONS(FUNCTION)
#endif
