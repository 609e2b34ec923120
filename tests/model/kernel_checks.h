/* tests/model/kernel_checks.h: each kernel against its formula, on shapes that end in every kind
 * of partial tile. Free of Criterion, so that it cross-compiles. A check that fails says where on
 * standard error. */
#pragma once

#include "model/compute/cpu/kernels.h"

bool check_matmuls(const rumor_kernels *kernels);
bool check_symmetric_matmuls(const rumor_kernels *kernels);
bool check_load_pixels(const rumor_kernels *kernels);
bool check_sum_rows(const rumor_kernels *kernels);
bool check_adamw(const rumor_kernels *kernels);
/* The other kernels give what the portable ones do. One table is held against PyTorch, in
 * test_pytorch.py, so this extends that to all. */
bool check_agreement(const rumor_kernels *kernels);

/* Values in [-1, 1), in a block of exactly that size so that ASan sees an overrun. Free it. */
float *random_floats(size_t count, uint64_t seed);
/* Whether c[i, j] is what the formula gives. */
bool matmul_holds_at(const rumor_matmul_block *matmul, size_t i, size_t j);
/* Whether the calling thread turns subnormal results into zero. */
bool flushes_to_zero(void);
