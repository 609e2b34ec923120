/* model/compute/cpu/blis_matmul.h: matrix products by BLIS, on the calling thread only. Any
 * thread. */
#pragma once

#include "model/compute/cpu/kernels.h"

/* Starts BLIS and returns the name of the kernels that it picked, such as "zen3". */
const char *rumor_blis_start(void);
/* c = a b + addend. The bias, activation and gate are left to the caller. */
void rumor_blis_matmul(const rumor_matmul_block *matmul);
