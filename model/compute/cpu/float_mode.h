/* model/compute/cpu/float_mode.h: the calling thread's handling of subnormal numbers. Adam's
 * moments decay into that range wherever a gradient stays zero, and many CPUs are very slow there.
 */
#pragma once

#include <stdint.h>

#if defined(__x86_64__)

enum { RUMOR_FLUSH_TO_ZERO = 0x8040 }; /* MXCSR's FTZ and DAZ bits: results and operands. */

static inline uint64_t rumor_float_mode(void) {
    return __builtin_ia32_stmxcsr();
}

static inline void rumor_set_float_mode(uint64_t mode) {
    __builtin_ia32_ldmxcsr((unsigned)mode);
}

#elif defined(__aarch64__)

enum { RUMOR_FLUSH_TO_ZERO = 1 << 24 }; /* FPCR's FZ bit. */

static inline uint64_t rumor_float_mode(void) {
    uint64_t mode;
    __asm__ volatile("mrs %0, fpcr" : "=r"(mode));
    return mode;
}

static inline void rumor_set_float_mode(uint64_t mode) {
    __asm__ volatile("msr fpcr, %0" : : "r"(mode));
}

#else

enum { RUMOR_FLUSH_TO_ZERO = 0 };

static inline uint64_t rumor_float_mode(void) {
    return 0;
}

static inline void rumor_set_float_mode(uint64_t mode) {
    (void)mode;
}

#endif
