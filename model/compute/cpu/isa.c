/* Picks among the compilations of kernels/. This file itself is compiled for the oldest CPU. */
#include "base/util.h"
#include "model/compute/cpu/fast_matmul.h"

#if defined(__x86_64__)
#include <sys/syscall.h>
#include <unistd.h>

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

#if defined(__x86_64__)
extern const rumor_fast_matmul rumor_fast_strassen, rumor_fast_bf16, rumor_fast_amx;

/* Linux lends the tiles' registers only to a process that asks. */
static bool may_use_tiles(void) {
    enum { ARCH_REQ_XCOMP_PERM = 0x1023, XFEATURE_XTILEDATA = 18 };
    return syscall(SYS_arch_prctl, ARCH_REQ_XCOMP_PERM, XFEATURE_XTILEDATA) == 0;
}

/* Intel's vectors multiply bf16 no faster than fp32. Strassen's sums have been shown to pay only
 * beside AVX2's products, which are half as fast as AVX-512's. */
const rumor_fast_matmul *rumor_fast_matmul_supported(void) {
    rumor_x86 cpu = rumor_x86_identify();
    if (cpu.amx_bf16 && may_use_tiles())
        return &rumor_fast_amx;
    if (cpu.avx512_bf16 && !cpu.intel)
        return &rumor_fast_bf16;
    return cpu.avx2 && !cpu.avx512 ? &rumor_fast_strassen : NULL;
}
#else
const rumor_fast_matmul *rumor_fast_matmul_supported(void) {
    return NULL;
}
#endif
