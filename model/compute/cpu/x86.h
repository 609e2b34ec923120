/* model/compute/cpu/x86.h: what an x86-64 CPU can run. It asks the CPU itself, because GCC 12's
 * __builtin_cpu_supports denies every feature to vendors that it does not know, such as Hygon. */
#pragma once

#include <cpuid.h>
#include <stdbool.h>

typedef struct {
    bool intel, amd;
    unsigned family;
    bool avx2, avx512;          /* With FMA, and with registers that the operating system saves. */
    bool avx512_bf16, amx_bf16; /* Each with AVX-512 BW. */
} rumor_x86;

static inline rumor_x86 rumor_x86_identify(void) {
    enum { SAVES_YMM = 0x06, SAVES_ZMM = 0xe6, SAVES_TILES = 0x60000 };
    enum { AVX512_BF16 = 1 << 5, AMX_BF16_AND_TILES = 1 << 22 | 1 << 24 };
    unsigned eax, ebx, ecx, edx, saved = 0;
    __cpuid(0, eax, ebx, ecx, edx);
    rumor_x86 cpu = {.intel = ebx == signature_INTEL_ebx, .amd = ebx == signature_AMD_ebx};

    __cpuid(1, eax, ebx, ecx, edx);
    cpu.family = (eax >> 8 & 0xf) + (eax >> 20 & 0xff);
    if (ecx & bit_OSXSAVE)
        __asm__ volatile("xgetbv" : "=a"(saved), "=d"(edx) : "c"(0));
    if (ecx & bit_FMA && __get_cpuid_count(7, 0, &eax, &ebx, &ecx, &edx)) {
        cpu.avx2 = ebx & bit_AVX2 && (saved & SAVES_YMM) == SAVES_YMM;
        cpu.avx512 = ebx & bit_AVX512F && (saved & SAVES_ZMM) == SAVES_ZMM;
        bool has_words = cpu.avx512 && ebx & bit_AVX512BW;
        cpu.amx_bf16 = has_words && (edx & AMX_BF16_AND_TILES) == AMX_BF16_AND_TILES &&
                       (saved & SAVES_TILES) == SAVES_TILES;
        cpu.avx512_bf16 = has_words && eax >= 1 &&
                          __get_cpuid_count(7, 1, &eax, &ebx, &ecx, &edx) && eax & AVX512_BF16;
    }
    return cpu;
}
