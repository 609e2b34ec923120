/* model/compute/cpu/kernels/frozen.h: what the readers of narrow weights share. */
#pragma once

#include "model/compute/cpu/kernels/vector.h"

enum {
    BLOCK = RUMOR_BLOCK_VALUES,
    BYTES_AHEAD = 1024, /* The hardware stops fetching ahead at the end of each page. */
};

INLINE const char *address_of(rumor_buffer weights) {
    return (const char *)weights.memory + rumor_precision_bytes(weights.precision, weights.offset);
}

/* As add_dots, for int8 and int4. Only with AVX2 or later. */
void KERNEL(add_integer_dots)(rumor_buffer weights, size_t n, size_t k, const float *x, float *out);
