/* model/families/spec.h: a model's description, such as "mlp:256,128". Any thread. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "base/error.h"
#include "model/layers/transformer.h"

enum { RUMOR_MAX_HIDDEN_LAYERS = 16, RUMOR_MODEL_SPEC_SIZE = 384 };

typedef enum {
    RUMOR_MLP,
    RUMOR_CNN,
    RUMOR_RESNET,
    RUMOR_TIMM_RESNET, /* These two come only from a folder, and differ only in their names. */
    RUMOR_TRANSFORMERS_RESNET,
    RUMOR_GPT,   /* The first of the language models, */
    RUMOR_LLAMA, /* and of Llama's relatives. */
    RUMOR_QWEN3,
    RUMOR_GEMMA3,
    RUMOR_SMOLLM3,
} rumor_family;

typedef struct {
    rumor_family family;
    /* An MLP's hidden widths (none for "linear"), a CNN's channels, or a ResNet's depth. */
    size_t count, sizes[RUMOR_MAX_HIDDEN_LAYERS];
    double mean[3], std[3]; /* By which a pretrained ResNet scales red, green and blue. */
    rumor_transformer transformer;
} rumor_spec;

/* `text` may come from a peer. */
rumor_status rumor_spec_parse(const char *text, rumor_spec *out, rumor_error *err);
/* The one spelling, cut to fit. */
void rumor_spec_format(const rumor_spec *spec, char *out, size_t size);
/* Writes the one spelling of a model, so that equal models compare equal as strings. */
rumor_status rumor_model_canonical(const char *model, char *out, size_t size, rumor_error *err);

static inline bool rumor_spec_is_language(const rumor_spec *spec) {
    return spec->family >= RUMOR_GPT;
}

static inline bool rumor_spec_is_pretrained_resnet(const rumor_spec *spec) {
    return spec->family == RUMOR_TIMM_RESNET || spec->family == RUMOR_TRANSFORMERS_RESNET;
}

static inline bool rumor_spec_is_visual(const rumor_spec *spec) {
    return spec->family == RUMOR_CNN || spec->family == RUMOR_RESNET ||
           rumor_spec_is_pretrained_resnet(spec);
}
