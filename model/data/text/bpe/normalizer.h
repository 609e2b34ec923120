/* model/data/text/bpe/normalizer.h: a tokenizer's "normalizer", which rewrites text before it is
 * split. Any thread. */
#pragma once

#include <jansson.h>

#include "model/data/text/bpe/tokens.h"

#define RUMOR_METASPACE "\xe2\x96\x81" /* SentencePiece's stand-in for a space. */

/* `json` may be NULL. */
rumor_status rumor_normalizer_check(const json_t *json, rumor_error *err);
/* Gives the sink the normal form of valid UTF-8, by a normalizer that has been checked. */
rumor_status rumor_normalize(const json_t *json, const char *text, size_t size,
                             rumor_word_sink *sink, void *context, rumor_error *err);

/* Gives the sink `prefix` and then the text, with each `from` in it replaced unless that is "". */
rumor_status rumor_rewrite(const char *text, size_t size, const char *prefix, const char *from,
                           const char *to, rumor_word_sink *sink, void *context, rumor_error *err);
