/* model/families/architectures.h: the models, each as the layers that it adds to a graph. Any
 * thread. */
#pragma once

#include <stdio.h>

#include "model/families/spec.h"
#include "model/layers/layers.h"

/* From `x`, which holds tokens for a language model, to `outputs` scores for each row. */
typedef rumor_activations rumor_architecture(rumor_graph *graph, const rumor_spec *spec,
                                             rumor_activations x, size_t outputs);

rumor_architecture rumor_add_classifier, rumor_add_pretrained_resnet, rumor_add_gpt;
rumor_architecture rumor_add_llama; /* And its relatives. */

/* ---- What they share ---- */

#define RUMOR_SET_PREFIX(graph, ...) snprintf((graph)->prefix, sizeof(graph)->prefix, __VA_ARGS__)

/* Ends a transformer's branch: stream + dropout(dense(h)). */
rumor_activations rumor_add_to_stream(rumor_graph *graph, const char *name, rumor_activations h,
                                      rumor_activations stream, rumor_dense_options options,
                                      size_t layers);
/* `words` are the embedding's. */
rumor_activations rumor_add_language_head(rumor_graph *graph, const rumor_transformer *t,
                                          rumor_activations x, rumor_weight words,
                                          size_t vocabulary);
