#include "model/dense.h"

void rumor_dense_forward(const rumor_dense *layer, rumor_device *device, size_t rows) {
    rumor_matmul y = {
        .m = rows,
        .n = layer->outputs,
        .k = layer->inputs,
        .a = layer->x,
        .b = layer->weight,
        .c = layer->y,
        .bias = layer->bias,
        .relu = layer->relu,
    };
    device->ops->matmul(device, &y);
}

void rumor_dense_backward(const rumor_dense *layer, rumor_device *device, size_t rows) {
    device->ops->sum_rows(device, rows, layer->outputs, layer->d_y, layer->d_bias);

    rumor_matmul d_weight = {
        .m = layer->inputs,
        .n = layer->outputs,
        .k = rows,
        .a = layer->x,
        .a_transposed = true,
        .b = layer->d_y,
        .c = layer->d_weight,
    };
    device->ops->matmul(device, &d_weight);

    rumor_matmul d_x = {
        .m = rows,
        .n = layer->inputs,
        .k = layer->outputs,
        .a = layer->d_y,
        .b = layer->weight,
        .b_transposed = true,
        .c = layer->d_x,
        .gate = layer->x, /* A ReLU passes gradient where its output is positive. */
    };
    if (layer->d_x.memory)
        device->ops->matmul(device, &d_x);
}
