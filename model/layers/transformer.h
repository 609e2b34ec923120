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
} rumor_transformer;
