/* Picks among the compilations of kernels/. This file itself is compiled for the oldest CPU. */
#include "base/util.h"
#include "model/compute/cpu/kernels.h"

#if defined(__x86_64__)
#include "model/compute/cpu/x86.h"
#endif

extern const rumor_kernels rumor_kernels_avx512, rumor_kernels_avx2, rumor_kernels_neon,
    rumor_kernels_portable;

const rumor_kernels *rumor_kernels_supported(size_t rank) {
    const struct {
        const rumor_kernels *kernels;
        bool supported;
    } tables[] = {
#if defined(__x86_64__)
        {&rumor_kernels_avx512, rumor_x86_identify().avx512},
        {&rumor_kernels_avx2, rumor_x86_identify().avx2},
#elif defined(__aarch64__)
        {&rumor_kernels_neon, true},
#endif
        {&rumor_kernels_portable, true},
    };
    for (size_t i = 0; i < RUMOR_COUNT(tables); i++)
        if (tables[i].supported && rank-- == 0)
            return tables[i].kernels;
    return NULL;
}
