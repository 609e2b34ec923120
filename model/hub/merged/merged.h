/* model/hub/merged/merged.h: a language model's tensors with its adapters added in, a row at a
 * time. One thread uses them at a time. */
#pragma once

#include "model/families/network.h"
#include "model/learner/safetensors.h"

/* Set the first four; the rest starts at zero. */
typedef struct {
    rumor_tensor_finder *find;
    void *context;
    const rumor_safetensors *adapters; /* Or NULL. */
    rumor_precision precision;         /* Of what is written: fp32 or bf16. */

    rumor_network network; /* It has no memory, and only lists the tensors. */
} rumor_merged;

/* Close it even after a failure. */
rumor_status rumor_merged_open(rumor_merged *merged, const rumor_spec *spec, size_t vocabulary,
                               rumor_error *err);
void rumor_merged_close(rumor_merged *merged);

/* How a tensor is to differ from transformers'. */
typedef struct {
    rumor_precision precision;
    bool transposed;
    size_t interleaved; /* 0, or the rows in a head, whose two halves are then dealt in turn. */
    float added;        /* To every value. */
} rumor_tensor_form;

rumor_status rumor_merged_write(rumor_merged *merged, const rumor_parameter *tensor,
                                rumor_tensor_form form, FILE *file, rumor_error *err);
/* All of them, as a model.safetensors. */
rumor_status rumor_merged_write_safetensors(rumor_merged *merged, FILE *file, rumor_error *err);
