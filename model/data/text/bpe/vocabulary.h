/* model/data/text/bpe/vocabulary.h: tokens and the bytes that they stand for. One thread uses a
 * vocabulary at a time. */
#pragma once

#include <jansson.h>
#include <stdbool.h>
#include <stdint.h>

#include "base/error.h"

#define RUMOR_NO_TOKEN UINT32_MAX

/* All zeros is empty. */
typedef struct {
    json_t *ids; /* By name. */
    /* A name spells each byte as one printable character. Otherwise it is SentencePiece's: the text
     * itself, with a stand-in for spaces, or a byte as in <0x0A>. */
    bool byte_level;
    struct rumor_token_bytes *tokens; /* By id. */
    size_t size, capacity;
} rumor_vocabulary;

/* Keeps a reference to `ids`. Free `out` even after a failure. */
rumor_status rumor_vocabulary_read(json_t *ids, bool byte_level, rumor_vocabulary *out,
                                   rumor_error *err);
void rumor_vocabulary_free(rumor_vocabulary *vocabulary);

/* Gives the id in `json` these bytes, unless it has some. */
rumor_status rumor_vocabulary_add(rumor_vocabulary *vocabulary, const json_t *json,
                                  const char *bytes, size_t size, rumor_error *err);
const char *rumor_vocabulary_bytes(const rumor_vocabulary *vocabulary, uint32_t id, size_t *size);

enum { RUMOR_LONGEST_TOKEN_NAME = 4096 };

/* These give RUMOR_NO_TOKEN if there is none. */
uint32_t rumor_vocabulary_named(const rumor_vocabulary *vocabulary, const char *name);
uint32_t rumor_vocabulary_of_byte(const rumor_vocabulary *vocabulary, uint8_t byte);
/* `bytes` are normalised. */
uint32_t rumor_vocabulary_find(const rumor_vocabulary *vocabulary, const char *bytes, size_t size);
