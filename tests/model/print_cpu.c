/* Prints the kernels that are picked, for tests that run this on emulated CPUs. */
#include <stdio.h>

#include "model/compute/cpu/blis_matmul.h"

int main(void) {
    printf("%s, BLIS %s\n", rumor_kernels_supported(0)->name, rumor_blis_start());
    return 0;
}
