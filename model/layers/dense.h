/* model/layers/dense.h: a dense layer's way back in two halves, for a caller that changes the
 * result's gradient between them. */
#pragma once

#include "model/layers/graph.h"

typedef struct {
    rumor_activations x, y;
    bool has_bias;
} rumor_dense_sides;

/* True, with its sides, for a dense layer whose own matrix is trained. The rest need such a one. */
bool rumor_dense_is_trained(const rumor_layer *layer, rumor_dense_sides *out);
void rumor_dense_back_to_input(const rumor_layer *layer, rumor_device *device,
                               const rumor_pass *pass);
void rumor_dense_back_to_weights(const rumor_layer *layer, rumor_device *device,
                                 const rumor_pass *pass);
