/* model/data/text/bpe/splitter.h: a tokenizer's "pre_tokenizer", which cuts text into the words
 * that merges stay within. One thread uses a splitter at a time. */
#pragma once

#include <jansson.h>
#include <stdbool.h>

#include "model/data/text/bpe/tokens.h"

typedef struct rumor_splitter rumor_splitter;

/* Free `*out` even after a failure. */
rumor_status rumor_splitter_read(const json_t *json, rumor_splitter **out, rumor_error *err);
void rumor_splitter_free(rumor_splitter *splitter); /* Accepts NULL. */
bool rumor_splitter_is_byte_level(const rumor_splitter *splitter);
/* `text` must be valid UTF-8, and `is_first` if nothing came before it. The sink gets no empty
 * word. */
rumor_status rumor_splitter_run(rumor_splitter *splitter, const char *text, size_t size,
                                bool is_first, rumor_word_sink *sink, void *context,
                                rumor_error *err);
