/* node/commands/sampler.h: picks a language model's next token from its logits. */
#pragma once

#include <stddef.h>

#include "base/random.h"

typedef struct {
    double temperature; /* 0 always picks the likeliest. */
    size_t top_k;       /* Only so many of the likeliest may be picked, or all if this is 0. */
    rumor_random random;
} rumor_sampler;

/* `scratch` has room for `count` floats. The logits must be finite. */
uint32_t rumor_sample(rumor_sampler *sampler, const float *logits, size_t count, float *scratch);
