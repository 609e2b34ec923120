/* model/data/text/bpe/added.h: tokens such as <|endoftext|>, which are found in the text before it
 * is split. Any thread may search a set. */
#pragma once

#include <jansson.h>
#include <stdbool.h>
#include <stdint.h>

#include "model/data/text/bpe/tokens.h"

/* All zeros is an empty set. */
typedef struct {
    struct rumor_added_token *tokens;
    size_t count, capacity;
    size_t first[257]; /* The tokens that start with byte b are [first[b], first[b + 1]). */
} rumor_added;

/* Copies `text`, which is not empty, and takes the id and options from an entry of "added_tokens".
 */
rumor_status rumor_added_insert(rumor_added *set, const char *text, size_t size,
                                const json_t *entry, rumor_error *err);
void rumor_added_finish(rumor_added *set); /* After the last insertion. */
void rumor_added_free(rumor_added *set);
bool rumor_added_has(const rumor_added *set, uint32_t id);

/* Appends the set's tokens in valid UTF-8 `text` to `out`, and in turn gives what lies between them
 * to the sink. */
rumor_status rumor_added_extract(const rumor_added *set, const char *text, size_t size,
                                 rumor_tokens *out, rumor_word_sink *sink, void *context,
                                 rumor_error *err);
