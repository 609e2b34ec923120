/* base/trade.h: the three steps of an exchange, as gossip/codec.h does them on the host and a
 * model's kernels do them on a device. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "base/util.h"

enum {
    RUMOR_CODEC_BLOCK = 512,
    RUMOR_CODEC_LANES = 8,
    RUMOR_STIFFNESS_STRIDE = 17, /* Within a block. Odd, so as not to follow a tensor's columns. */
    RUMOR_FEWEST_BITS = 2,
    RUMOR_MOST_BITS = 16,
};

/* Larger weights count as diverged. Squares of these can be summed without overflow. */
#define RUMOR_MAX_WEIGHT 1e15f

/* x is a part of the weights. */
typedef enum {
    RUMOR_TRADE_OFFER,  /* payload = encode(x) */
    RUMOR_TRADE_ANSWER, /* payload = encode(part (decode(payload) - x)); x += share decode(payload)
                         */
    RUMOR_TRADE_APPLY,  /* x -= share decode(payload) */
} rumor_trade_kind;

/* A classifier's weights are steered (see model/steering.h). For those, a move of d becomes
 *
 *     x += stretch d;  lagging += stretch d;  pull += gain stiffness stretch d
 *
 * A block's stiffness turns a move into the gradient that would make it. The offer states it, and
 * the delta repeats it, so that both sides use the same. */
typedef struct {
    float *lagging, *pull; /* Laid out as the weights are. */
    const float *squares;  /* If not NULL, the mean root of a sample of these adds to... */
    float stiffness;       /* ...this. */
} rumor_steering_arrays;

typedef struct {
    unsigned offer_bits, delta_bits;        /* The latter are never more. */
    float part;                             /* ANSWER: of the gap. At most a half. */
    float limit2, limit_norms, least_share; /* See `rumor_deal_share`. */

    size_t steered; /* The first so many of x. */
    float stretch, gain;

    float share;             /* Given to APPLY, and set by ANSWER. */
    float distance2;         /* |peer - x|^2, set by ANSWER. */
    float norm2;             /* |x|^2, set by OFFER and ANSWER. */
    float pull2, stiffness2; /* Sums of squares over the steered weights that moved. */
} rumor_deal;

/* Each block is a 16-bit scale for each lane, its stiffness, and then its values. The last is
 * filled with zeros. */
static inline size_t rumor_codec_size(size_t count, unsigned bits) {
    size_t blocks = rumor_divide_up(count, RUMOR_CODEC_BLOCK);
    return blocks * (2 * RUMOR_CODEC_LANES + sizeof(float) + RUMOR_CODEC_BLOCK / 8 * bits);
}

/* The bytes of payload that a trade reads. */
static inline size_t rumor_trade_size_in(rumor_trade_kind kind, size_t count,
                                         const rumor_deal *deal) {
    unsigned bits = kind == RUMOR_TRADE_ANSWER ? deal->offer_bits : deal->delta_bits;
    return kind == RUMOR_TRADE_OFFER ? 0 : rumor_codec_size(count, bits);
}

/* And those that it writes, in the same place. */
static inline size_t rumor_trade_size_out(rumor_trade_kind kind, size_t count,
                                          const rumor_deal *deal) {
    unsigned bits = kind == RUMOR_TRADE_OFFER ? deal->offer_bits : deal->delta_bits;
    return kind == RUMOR_TRADE_APPLY ? 0 : rumor_codec_size(count, bits);
}

/* How much of a delta to take. All of it, up to a distance whose square is limit2 + limit_norms
 * |x|^2. Beyond that, the further off a peer is, the less it moves x; and in the end not at all. */
static inline float rumor_deal_share(const rumor_deal *deal) {
    float limit2 = deal->limit2 + deal->limit_norms * deal->norm2;
    float share = deal->distance2 <= limit2 ? 1 : limit2 / deal->distance2;
    return share >= deal->least_share ? share : 0;
}
