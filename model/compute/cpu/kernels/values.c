/* Kernels that take a value at a time. */
#include "model/compute/cpu/kernels/vector.h"

/* Both activations are x sigmoid(x (linear + cubic x x)). */
void KERNEL(swiglu)(const void *operation, rumor_part part) {
    const rumor_swiglu *op = operation;
    const float *gate = rumor_floats(op->gate), *up = rumor_floats(op->up);
    float *restrict y = rumor_floats(op->y);
    float linear = op->gelu ? GELU_LINEAR : 1, cubic = op->gelu ? GELU_CUBIC : 0;
    for (size_t i = part.first; i < part.end; i++)
        y[i] = gate[i] * sigmoid(gate[i] * (linear + cubic * gate[i] * gate[i])) * up[i];
}

void KERNEL(swiglu_back)(const void *operation, rumor_part part) {
    const rumor_swiglu *op = operation;
    const float *gate = rumor_floats(op->gate), *up = rumor_floats(op->up);
    const float *d_y = rumor_floats(op->d_y);
    float *restrict d_gate = rumor_floats(op->d_gate), *restrict d_up = rumor_floats(op->d_up);
    float linear = op->gelu ? GELU_LINEAR : 1, cubic = op->gelu ? GELU_CUBIC : 0;
    for (size_t i = part.first; i < part.end; i++) {
        float x = gate[i], bend = cubic * x * x, s = sigmoid(x * (linear + bend));
        d_gate[i] = d_y[i] * up[i] * s * (1 + x * (1 - s) * (linear + 3 * bend));
        d_up[i] = d_y[i] * x * s;
    }
}

void KERNEL(dropout)(const void *operation, rumor_part part) {
    rumor_dropout op = *(const rumor_dropout *)operation;
    const float *x = rumor_floats(op.x), *addend = rumor_floats(op.addend);
    float *y = rumor_floats(op.y);
    for (size_t i = part.first; i < part.end; i++) {
        float scaled = op.scale * x[i];
        y[i] = (rumor_dropout_keeps(op.key, (uint32_t)i, op.threshold) ? scaled : 0) +
               (addend ? addend[i] : 0);
    }
}

void KERNEL(blend)(const void *operation, rumor_part part) {
    rumor_blend op = *(const rumor_blend *)operation;
    const float *x = rumor_floats(op.x), *y = rumor_floats(op.y);
    float *out = rumor_floats(op.out);
    for (size_t i = part.first; i < part.end; i++)
        out[i] = op.a * x[i] + op.b * y[i];
}

void KERNEL(sum_squares)(const void *operation, rumor_part part) {
    enum { PIECE = 4096 }; /* A longer sum of floats would lose its small terms. */
    const float *x = rumor_floats(((const rumor_rescale *)operation)->x);
    double sum = 0;
    for (size_t i = part.first; i < part.end; i += PIECE)
        sum += dot(rumor_min(PIECE, part.end - i), x + i, x + i);
    *part.sums += (float)sum;
}

void KERNEL(adamw)(const void *operation, rumor_part part) {
    rumor_adamw op = *(const rumor_adamw *)operation;
    const float *g = rumor_floats(op.g);
    float *restrict w = rumor_floats(op.w), *restrict m = rumor_floats(op.m),
                    *restrict v = rumor_floats(op.v);
    for (size_t i = part.first; i < part.end; i++) {
        float gradient = g[i];
        m[i] = op.beta1 * m[i] + (1 - op.beta1) * gradient;
        v[i] = op.beta2 * v[i] + (1 - op.beta2) * gradient * gradient;
        w[i] = op.keep * w[i] - op.step * m[i] / (sqrtf(v[i]) + op.epsilon);
    }
}
