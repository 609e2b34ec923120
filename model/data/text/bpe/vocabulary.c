#include "model/data/text/bpe/vocabulary.h"

#include <string.h>

#include "base/array.h"
#include "base/text.h"
#include "model/data/common/schema.h"
#include "model/data/text/bpe/normalizer.h"

struct rumor_token_bytes {
    char *bytes; /* NULL for an id that no token has. */
    size_t size;
};

/* GPT-2 spells a byte as itself if that is visible in Latin-1. The others, 0-32, 127-160 and 173,
 * take the characters from 256 on. */
static uint32_t character_of(uint8_t byte) {
    if (byte <= 32)
        return 256U + byte;
    if (byte >= 127 && byte <= 160)
        return 289U + byte - 127;
    return byte == 173 ? 323 : byte;
}

/* -1 if the character spells no byte. */
static int byte_of(uint32_t c) {
    uint32_t byte = c < 256 ? c : c < 289 ? c - 256 : c < 323 ? c - 289 + 127 : 173;
    return character_of((uint8_t)byte) == c ? (int)byte : -1;
}

rumor_status rumor_vocabulary_add(rumor_vocabulary *vocabulary, const json_t *json,
                                  const char *bytes, size_t size, rumor_error *err) {
    json_int_t id = json_integer_value(json);
    if (!json_is_integer(json) || id < 0 || id >= RUMOR_MAX_VOCABULARY)
        return rumor_fail(err, RUMOR_BAD_INPUT, "its id is not a whole number below %d",
                          RUMOR_MAX_VOCABULARY);
    struct rumor_token_bytes *tokens = rumor_array_reserve(
        vocabulary->tokens, &vocabulary->capacity, (size_t)id + 1, sizeof *tokens);
    if (!tokens)
        return rumor_out_of_memory(err);
    vocabulary->tokens = tokens;
    while (vocabulary->size <= (size_t)id)
        tokens[vocabulary->size++] = (struct rumor_token_bytes){0};
    if (tokens[id].bytes)
        return RUMOR_OK;
    tokens[id] = (struct rumor_token_bytes){calloc(size + 1, 1), size};
    if (!tokens[id].bytes)
        return rumor_out_of_memory(err);
    memcpy(tokens[id].bytes, bytes, size);
    return RUMOR_OK;
}

static rumor_status add_piece(rumor_vocabulary *vocabulary, const json_t *id, const char *name,
                              rumor_error *err) {
    char bytes[RUMOR_LONGEST_TOKEN_NAME];
    size_t size = 0;
    if (!strncmp(name, "<0x", 3) && strspn(name + 3, "0123456789ABCDEF") == 2 &&
        !strcmp(name + 5, ">"))
        return rumor_vocabulary_add(vocabulary, id, &(char){(char)strtol(name + 3, NULL, 16)}, 1,
                                    err);
    while (*name) {
        bool is_space = !strncmp(name, RUMOR_METASPACE, strlen(RUMOR_METASPACE));
        bytes[size++] = (char)(is_space ? ' ' : *name);
        name += is_space ? strlen(RUMOR_METASPACE) : 1;
    }
    return rumor_vocabulary_add(vocabulary, id, size ? bytes : "", size, err);
}

static rumor_status add_named(rumor_vocabulary *vocabulary, const json_t *id, const char *name,
                              rumor_error *err) {
    char bytes[RUMOR_LONGEST_TOKEN_NAME];
    size_t length = strlen(name), size = 0;
    if (length > RUMOR_LONGEST_TOKEN_NAME)
        return rumor_fail(err, RUMOR_BAD_INPUT, "longer than the limit of %d bytes",
                          RUMOR_LONGEST_TOKEN_NAME);
    if (!vocabulary->byte_level)
        return add_piece(vocabulary, id, name, err);
    for (size_t at = 0; at < length;) {
        uint32_t c;
        at += rumor_utf8_next(name + at, length - at, &c); /* JSON is valid UTF-8. */
        int byte = byte_of(c);
        if (byte < 0) /* A special token, written as it is. */
            return rumor_vocabulary_add(vocabulary, id, name, length, err);
        bytes[size++] = (char)byte;
    }
    return rumor_vocabulary_add(vocabulary, id, size ? bytes : "", size, err);
}

rumor_status rumor_vocabulary_read(json_t *ids, bool byte_level, rumor_vocabulary *out,
                                   rumor_error *err) {
    *out = (rumor_vocabulary){.ids = json_incref(ids), .byte_level = byte_level};
    if (json_object_size(ids) == 0)
        return rumor_fail(err, RUMOR_BAD_INPUT, "the model has no vocab");
    for (void *at = json_object_iter(ids); at; at = json_object_iter_next(ids, at))
        if (add_named(out, json_object_iter_value(at), json_object_iter_key(at), err) != RUMOR_OK)
            return rumor_wrap(err, "token '%.40s'", json_object_iter_key(at));
    return RUMOR_OK;
}

void rumor_vocabulary_free(rumor_vocabulary *vocabulary) {
    for (size_t id = 0; id < vocabulary->size; id++)
        free(vocabulary->tokens[id].bytes);
    free(vocabulary->tokens);
    json_decref(vocabulary->ids);
}

const char *rumor_vocabulary_bytes(const rumor_vocabulary *vocabulary, uint32_t id, size_t *size) {
    *size = id < vocabulary->size ? vocabulary->tokens[id].size : 0;
    return id < vocabulary->size ? vocabulary->tokens[id].bytes : NULL;
}

uint32_t rumor_vocabulary_named(const rumor_vocabulary *vocabulary, const char *name) {
    const json_t *id = json_object_get(vocabulary->ids, name);
    return id ? (uint32_t)json_integer_value(id) : RUMOR_NO_TOKEN;
}

uint32_t rumor_vocabulary_of_byte(const rumor_vocabulary *vocabulary, uint8_t byte) {
    if (vocabulary->byte_level)
        return rumor_vocabulary_find(vocabulary, &(char){(char)byte}, 1);
    char name[sizeof "<0x00>"];
    snprintf(name, sizeof name, "<0x%02X>", byte);
    return rumor_vocabulary_named(vocabulary, name);
}

uint32_t rumor_vocabulary_find(const rumor_vocabulary *vocabulary, const char *bytes, size_t size) {
    char name[2 * RUMOR_LONGEST_TOKEN_NAME + 1], *end = name;
    if (size > RUMOR_LONGEST_TOKEN_NAME)
        return RUMOR_NO_TOKEN;
    if (!vocabulary->byte_level) {
        const json_t *id = json_object_getn(vocabulary->ids, bytes, size);
        return id ? (uint32_t)json_integer_value(id) : RUMOR_NO_TOKEN;
    }
    for (size_t i = 0; i < size; i++) {
        uint32_t c = character_of((uint8_t)bytes[i]);
        if (c >= 0x80)
            *end++ = (char)(0xc0 | c >> 6);
        *end++ = (char)(c < 0x80 ? c : 0x80 | (c & 0x3f));
    }
    *end = '\0';
    return rumor_vocabulary_named(vocabulary, name);
}
