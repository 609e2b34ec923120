/* model/hub/weights.h: the tensors of a Hugging Face model, mapped from its files. One thread uses
 * them at a time. */
#pragma once

#include "model/hub/folder.h"
#include "model/learner/learner.h"

typedef struct rumor_hub_weights rumor_hub_weights;

/* Maps each safetensors file in `files`, and reads only its header. The caller owns `*out`; it is
 * NULL after a failure. */
rumor_status rumor_hub_weights_open(const char *dir, const rumor_hub_files *files,
                                    rumor_hub_weights **out, rumor_error *err);
void rumor_hub_weights_close(rumor_hub_weights *weights); /* Accepts NULL. */

/* Borrowed: a tensor under the name that its file gives it, or NULL past the last. Each call gives
 * back the memory that reading the one before took. */
const rumor_tensor *rumor_hub_weights_at(rumor_hub_weights *weights, size_t index);
/* Borrowed: an entry of the first file's metadata, or NULL. */
const char *rumor_hub_weights_metadata(const rumor_hub_weights *weights, const char *key);

bool rumor_hub_weights_are_bf16(const rumor_hub_weights *weights); /* All their matrices. */

/* Under the name that transformers gives it, however the files spell it. The context is `weights`.
 */
rumor_tensor_finder rumor_hub_weights_find;
/* Fills all but the adapters of a learner made for that model, which may go on reading the files:
 * so close `weights` after it. */
rumor_status rumor_hub_weights_load(rumor_hub_weights *weights, rumor_learner *learner,
                                    rumor_error *err);
