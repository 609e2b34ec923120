/* model/backend.h: what a kind of device must provide. Layers and optimizers are written once,
 * above this table. One thread uses a device, the one that opened it. Operations take effect in
 * order, allocate nothing, and may be queued until the next `map`. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "base/error.h"

typedef struct rumor_backend rumor_backend;

/* The first member of each back end's own state. */
typedef struct {
    const rumor_backend *ops;
    char details[96]; /* For people. */
} rumor_device;

typedef struct {
    unsigned threads;    /* 0: as many as help. */
    uint64_t step_flops; /* Roughly the arithmetic in one step, to judge how many do. */
} rumor_device_config;

/* A place in a device's memory, which holds 32-bit values. It is not a pointer, because not every
 * device has addresses. A zeroed buffer means "none". */
typedef struct {
    void *memory;
    size_t offset;
} rumor_buffer;

static inline rumor_buffer rumor_buffer_at(rumor_buffer buffer, size_t offset) {
    return (rumor_buffer){buffer.memory, buffer.offset + offset};
}

/* c[m, n] = a[m, k] b[k, n], all row-major and dense. Then, while c is still in cache, the three
 * optional steps in their order here. */
typedef struct {
    size_t m, n, k;
    rumor_buffer a, b, c;
    bool a_transposed; /* a is stored as [k, m]. */
    bool b_transposed; /* b is stored as [n, k]. */
    rumor_buffer bias; /* [n], added to each row. */
    bool relu;         /* Negative values become 0; NaN stays. */
    rumor_buffer gate; /* [m, n]: c becomes 0 where this is not positive. */
} rumor_matmul;

typedef struct {
    size_t rows, classes;
    rumor_buffer logits;   /* [rows, classes] */
    rumor_buffer targets;  /* [rows], from `load_classes`. */
    rumor_buffer losses;   /* Out, [rows]. */
    rumor_buffer hits;     /* Out, [rows]: 1 if the first largest logit is the target's, else 0. */
    rumor_buffer gradient; /* Out, optional, [rows, classes]: of the mean loss by the logits. */
} rumor_cross_entropy;

typedef struct {
    size_t rows;
    rumor_buffer outputs, targets; /* [rows] */
    rumor_buffer losses;           /* Out, [rows]: (output - target)^2. */
    rumor_buffer gradient;         /* Out, optional, [rows]: of the mean loss by the outputs. */
} rumor_squared_error;

/* One step of AdamW, with the learning rate and bias corrections folded in:
 *     m = beta1 m + (1 - beta1) g
 *     v = beta2 v + (1 - beta2) g g
 *     w = keep w - step m / (sqrt(v) + epsilon) */
typedef struct {
    float beta1, beta2, keep, step, epsilon;
} rumor_adamw;

/* One step of SGD: m = momentum m + g, and then w = w - lr m. */
typedef struct {
    float momentum, lr;
} rumor_sgd;

struct rumor_backend {
    const char *name;

    /* The caller owns `*out`; it is NULL after a failure. */
    rumor_status (*open)(const rumor_device_config *config, rumor_device **out, rumor_error *err);
    void (*close)(rumor_device *device);

    /* The values start at zero. */
    rumor_status (*alloc)(rumor_device *device, size_t count, rumor_buffer *out, rumor_error *err);
    void (*release)(rumor_device *device, rumor_buffer buffer); /* Accepts a zeroed buffer. */
    /* Waits for queued work. The host may read and write the values until the next operation. */
    float *(*map)(rumor_device *device, rumor_buffer buffer, size_t count);

    /* out[rows, features] = pixels / 255, from one host pointer for each row. */
    void (*load_pixels)(rumor_device *device, size_t rows, size_t features,
                        const uint8_t *const *pixels, rumor_buffer out);
    void (*load_values)(rumor_device *device, size_t count, const float *values, rumor_buffer out);
    void (*load_classes)(rumor_device *device, size_t rows, const uint32_t *classes,
                         rumor_buffer out);

    void (*matmul)(rumor_device *device, const rumor_matmul *op);
    /* out[columns] = the sum of the rows of x[rows, columns]. */
    void (*sum_rows)(rumor_device *device, size_t rows, size_t columns, rumor_buffer x,
                     rumor_buffer out);
    void (*cross_entropy)(rumor_device *device, const rumor_cross_entropy *op);
    void (*squared_error)(rumor_device *device, const rumor_squared_error *op);

    void (*adamw)(rumor_device *device, const rumor_adamw *rule, size_t count, rumor_buffer w,
                  rumor_buffer g, rumor_buffer m, rumor_buffer v);
    void (*sgd)(rumor_device *device, const rumor_sgd *rule, size_t count, rumor_buffer w,
                rumor_buffer g, rumor_buffer m);
};

extern const rumor_backend rumor_backend_cpu;
