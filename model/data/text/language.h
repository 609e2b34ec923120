/* model/data/text/language.h: how text becomes samples. */
#pragma once

#include "model/data/text/chat/template.h"

typedef struct {
    size_t context;             /* Tokens in a sample; 0 for the default model's 64. */
    size_t vocabulary;          /* 0: the tokenizer's, 256 for bytes, or what token shards need. */
    rumor_tokenizer *tokenizer; /* Borrowed until the data is bound. NULL reads text as bytes. */
    int64_t end_of_text;        /* A tokenizer's id to put between documents; -1: a blank line. */

    /* For conversations, which are plain text without a template. It is borrowed likewise. With a
     * `context` of 0 they choose one, up to the longest. */
    rumor_chat_template *chat_template;
    size_t longest_context; /* A pretrained model's; else 0. */
} rumor_language;
