/* gossip/codec.h: weights as 8-bit integers, in blocks that each begin with a float scale.
 * Encoded bytes may be unaligned. Any thread. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

enum { RUMOR_CODEC_BLOCK = 256 };

/* Larger weights count as diverged. Squares of these can be summed without overflow. */
#define RUMOR_MAX_WEIGHT 1e15f

size_t rumor_codec_size(size_t count);

/* False if a value is NaN or beyond RUMOR_MAX_WEIGHT. */
bool rumor_codec_encode(const float *x, size_t count, char *out);
/* Checks bytes from a peer. Those that pass decode to finite values. */
bool rumor_codec_valid(const char *bytes, size_t size, size_t count);
/* x += factor * decode(bytes). */
void rumor_codec_add(const char *bytes, size_t count, float factor, float *x);

/* The same test as encoding makes, for raw floats. */
bool rumor_weights_sound(const void *floats, size_t count);
/* Pass one fragment at a time: rounding error grows with `count`. */
float rumor_sum_of_squares(const float *x, size_t count);
