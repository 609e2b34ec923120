/* model/data/text/bpe/merges.h: turns one word into tokens by byte-pair encoding, in O(n log n).
 * One thread uses the merges at a time. */
#pragma once

#include <stdbool.h>

#include "model/data/text/bpe/tokens.h"
#include "model/data/text/bpe/vocabulary.h"

/* All zeros may be freed. */
typedef struct {
    const rumor_vocabulary *vocabulary;
    bool whole_words_first; /* "ignore_merges": a word that is a token stays whole. */
    uint32_t of_byte[256];  /* A byte without a token is dropped, */
    uint32_t unknown;       /* or becomes this, */
    bool fuse_unknown;      /* perhaps once for a run of them. */
    struct rumor_merge *table;
    size_t slots; /* A power of two. */

    /* Working space for a word. */
    struct rumor_symbol *symbols;
    struct rumor_candidate *heap;
    size_t symbol_capacity, heap_capacity, heap_size;
} rumor_merges;

/* From a tokenizer's "model". Borrows `vocabulary`. Free `out` even after a failure. */
rumor_status rumor_merges_read(const json_t *model, const rumor_vocabulary *vocabulary,
                               rumor_merges *out, rumor_error *err);
void rumor_merges_free(rumor_merges *merges);
/* Appends the word's ids. */
rumor_status rumor_merges_apply(rumor_merges *merges, const char *word, size_t size,
                                rumor_tokens *out, rumor_error *err);
