/* Gossip on the device. Only encoded bytes cross to and from the host. A step may bring hundreds
 * of trades, so a flight of them is one launch, with a group for each fragment. */
#include <string.h>

#include "model/gpu/gpu.h"

_Static_assert((int)RUMOR_TRADE_BLOCK == RUMOR_CODEC_BLOCK &&
                   (int)RUMOR_TRADE_LANES == RUMOR_CODEC_LANES &&
                   (int)RUMOR_TRADE_STRIDE == RUMOR_STIFFNESS_STRIDE,
               "the kernel has the codec's layout");

static size_t size_in(const rumor_trade *trade) {
    return rumor_trade_size_in(trade->kind, trade->count, trade->deal);
}

static size_t size_out(const rumor_trade *trade) {
    return rumor_trade_size_out(trade->kind, trade->count, trade->deal);
}

/* The note comes first, then any payload. */
static void deliver(const rumor_delivery *delivery, const char *from) {
    const rumor_trade *trade = &delivery->trade;
    const rumor_trade_note *noted = (const rumor_trade_note *)from;
    *trade->diverged = !from || noted->unsound != 0;
    if (*trade->diverged)
        return;
    trade->deal->pull2 += noted->pull2;
    trade->deal->stiffness2 += noted->stiffness2;
    if (trade->kind == RUMOR_TRADE_APPLY)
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

/* The command of a flight of trades, but for its box and its groups. */
static rumor_command launch_for(const rumor_traded *weights) {
    return (rumor_command){.kernel = RUMOR_KERNEL_trade,
                           .array_count = 5,
                           .arrays = {[1] = rumor_gpu_array_of(weights->x),
                                      rumor_gpu_array_of(weights->lagging),
                                      rumor_gpu_array_of(weights->pull),
                                      rumor_gpu_array_of(weights->squares)}};
}

static void begin_flight(rumor_gpu *gpu, rumor_command *launch) {
    rumor_gpu_submit(&gpu->device);
    rumor_room table =
        rumor_gpu_take_room(gpu, RUMOR_MAX_DELIVERIES * sizeof(rumor_trade_shape), 0, NULL);
    launch->arrays[0] = rumor_gpu_array_of(table.upload);
    rumor_gpu_push(gpu, launch);
}

/* Finds the trade a flight. Returns the one there that it must follow, or NULL. */
static rumor_trade_shape *board(rumor_gpu *gpu, const rumor_traded *weights,
                                const rumor_trade *trade, const rumor_trade_shape *own) {
    rumor_command launch = launch_for(weights);
    rumor_gpu_unmap(gpu);
    if (rumor_gpu_is_trading(gpu) &&
        memcmp(gpu->commands[0].arrays + 1, launch.arrays + 1,
               sizeof launch.arrays - sizeof *launch.arrays) == 0 &&
        rumor_gpu_has_room(gpu, size_in(trade), sizeof(rumor_trade_note) + size_out(trade), true)) {
        rumor_trade_shape *before = latest_overlap(gpu, own);
        if (!before || (before->offset == own->offset && before->count == own->count))
            return before;
    }
    begin_flight(gpu, &launch);
    return NULL;
}

void rumor_gpu_trade(rumor_device *device, const rumor_traded *weights, const rumor_trade *trade) {
    rumor_gpu *gpu = rumor_gpu_of(device);
    const rumor_deal *deal = trade->deal;
    rumor_trade_shape own = {.offset = (unsigned)trade->offset,
                             .count = (unsigned)trade->count,
                             .decodes = trade->kind != RUMOR_TRADE_OFFER,
                             .encodes = trade->kind != RUMOR_TRADE_APPLY,
                             .offer_bits = deal->offer_bits,
                             .delta_bits = deal->delta_bits,
                             .steered = (unsigned)deal->steered,
                             .part = deal->part,
                             .limit2 = deal->limit2,
                             .limit_norms = deal->limit_norms,
                             .least_share = deal->least_share,
                             .share = deal->share,
                             .stretch = deal->stretch,
                             .gain = deal->gain,
                             .stiffness = weights->stiffness};
    rumor_trade_shape *before = board(gpu, weights, trade, &own);
    rumor_room room =
        rumor_gpu_take_room(gpu, size_in(trade), sizeof(rumor_trade_note) + size_out(trade),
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
