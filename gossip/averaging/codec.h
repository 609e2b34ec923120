/* gossip/averaging/codec.h: floats as few bits. Each block of values is rounded to multiples of its
 * own step, and the multiples are Rice-coded. docs/protocol.md gives the format. Any thread. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "gossip/wire/pack.h"

typedef struct {
    unsigned bits;  /* About how many each value takes, from 2 to 16... */
    double density; /* ...unless this is below 1: then only so large a share is sent, coarsely. */
} rumor_coding;

/* All zeros is empty. */
typedef struct {
    char *bytes; /* The caller frees it. */
    size_t size, capacity;
    uint64_t pending; /* Bits that are not yet in `bytes`... */
    unsigned filled;  /* ...and how many. */
    bool failed;      /* Memory ran out, or a value was not finite. */
} rumor_encoder;

/* Appends `values`, and leaves in them what was lost in rounding. */
void rumor_encode(rumor_encoder *out, float *values, size_t count, rumor_coding coding);
void rumor_encode_exact(rumor_encoder *out, const float *values, size_t count); /* In 32 bits. */
void rumor_encode_end(rumor_encoder *out);

typedef struct {
    rumor_span input; /* Untrusted. */
    size_t position;  /* In bits. */
    bool failed;      /* It was malformed, and has read as zeros from there on. */
} rumor_decoder;

/* sum += weight * values. Calls must have the same counts as those that encoded them. */
void rumor_decode_add(rumor_decoder *in, float *sum, size_t count, float weight);
void rumor_decode_add_exact(rumor_decoder *in, float *sum, size_t count, float weight);
