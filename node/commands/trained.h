/* node/commands/trained.h: a finished model, for the commands that use one. It is
 * one that rumor saved, or a plain Hugging Face folder. All zeros is empty: close it even after a
 * failure.
 */
#pragma once

#include "node/settings/settings.h"
#include "node/store/saved.h"

typedef struct {
    rumor_path path;
    rumor_saved
        model; /* A plain folder's has no tensors, and a job with only a model and schema. */
    rumor_pretrained pretrained;
    rumor_data *data; /* Bound to the model's job. All its samples are for evaluation. */
    rumor_learner *learner;
} rumor_trained;

/* True if `path` is meant as a model and not as data, sound or not. */
bool rumor_trained_is_at(const char *path);
/* Reads the job at `path`: a directory, or a model's file. A language model's samples get the
 * length `context`, unless that is 0. */
rumor_status rumor_trained_find(rumor_trained *trained, const char *path, uint64_t context,
                                rumor_error *err);
/* Checks the files of the pretrained model that the job began with, and reads its tokenizer. */
rumor_status rumor_trained_open_base(rumor_trained *trained, rumor_error *err);
/* A rumor_tensor_finder over `trained`, for the tensors that rumor saved. */
rumor_tensor_finder rumor_trained_tensor;
/* Makes the learner, with its weights. */
rumor_status rumor_trained_load(rumor_trained *trained, const rumor_learner_config *config,
                                rumor_error *err);
/* All those steps, and the data, for `eval` or `predict`. */
rumor_status rumor_trained_open(const rumor_flags *flags, rumor_trained *out, rumor_error *err);
void rumor_trained_close(rumor_trained *trained);
