/* gossip/codec.h: weights, and differences between them, in 2 to 16 bits each.
 *
 * A block of 512 values is 8 lanes of 64: lane l holds values l, l + 8, and so on, and has a scale
 * of its own. So a CPU works on a block as one vector, and a GPU gives each lane to a thread, and
 * neither has to look across lanes. docs/protocol.md has the layout.
 *
 * An offer tells only which cell of a grid each weight is in. The answer aims at half the gap to
 * the cell's middle, but never goes past the cell's near edge. So at any number of bits, both sides
 * end between where they began: a variance stays positive, and equal weights stay as they are.
 *
 * Encoded bytes may be unaligned. Pass a fragment at a time, as sums are floats. Any thread. */
#pragma once

#include "base/trade.h"

/* payload = encode(x). Sets `norm2`. False if a value is NaN or beyond RUMOR_MAX_WEIGHT. */
bool rumor_codec_offer(const float *x, size_t count, rumor_deal *deal, char *payload);
/* Replaces the offer in `payload` by the delta from x towards it. Sets `distance2` and `norm2`.
 * False if x is not sound. */
bool rumor_codec_answer(const float *x, size_t count, rumor_deal *deal, char *payload);
/* x += factor * decode(delta). `arrays` begin where x does, and are read only if it is steered. */
void rumor_codec_add(const char *delta, size_t count, rumor_deal *deal, float factor, float *x,
                     const rumor_steering_arrays *arrays);
/* Gives an offer's steered blocks their stiffness. */
void rumor_codec_stiffen(const rumor_steering_arrays *arrays, const rumor_deal *deal, char *offer);

/* Checks an offer or a delta from a peer. Those that pass decode to finite values. */
bool rumor_codec_valid(const char *bytes, size_t count, unsigned bits);
/* The same test as an offer makes, for raw floats. */
bool rumor_weights_sound(const float *x, size_t count);
