/* model/data/text/bpe/tokens.h: a growing list of token ids, and the way that text takes to it. */
#pragma once

#include <stddef.h>
#include <stdint.h>

#include "base/error.h"

/* All zeros is an empty list. Release `ids` with `free`, even after a failure. */
typedef struct {
    uint32_t *ids;
    size_t count, capacity;
} rumor_tokens;

/* Takes a piece of text on to the next step. */
typedef rumor_status rumor_word_sink(void *context, const char *word, size_t size,
                                     rumor_error *err);

rumor_status rumor_tokens_append(rumor_tokens *tokens, uint32_t id, rumor_error *err);
