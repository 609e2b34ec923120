/* model/hub/merged/gguf_tokenizer.h: a tokenizer.json as llama.cpp's metadata. Any thread. */
#pragma once

#include <jansson.h>

#include "base/error.h"
#include "model/hub/merged/gguf_metadata.h"

typedef struct {
    json_t *json;                            /* A tokenizer.json that rumor has read. */
    const char *chat_template;               /* Or NULL. */
    int64_t start, end_of_text, end_of_turn; /* -1 for none. */
} rumor_gguf_tokenizer;

/* llama.cpp knows ways of splitting text only by name, so any other is refused. */
rumor_status rumor_gguf_describe_tokenizer(rumor_gguf_metadata *metadata,
                                           const rumor_gguf_tokenizer *tokenizer, size_t vocabulary,
                                           rumor_error *err);
