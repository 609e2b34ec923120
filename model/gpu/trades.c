/* Gossip on the device. Only encoded bytes cross to and from the host. A step may bring hundreds
 * of trades, so a flight of them is one launch, with a group for each fragment. */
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

static rumor_trade_shape *table_of(const rumor_gpu *gpu) {
    return (rumor_trade_shape *)gpu->link->boxes[gpu->flight.box].host;
}

/* The flight's latest trade that shares a weight with this one, or NULL. */
static rumor_trade_shape *latest_overlap(const rumor_gpu *gpu, const rumor_trade_shape *own) {
    rumor_trade_shape *table = table_of(gpu);
    for (size_t i = gpu->commands[0].groups; i-- > 0;)
        if (table[i].offset < own->offset + own->count &&
            own->offset < table[i].offset + table[i].count)
            return &table[i];
    return NULL;
}

static void begin_flight(rumor_gpu *gpu, rumor_gpu_array weights) {
    rumor_gpu_submit(&gpu->device);
    rumor_room table =
        rumor_gpu_take_room(gpu, RUMOR_MAX_DELIVERIES * sizeof(rumor_trade_shape), 0, NULL);
    rumor_gpu_push(gpu, &(rumor_command){.kernel = RUMOR_KERNEL_trade,
                                         .array_count = 2,
                                         .arrays = {rumor_gpu_array_of(table.upload), weights}});
}

/* Finds the trade a flight. Returns the one there that it must follow, or NULL. */
static rumor_trade_shape *board(rumor_gpu *gpu, rumor_gpu_array weights, const rumor_trade *trade,
                                const rumor_trade_shape *own) {
    rumor_gpu_unmap(gpu);
    if (rumor_gpu_is_trading(gpu) &&
        gpu->commands[0].arrays[1].memory.address == weights.memory.address &&
        rumor_gpu_has_room(gpu, size_in(trade), sizeof(note) + size_out(trade), true)) {
        rumor_trade_shape *before = latest_overlap(gpu, own);
        if (!before || (before->offset == own->offset && before->count == own->count))
            return before;
    }
    begin_flight(gpu, weights);
    return NULL;
}

void rumor_gpu_trade(rumor_device *device, rumor_buffer weights, const rumor_trade *trade) {
    rumor_gpu *gpu = rumor_gpu_of(device);
    const rumor_deal *deal = trade->deal;
    rumor_trade_shape own = {.offset = (unsigned)(weights.offset + trade->offset),
                             .count = (unsigned)trade->count,
                             .decodes = trade->kind != RUMOR_TRADE_OFFER,
                             .encodes = trade->kind != RUMOR_TRADE_APPLY,
                             .offer_bits = deal->offer_bits,
                             .delta_bits = deal->delta_bits,
                             .part = deal->part,
                             .limit2 = deal->limit2,
                             .limit_norms = deal->limit_norms,
                             .least_share = deal->least_share,
                             .share = deal->share};
    rumor_trade_shape *before =
        board(gpu, rumor_gpu_array_of((rumor_buffer){weights.memory, 0}), trade, &own);
    rumor_room room = rumor_gpu_take_room(gpu, size_in(trade), sizeof(note) + size_out(trade),
                                          &(rumor_delivery){.deliver = deliver, .trade = *trade});
    memcpy(room.host, trade->payload, size_in(trade));
    own.in = (unsigned)room.upload.offset;
    own.out = (unsigned)room.download.offset;
    own.follows = before != NULL;
    if (before)
        before->next = gpu->commands[0].groups;
    table_of(gpu)[gpu->commands[0].groups++] = own;
    gpu->traded = gpu->sent + 1;
}

void rumor_gpu_finish_trades(rumor_device *device) {
    rumor_gpu_await(device, rumor_gpu_of(device)->traded);
}

void rumor_gpu_lag(rumor_device *device, const rumor_lag *op) {
    rumor_blend_shape shape = {(unsigned)op->count, op->rate, op->push};
    RUMOR_LAUNCH(rumor_gpu_of(device), RUMOR_KERNEL_lag, op->count, shape, op->x, op->lagging);
}
