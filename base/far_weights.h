/* base/far_weights.h: flat weights that live in a device's memory. A model provides this table and
 * gossip calls it, so neither need know the other. Calls take effect in order with the training
 * steps, on the trainer's thread. Once the device has failed, the weights read as NaN. */
#pragma once

#include "base/trade.h"

typedef struct {
    rumor_trade_kind kind;
    size_t offset, count;
    char *payload;
    bool *diverged; /* Set if x is not sound. */
    rumor_deal *deal;
} rumor_trade;

typedef struct {
    void *context;
    /* Waits for queued work. The values are valid until the next call or step. */
    float *(*map)(void *context, size_t offset, size_t count, bool writing);
    /* Queues a trade of one fragment. What it points to must stay, untouched, until `finish`
     * returns. */
    void (*start)(void *context, const rumor_trade *trade);
    /* Waits for the trades, but not for steps that were queued after them. */
    void (*finish)(void *context);
} rumor_far_weights;
