/* Gossip on the device. Only encoded bytes cross to and from the host. */
#include <string.h>

#include "model/gpu/gpu.h"

enum { MOST_WEIGHTS = 4096 * RUMOR_TRADE_BLOCK }; /* In one launch. */

typedef struct {
    float distance2, norm2, unsound;
} note; /* As the kernel leaves one for each block. */

static size_t blocks_in(size_t count) {
    return rumor_parts(count, RUMOR_TRADE_BLOCK);
}

static size_t encoded_size(size_t count) {
    return count + blocks_in(count) * sizeof(float);
}

/* The notes come first, then any payload. */
static void deliver(const rumor_delivery *delivery, const char *from) {
    const rumor_trade *trade = &delivery->trade;
    if (!from) {
        *trade->diverged = true;
        return;
    }
    const note *notes = (const note *)from;
    size_t blocks = blocks_in(trade->count);
    for (size_t i = 0; i < blocks; i++) {
        *trade->diverged |= notes[i].unsound != 0;
        if (trade->kind != RUMOR_TRADE_OFFER) {
            *trade->distance2 += notes[i].distance2;
            *trade->norm2 += notes[i].norm2;
        }
    }
    if (trade->kind != RUMOR_TRADE_APPLY)
        memcpy(trade->payload, notes + blocks, encoded_size(trade->count));
}

static void queue_part(rumor_gpu *gpu, rumor_buffer weights, const rumor_trade *trade) {
    rumor_trade_shape shape = {.count = (unsigned)trade->count,
                               .decodes = trade->kind != RUMOR_TRADE_OFFER,
                               .encodes = trade->kind != RUMOR_TRADE_APPLY};
    size_t blocks = blocks_in(trade->count), size = encoded_size(trade->count);
    rumor_room room = rumor_gpu_room(gpu, shape.decodes ? size : 0,
                                     blocks * sizeof(note) + (shape.encodes ? size : 0),
                                     &(rumor_delivery){.deliver = deliver, .trade = *trade});
    if (shape.decodes)
        memcpy(room.host, trade->payload, size);
    RUMOR_LAUNCH(gpu, RUMOR_KERNEL_trade, blocks * RUMOR_TEAM, shape,
                 rumor_buffer_at(weights, trade->offset), room.upload,
                 rumor_buffer_at(room.download, blocks * sizeof(note) / sizeof(float)),
                 room.download);
    gpu->traded = gpu->sent + 1;
}

void rumor_gpu_trade(rumor_device *device, rumor_buffer weights, const rumor_trade *trade) {
    for (size_t done = 0; done < trade->count; done += MOST_WEIGHTS) {
        rumor_trade part = *trade;
        part.offset += done;
        part.count = rumor_min(MOST_WEIGHTS, trade->count - done);
        part.payload += encoded_size(done);
        queue_part(rumor_gpu_of(device), weights, &part);
    }
}

void rumor_gpu_finish_trades(rumor_device *device) {
    rumor_gpu_await(device, rumor_gpu_of(device)->traded);
}

void rumor_gpu_lag(rumor_device *device, const rumor_lag *op) {
    rumor_blend_shape shape = {(unsigned)op->count, op->rate, op->push};
    RUMOR_LAUNCH(rumor_gpu_of(device), RUMOR_KERNEL_lag, op->count, shape, op->x, op->lagging);
}
