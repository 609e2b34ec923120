/* model/families/spec.h: a model's description, such as "mlp:256,128". Any thread. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "base/error.h"

enum { RUMOR_MAX_HIDDEN_LAYERS = 16 };

typedef enum { RUMOR_MLP, RUMOR_CNN, RUMOR_RESNET, RUMOR_GPT, RUMOR_LLAMA } rumor_family;

/* With its defaults filled in. */
typedef struct {
    size_t layers, heads, dim, context, kv_heads, head_dim, mlp;
    size_t vocab;         /* 0: the data's. */
    size_t tie, qkv_bias; /* 0 or 1. */
    double epsilon, rope;
    size_t rope_context; /* 0, or Llama 3's scaling of RoPE, with the next three. */
    double rope_factor, rope_low, rope_high;
} rumor_transformer;

typedef struct {
    rumor_family family;
    /* An MLP's hidden widths (none for "linear"), a CNN's channels, or a ResNet's depth. */
    size_t count, sizes[RUMOR_MAX_HIDDEN_LAYERS];
    rumor_transformer transformer;
} rumor_spec;

/* `text` may come from a peer. */
rumor_status rumor_spec_parse(const char *text, rumor_spec *out, rumor_error *err);
/* The one spelling, cut to fit. */
void rumor_spec_format(const rumor_spec *spec, char *out, size_t size);

static inline bool rumor_spec_is_language(const rumor_spec *spec) {
    return spec->family == RUMOR_GPT || spec->family == RUMOR_LLAMA;
}

static inline bool rumor_spec_is_visual(const rumor_spec *spec) {
    return spec->family == RUMOR_CNN || spec->family == RUMOR_RESNET;
}
