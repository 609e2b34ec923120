/* model/learner/tensor.h: a named tensor as a file holds it. Any thread. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <string.h>

#include "base/error.h"

enum { RUMOR_MAX_RANK = 8 };

typedef enum {
    RUMOR_DTYPE_F32,
    RUMOR_DTYPE_U8,
    RUMOR_DTYPE_F16,
    RUMOR_DTYPE_BF16,
    RUMOR_DTYPE_OTHER
} rumor_dtype;

typedef struct {
    const char *name;
    rumor_dtype dtype;
    bool is_mapped; /* From a file, and read-only: so its pages may be given back at any time. */
    size_t rank;
    size_t shape[RUMOR_MAX_RANK];
    const void *data; /* Row-major; from a file it may be unaligned. */
    size_t bytes;
} rumor_tensor;

static inline bool rumor_tensor_is_float(const rumor_tensor *tensor) {
    return tensor->dtype == RUMOR_DTYPE_F32 || tensor->dtype == RUMOR_DTYPE_F16 ||
           tensor->dtype == RUMOR_DTYPE_BF16;
}

/* For a tensor of floats. */
static inline float rumor_tensor_value(const rumor_tensor *tensor, size_t index) {
    uint32_t bits;
    if (tensor->dtype == RUMOR_DTYPE_F32) {
        memcpy(&bits, (const char *)tensor->data + index * sizeof bits, sizeof bits);
    } else {
        uint16_t half;
        memcpy(&half, (const char *)tensor->data + index * sizeof half, sizeof half);
        bits = (uint32_t)half << 16;
    }
    if (tensor->dtype == RUMOR_DTYPE_F16) {
        uint32_t exponent = bits >> 26 & 31, fraction = bits >> 16 & 1023;
        if (exponent == 0)
            return (float)fraction * (bits >> 31 ? -0x1p-24F : 0x1p-24F);
        bits = (bits & 1U << 31) | (exponent == 31 ? 255 : exponent + 112) << 23 | fraction << 13;
    }
    float value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

/* Reads `count` values from `first` on, and gives back the pages of a mapped tensor that they
 * filled. False if one is not finite. */
bool rumor_tensor_read(const rumor_tensor *tensor, size_t first, size_t count, float *out);
/* Fails unless there is a tensor, of floats and of that shape. */
rumor_status rumor_tensor_expect(const rumor_tensor *tensor, const char *name, const size_t *shape,
                                 size_t rank, rumor_error *err);

/* Gives the tensor of that name, valid until the next call, or NULL. */
typedef const rumor_tensor *rumor_tensor_finder(void *context, const char *name);
