/* tests/model/gpu/standin/standin.h: a stand-in for NVIDIA's driver and cuBLASLt that really
 * computes, with the kernels' source compiled as host C. It aborts on any misuse that it can see. A
 * stream runs only as far as something waits for it, so a missing wait gives wrong results.
 *
 * The environment shapes it:
 *     STANDIN_GPUS      capability:MiB for each, such as 90:4096,75:512
 *     STANDIN_DRIVER    13000
 *     STANDIN_FAIL      function:N[:code] fails its Nth call, and with N+ all from then on
 *     STANDIN_WRONG     mma, wgmma, thread, shuffle, matmul, batch, epilogue or graph miscomputes;
 *                       hang hangs; trap aborts at the first wgmma
 *     STANDIN_CALLS     a file that gets the name of each call */
#pragma once

#include <stdbool.h>

#include "model/compute/gpu/cuda/api.h"

#define RUMOR_PROTOTYPE(result, name, suffix, ...) result name##suffix(__VA_ARGS__);
RUMOR_CUDA_FUNCTIONS(RUMOR_PROTOTYPE)
RUMOR_CUBLAS_FUNCTIONS(RUMOR_PROTOTYPE)

#define EXPECT(condition) ((condition) ? (void)0 : standin_misuse(__func__, #condition))
_Noreturn void standin_misuse(const char *function, const char *condition);

/* Begins every function of the API. */
#define ENTER()                                                                                    \
    do {                                                                                           \
        unsigned failure = standin_enter(__func__);                                                \
        if (failure)                                                                               \
            return failure;                                                                        \
    } while (0)
unsigned standin_enter(const char *function);

bool standin_is_wrong(const char *part);
int standin_capability(void);
bool standin_on_device(const void *address, size_t bytes);

/* Counts what is made, so that nothing can be left when the context goes. */
void *standin_new(size_t size);
void standin_free(void *object);

/* Copies `work`, to be run in its turn. */
void standin_queue(CUstream stream, void (*run)(const void *work), const void *work, size_t size);

enum { STANDIN_ARGUMENTS = 18 };
void standin_launch(void *kernel, unsigned groups, const uint64_t *arguments);
