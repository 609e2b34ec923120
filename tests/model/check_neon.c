/* Cross-compiled for 64-bit Arm and run under QEMU: the NEON kernels match their formulas. */
#include <stdlib.h>

#include "model/compute/cpu/float_mode.h"
#include "tests/model/kernel_checks.h"

extern const rumor_kernels rumor_kernels_neon;

int main(void) {
    const rumor_kernels *neon = &rumor_kernels_neon;
    rumor_set_float_mode(rumor_float_mode() | RUMOR_FLUSH_TO_ZERO);
    bool ok = flushes_to_zero() && check_matmuls(neon) && check_symmetric_matmuls(neon) &&
              check_load_pixels(neon) && check_sum_rows(neon) && check_adamw(neon) &&
              check_agreement(neon);
    return ok ? EXIT_SUCCESS : EXIT_FAILURE;
}
