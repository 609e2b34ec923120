/* model/learner/safetensors.h: the safetensors file format, to and from memory. Any thread. */
#pragma once

#include <jansson.h>
#include <stdio.h>

#include "model/learner/tensor.h"

typedef struct rumor_safetensors rumor_safetensors;

/* `metadata` is an object of strings. Errors name the cause; the caller adds the path. */
rumor_status rumor_safetensors_write(FILE *file, const rumor_tensor *tensors, size_t count,
                                     const json_t *metadata, rumor_error *err);

/* All but the tensors' bytes, which are not read. */
rumor_status rumor_safetensors_write_header(FILE *file, const rumor_tensor *tensors, size_t count,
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
