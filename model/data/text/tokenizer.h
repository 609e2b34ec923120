/* model/data/text/tokenizer.h: BPE, from a tokenizer.json. One thread uses it at a time.
 */
#pragma once

#include <stdbool.h>

#include "model/data/text/bpe/tokens.h"

typedef struct rumor_tokenizer rumor_tokenizer;

/* Refuses other kinds of tokenizer by name. The caller owns `*out`; it is NULL after a failure. */
rumor_status rumor_tokenizer_open(const char *path, rumor_tokenizer **out, rumor_error *err);
void rumor_tokenizer_close(rumor_tokenizer *tokenizer); /* Accepts NULL. */

size_t rumor_tokenizer_size(const rumor_tokenizer *tokenizer); /* The largest id + 1. */
/* The id that `tokenizers` would put before a text, as Llama 3 asks for, or -1. */
int64_t rumor_tokenizer_start(const rumor_tokenizer *tokenizer);
bool rumor_tokenizer_is_added(const rumor_tokenizer *tokenizer,
                              uint32_t id); /* Such as <|im_end|>. */
/* Appends the ids of UTF-8 text, as `tokenizers` does with add_special_tokens=False. */
rumor_status rumor_tokenizer_encode(rumor_tokenizer *tokenizer, const char *text, size_t size,
                                    rumor_tokens *out, rumor_error *err);
/* Borrowed: the bytes that `id` stands for, perhaps part of a character. NULL if it is no token. */
const char *rumor_tokenizer_bytes(const rumor_tokenizer *tokenizer, uint32_t id, size_t *size);
