/* model/data/text/bpe/splitter.h: a tokenizer's "pre_tokenizer", which cuts text into the words
 * that merges stay within. One thread uses a splitter at a time. */
#pragma once

#include <jansson.h>

#include "base/error.h"

typedef struct rumor_splitter rumor_splitter;
typedef rumor_status rumor_word_sink(void *context, const char *word, size_t size,
                                     rumor_error *err);

/* Free `*out` even after a failure. */
rumor_status rumor_splitter_read(const json_t *json, rumor_splitter **out, rumor_error *err);
void rumor_splitter_free(rumor_splitter *splitter); /* Accepts NULL. */
/* `text` must be valid UTF-8. The sink gets no empty word. */
rumor_status rumor_splitter_run(rumor_splitter *splitter, const char *text, size_t size,
                                rumor_word_sink *sink, void *context, rumor_error *err);
