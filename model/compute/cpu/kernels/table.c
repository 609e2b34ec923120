#include "model/compute/cpu/kernels/vector.h"

#define QUOTE_(word) #word
#define QUOTE(word) QUOTE_(word)
#define ENTRY(name) .name = KERNEL(name),

const float KERNEL(largest_exponent) = 88;

const rumor_kernels KERNEL(kernels) = {.name = QUOTE(ISA), EACH_KERNEL(ENTRY)};
