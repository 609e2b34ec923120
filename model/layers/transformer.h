/* model/layers/transformer.h: the sizes and settings of a transformer's layers. */
#pragma once

#include <stddef.h>

/* With its defaults filled in. */
typedef struct {
    size_t layers, heads, dim, context, kv_heads, head_dim, mlp;
    size_t vocab;         /* 0: the data's. */
    size_t tie, qkv_bias; /* 0 or 1. */
    double epsilon, rope;
    size_t rope_context; /* 0, or Llama 3's scaling of RoPE, with the next three. */
    double rope_factor, rope_low, rope_high;

    size_t no_rope_every; /* SmolLM3's: every so manyth layer has no RoPE. */

    /* Gemma 3's. Every so manyth layer sees all tokens, with places divided by `rope_linear`. The
     * others see a window of them, unless that is 0, and have a RoPE of their own. */
    size_t full_every, window;
    double rope_linear, rope_local;
    size_t query_scalar; /* Scores are divided by its root, in place of head_dim's. */
} rumor_transformer;

/* What RoPE's frequency `index` is divided by. */
double rumor_rope_slowdown(const rumor_transformer *shape, size_t index);
