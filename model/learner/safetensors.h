/* model/learner/safetensors.h: the safetensors file format, to and from memory. Any thread. */
#pragma once

#include <jansson.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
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

typedef struct rumor_safetensors rumor_safetensors;

/* `metadata` is an object of strings. Errors name the cause; the caller adds the path. */
rumor_status rumor_safetensors_write(FILE *file, const rumor_tensor *tensors, size_t count,
                                     const json_t *metadata, rumor_error *err);

/* Checks all of an untrusted file. `bytes` must outlive `*out`, which the caller owns. */
rumor_status rumor_safetensors_parse(const void *bytes, size_t size, rumor_safetensors **out,
                                     rumor_error *err);
void rumor_safetensors_free(rumor_safetensors *file); /* Accepts NULL. */

/* These results are borrowed from `file`. Tensors come in the order of their data. */
const rumor_tensor *rumor_safetensors_tensors(const rumor_safetensors *file, size_t *count);
const rumor_tensor *rumor_safetensors_find(const rumor_safetensors *file, const char *name);
const char *rumor_safetensors_metadata(const rumor_safetensors *file, const char *key);

/* A copy of a learner's state under PyTorch's names and layouts. It borrows nothing, so another
 * thread can write it out. It is one block: release it with `free`. */
typedef struct {
    size_t count;
    rumor_tensor tensors[]; /* The weights come first, in PyTorch's order. */
} rumor_snapshot;

/* Gives the tensor of that name, valid until the next call, or NULL. */
typedef const rumor_tensor *rumor_tensor_finder(void *context, const char *name);
