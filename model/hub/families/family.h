/* model/hub/families/family.h: the values of "model_type" that rumor runs. Each has a file here,
 * and a row in family.c. Any thread. */
#pragma once

#include "model/hub/families/reader.h"

typedef struct {
    const char *type, *architecture; /* As transformers names them. */
    const char *gguf;                /* As llama.cpp does. */
    bool gguf_interleaves;           /* There, RoPE turns neighbouring values of a head. */
    /* Spells all of the spec but its context and vocabulary, which it sets. */
    void (*read)(rumor_config_reader *r);
    /* The rest of a new config.json, beside the sizes that all Llama's relatives have. */
    json_t *(*write)(const rumor_transformer *t);
} rumor_hub_family;

extern const rumor_hub_family rumor_hub_gpt2, rumor_hub_llama, rumor_hub_mistral, rumor_hub_qwen2,
    rumor_hub_qwen3, rumor_hub_gemma3, rumor_hub_smollm3;

void rumor_hub_family_read(rumor_config_reader *r); /* By the family that it names. */
const rumor_hub_family *rumor_hub_family_of(const rumor_spec *spec); /* Of a language model. */

/* ---- What Llama's relatives share, in llama.c ---- */

/* A relative's defaults. A size of 0 follows from the others. */
typedef struct {
    const char *spec;
    size_t context, vocabulary, kv_heads, head_dim;
    bool tie;
} rumor_llama_defaults;

void rumor_read_llama_sizes(rumor_config_reader *r, rumor_llama_defaults usual);
/* SwiGLU, and one RoPE whose base defaults to `theta`. */
void rumor_read_llama_layers(rumor_config_reader *r, double theta);
/* For a window that rumor does not slide: it changes nothing in a sequence that fits in it. */
void rumor_limit_to_window(rumor_config_reader *r);
json_t *rumor_write_llama_layers(const rumor_transformer *t);
