/* Prints the kernels that are picked, for tests that run this on emulated CPUs. */
#include <stdio.h>

#include "model/compute/cpu/blis_matmul.h"
#include "model/compute/cpu/shortcut.h"

int main(void) {
    const rumor_shortcut *shortcut = rumor_shortcut_supported();
    printf("%s, BLIS %s, %s\n", rumor_kernels_supported(0)->name, rumor_blis_start(),
           shortcut ? shortcut->name : "no shortcut");
    return 0;
}
