/* model/data/text/chat/template.h: a model's chat template, from messages to the ids that
 * transformers' apply_chat_template gives. One thread uses it at a time. */
#pragma once

#include <jansson.h>
#include <stdbool.h>

#include "model/data/text/tokenizer.h"

#define RUMOR_LEARNED_TOKEN (UINT32_C(1) << 31) /* A bit on an id. */

typedef struct rumor_chat_template rumor_chat_template;

/* `special_tokens` has the texts of "bos_token" and the like. Without a `source`, turns are plain
 * lines that begin with "User:" and "Assistant:". Borrows the tokenizer. A template that rumor
 * cannot run is refused, with the reason. Free `*out` even after a failure. */
rumor_status rumor_chat_template_new(const char *source, json_t *special_tokens,
                                     rumor_tokenizer *tokenizer, rumor_chat_template **out,
                                     rumor_error *err);
void rumor_chat_template_free(rumor_chat_template *template); /* Accepts NULL. */

const char *rumor_chat_template_source(const rumor_chat_template *template); /* Borrowed. */
bool rumor_chat_template_is_plain(const rumor_chat_template *template);
uint32_t rumor_chat_end_of_turn(const rumor_chat_template *template); /* The assistant's. */

/* Both replace the ids in `out`. The first ends where the assistant's next turn begins. */
rumor_status rumor_chat_prompt(rumor_chat_template *template, json_t *messages, rumor_tokens *out,
                               rumor_error *err);
/* Marks what the assistant says, and the token that ends each of its turns, as learned. Turns that
 * begin after `most` tokens stay unmarked. */
rumor_status rumor_chat_encode(rumor_chat_template *template, json_t *messages, size_t most,
                               rumor_tokens *out, rumor_error *err);
