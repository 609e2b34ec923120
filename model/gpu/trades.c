/* Gossip on the device. Only encoded bytes cross to and from the host. */
#include <string.h>

#include "model/gpu/gpu.h"

_Static_assert((int)RUMOR_TRADE_BLOCK == RUMOR_CODEC_BLOCK &&
                   (int)RUMOR_TRADE_LANES == RUMOR_CODEC_LANES,
               "the kernel has the codec's layout");

typedef struct {
    float distance2, norm2, unsound, share;
} note; /* As the kernel leaves it. */

static size_t size_in(const rumor_trade *trade) {
    const rumor_deal *deal = trade->deal;
    if (trade->kind == RUMOR_TRADE_OFFER)
        return 0;
    return rumor_codec_size(trade->count, trade->kind == RUMOR_TRADE_ANSWER ? deal->offer_bits
                                                                            : deal->delta_bits);
}

static size_t size_out(const rumor_trade *trade) {
    const rumor_deal *deal = trade->deal;
    if (trade->kind == RUMOR_TRADE_APPLY)
        return 0;
    return rumor_codec_size(trade->count,
                            trade->kind == RUMOR_TRADE_OFFER ? deal->offer_bits : deal->delta_bits);
}

/* The note comes first, then any payload. */
static void deliver(const rumor_delivery *delivery, const char *from) {
    const rumor_trade *trade = &delivery->trade;
    const note *noted = (const note *)from;
    *trade->diverged = !from || noted->unsound != 0;
    if (*trade->diverged || trade->kind == RUMOR_TRADE_APPLY)
        return;
    trade->deal->distance2 = noted->distance2;
    trade->deal->norm2 = noted->norm2;
    trade->deal->share = noted->share;
    memcpy(trade->payload, noted + 1, size_out(trade));
}

void rumor_gpu_trade(rumor_device *device, rumor_buffer weights, const rumor_trade *trade) {
    rumor_gpu *gpu = rumor_gpu_of(device);
    const rumor_deal *deal = trade->deal;
    rumor_trade_shape shape = {.count = (unsigned)trade->count,
                               .decodes = trade->kind != RUMOR_TRADE_OFFER,
                               .encodes = trade->kind != RUMOR_TRADE_APPLY,
                               .offer_bits = deal->offer_bits,
                               .delta_bits = deal->delta_bits,
                               .part = deal->part,
                               .limit2 = deal->limit2,
                               .limit_norms = deal->limit_norms,
                               .least_share = deal->least_share,
                               .share = deal->share};
    rumor_room room = rumor_gpu_room(gpu, size_in(trade), sizeof(note) + size_out(trade),
                                     &(rumor_delivery){.deliver = deliver, .trade = *trade});
    if (shape.decodes)
        memcpy(room.host, trade->payload, size_in(trade));
    RUMOR_LAUNCH(gpu, RUMOR_KERNEL_trade, RUMOR_GROUP, shape,
                 rumor_buffer_at(weights, trade->offset), room.upload,
                 rumor_buffer_at(room.download, sizeof(note) / sizeof(float)), room.download);
    gpu->traded = gpu->sent + 1;
}

void rumor_gpu_finish_trades(rumor_device *device) {
    rumor_gpu_await(device, rumor_gpu_of(device)->traded);
}

void rumor_gpu_lag(rumor_device *device, const rumor_lag *op) {
    rumor_blend_shape shape = {(unsigned)op->count, op->rate, op->push};
    RUMOR_LAUNCH(rumor_gpu_of(device), RUMOR_KERNEL_lag, op->count, shape, op->x, op->lagging);
}
