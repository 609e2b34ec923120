/* model/families/architectures.h: the models, each as the layers that it adds to a plan. Any
 * thread. */
#pragma once

#include "model/families/spec.h"
#include "model/layers/graph.h"

/* From `x`, which holds tokens for a language model, to `outputs` scores for each row. */
rumor_flow rumor_add_model(rumor_plan *plan, const rumor_spec *spec, rumor_flow x, size_t outputs);
