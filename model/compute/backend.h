/* model/compute/backend.h: what a kind of device must provide. Layers and optimizers are written
 * once, above this table. One thread uses a device, the one that opened it. Operations take effect
 * in order, and may be queued until the next `map`. They allocate nothing, except that a GPU's
 * scratch memory grows during the first step. */
#pragma once

#include "base/error.h"
#include "model/compute/operations.h"

typedef struct rumor_backend rumor_backend;

/* The first member of each back end's own state. */
typedef struct {
    const rumor_backend *ops;
    char details[160];       /* For people. */
    uint64_t free_bytes;     /* When it was opened. */
    bool narrows;            /* `alloc_narrow` gives bf16. */
    bool full_precision;     /* Matmuls never round their operands, as TF32 does. */
    bool multiplies_in_fp16; /* Where a matmul allows it. */
    bool prefers_batches;    /* Of matmuls, to as many single ones. */
} rumor_device;

typedef struct {
    unsigned threads;    /* 0: as many as help. */
    uint64_t step_flops; /* Roughly the arithmetic in one step, to judge how many do. */
    bool approximates;   /* Some matmuls will be marked `approximate`. */
} rumor_device_config;

struct rumor_backend {
    const char *name;

    /* The caller owns `*out`; it is NULL after a failure. GPUs open through
     * model/compute/gpu/devices.h. */
    rumor_status (*open)(const rumor_device_config *config, rumor_device **out, rumor_error *err);
    void (*close)(rumor_device *device);
    /* Optional. Waits for queued work, and reports the first failure since the device opened. */
    rumor_status (*check)(rumor_device *device, rumor_error *err);

    /* The values start at zero. A device with `check` may report a want of memory only there. */
    rumor_status (*alloc)(rumor_device *device, size_t count, rumor_buffer *out, rumor_error *err);
    /* For weights that no operation changes. They start at zero. */
    rumor_status (*alloc_frozen)(rumor_device *device, rumor_precision precision, size_t count,
                                 rumor_buffer *out, rumor_error *err);
    void (*release)(rumor_device *device, rumor_buffer buffer); /* Accepts a zeroed buffer. */
    /* Waits for queued work. The host may read and write the values until the next operation. */
    float *(*map)(rumor_device *device, rumor_buffer buffer, size_t count);
    /* These get ready for such operations, with up to as many samples and tokens. */
    rumor_status (*prepare_convolution)(rumor_device *device, const rumor_convolution *op,
                                        rumor_error *err);
    rumor_status (*prepare_attention)(rumor_device *device, const rumor_attention *op,
                                      rumor_error *err);

    /* out[rows, features] = pixels / 255, from one host pointer for each row. */
    void (*load_pixels)(rumor_device *device, size_t rows, size_t features,
                        const uint8_t *const *pixels, rumor_buffer out);
    void (*load_values)(rumor_device *device, size_t count, const float *values, rumor_buffer out);
    void (*load_indices)(rumor_device *device, size_t count, const uint32_t *indices,
                         rumor_buffer out);
    /* Rounds the values to the buffer's precision. They are whole blocks, or for bf16 start at an
     * even place. */
    void (*load_frozen)(rumor_device *device, size_t count, const float *values, rumor_buffer out);
    void (*zero)(rumor_device *device, size_t count, rumor_buffer out);
    void (*copy_rows)(rumor_device *device, const rumor_row_copy *op);

    void (*matmul)(rumor_device *device, const rumor_matmul *op);
    void (*sum_rows)(rumor_device *device, const rumor_row_sum *op);
    void (*convolution)(rumor_device *device, const rumor_convolution *op);
    void (*convolution_back)(rumor_device *device, const rumor_convolution *op);
    void (*max_pool)(rumor_device *device, const rumor_max_pool *op);
    void (*max_pool_back)(rumor_device *device, const rumor_max_pool *op);
    void (*batch_norm)(rumor_device *device, const rumor_batch_norm *op);
    void (*batch_norm_back)(rumor_device *device, const rumor_batch_norm *op);
    void (*average)(rumor_device *device, const rumor_average *op);
    void (*average_back)(rumor_device *device, const rumor_average *op);
    void (*layer_norm)(rumor_device *device, const rumor_layer_norm *op);
    void (*layer_norm_back)(rumor_device *device, const rumor_layer_norm *op);
    void (*embedding)(rumor_device *device, const rumor_embedding *op);
    void (*embedding_back)(rumor_device *device, const rumor_embedding *op);
    void (*attention)(rumor_device *device, const rumor_attention *op);
    void (*attention_back)(rumor_device *device, const rumor_attention *op);
    void (*swiglu)(rumor_device *device, const rumor_swiglu *op);
    void (*swiglu_back)(rumor_device *device, const rumor_swiglu *op);
    void (*rotate)(rumor_device *device, const rumor_rotation *op);
    void (*dropout)(rumor_device *device, const rumor_dropout *op);

    void (*cross_entropy)(rumor_device *device, const rumor_cross_entropy *op);
    void (*squared_error)(rumor_device *device, const rumor_squared_error *op);

    void (*blend)(rumor_device *device, const rumor_blend *op);
    void (*rescale)(rumor_device *device, const rumor_rescale *op);
    void (*adamw)(rumor_device *device, const rumor_adamw *op);

    /* The rest are for a device with memory of its own, which has all of them. */

    /* Like `alloc`, but the values may be held as bf16. Not for indices or statistics. */
    rumor_status (*alloc_narrow)(rumor_device *device, size_t count, rumor_buffer *out,
                                 rumor_error *err);
    const float *(*view)(rumor_device *device, rumor_buffer buffer, size_t count); /* To read. */
    /* Queues a copy to the host, which has arrived once a later ticket has been awaited. */
    void (*fetch)(rumor_device *device, rumor_buffer buffer, size_t count, float *to);
    /* Sets the queued work going, and returns a ticket for it. A run of operations that recurs
     * between these calls may be replayed as one. */
    uint64_t (*submit)(rumor_device *device);
    void (*await)(rumor_device *device, uint64_t ticket);
};

extern const rumor_backend rumor_backend_cpu;

/* Maps values that will only be read, which spares a GPU the copy back. */
static inline const float *rumor_device_view(rumor_device *device, rumor_buffer buffer,
                                             size_t count) {
    return device->ops->view ? device->ops->view(device, buffer, count)
                             : device->ops->map(device, buffer, count);
}
