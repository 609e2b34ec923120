/* model/families/architectures.h: the models, each as the layers that it adds to a graph. Any
 * thread. */
#pragma once

#include "model/families/spec.h"
#include "model/layers/graph.h"

/* From `x`, which holds tokens for a language model, to `outputs` scores for each row. */
rumor_activations rumor_add_model(rumor_graph *graph, const rumor_spec *spec, rumor_activations x,
                                  size_t outputs);
