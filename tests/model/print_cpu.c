/* Prints the kernels that are picked, for tests that run this on emulated CPUs. */
#include <stdio.h>

#include "model/compute/cpu/blis_matmul.h"
#include "model/compute/cpu/fast_matmul.h"

int main(void) {
    const rumor_fast_matmul *fast = rumor_fast_matmul_supported();
    printf("%s, BLIS %s, %s\n", rumor_kernels_supported(0)->name, rumor_blis_start(),
           fast ? fast->name : "none");
    return 0;
}
