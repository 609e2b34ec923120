/* model/dense.h: the fully connected layer, y = x W + b, with an optional ReLU.
 *
 * W is [inputs, outputs], the transpose of PyTorch's. That way the forward product and the
 * gradient of W both run along the rows of their right operand, which is the fastest case for BLIS
 * and for our own kernel. */
#pragma once

#include "model/backend.h"

typedef struct {
    size_t inputs, outputs;
    bool relu;
    rumor_buffer weight, bias; /* [inputs, outputs] and [outputs] */
    rumor_buffer x, y;         /* [rows, inputs] and [rows, outputs] */

    /* Gradients of the loss, for training only. `d_y` is by y before its ReLU. `d_x` is none in a
     * first layer; in others x comes from a ReLU, and `d_x` is by x before that one. */
    rumor_buffer d_weight, d_bias, d_x, d_y;
} rumor_dense;

void rumor_dense_forward(const rumor_dense *layer, rumor_device *device, size_t rows);
/* From `d_y` to the other three gradients. */
void rumor_dense_backward(const rumor_dense *layer, rumor_device *device, size_t rows);
