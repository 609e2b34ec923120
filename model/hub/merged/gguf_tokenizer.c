#include "model/hub/merged/gguf_tokenizer.h"

#include <stdlib.h>

#include "base/text.h"
#include "base/util.h"
#include "model/data/text/bpe/json.h"

typedef enum { NORMAL = 1, UNKNOWN, CONTROL, USER_DEFINED, UNUSED, BYTE } token_kind;

typedef struct {
    const char *name; /* NULL for an id without a token. */
    token_kind kind;
    float score; /* SentencePiece merges first what makes the token with the highest. */
} token;

#define WORDS(digits)                                                                              \
    "(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\\r\\n\\p{L}\\p{N}]?\\p{L}+|" digits                           \
    "| ?[^\\s\\p{L}\\p{N}]+[\\r\\n]*|\\s*[\\r\\n]+|\\s+(?!\\S)|\\s+"

/* A pre-tokenizer's steps, as `outline` spells them. */
static const char *const SPLITTERS[][2] = {
    {"ByteLevel words;", "gpt-2"},
    {"Digits each;ByteLevel words;", "smollm"},
    {"Split " WORDS("\\p{N}{1,3}") ";ByteLevel ;", "smaug-bpe"},
    {"Split " WORDS("\\p{N}") ";ByteLevel ;", "qwen2"},
};

static void outline(const json_t *step, char *out, size_t size) {
    const json_t *steps = json_object_get(step, "pretokenizers");
    for (size_t i = 0; i < json_array_size(steps); i++)
        outline(json_array_get(steps, i), out, size);
    if (!steps)
        rumor_text_append(out, size, "%s %s%s%s%s;", rumor_json_string(step, "type"),
                          rumor_json_string(json_object_get(step, "pattern"), "Regex"),
                          rumor_json_flag(step, "individual_digits", false) ? "each" : "",
                          rumor_json_has_type(step, "ByteLevel") &&
                                  rumor_json_flag(step, "use_regex", true)
                              ? "words"
                              : "",
                          rumor_json_flag(step, "add_prefix_space", false) ? " spaced" : "");
}

static const char *splitter_of(const json_t *json) {
    char steps[512] = "";
    outline(json_object_get(json, "pre_tokenizer"), steps, sizeof steps);
    bool whole_words_first =
        rumor_json_flag(json_object_get(json, "model"), "ignore_merges", false);
    for (size_t i = 0; i < RUMOR_COUNT(SPLITTERS); i++)
        if (!strcmp(steps, SPLITTERS[i][0]))
            return whole_words_first && !strcmp(SPLITTERS[i][1], "smaug-bpe") ? "llama-bpe"
                                                                              : SPLITTERS[i][1];
    return NULL;
}

static bool puts_space_first(const json_t *json) {
    const json_t *step = json_object_get(json, "pre_tokenizer");
    const json_t *normalizers = json_object_get(json_object_get(json, "normalizer"), "normalizers");
    return rumor_json_has_type(json_array_get(normalizers, 0), "Prepend") ||
           (rumor_json_has_type(step, "Metaspace") &&
            rumor_json_flag(step, "add_prefix_space", true) &&
            strcmp(rumor_json_string(step, "prepend_scheme"), "never") != 0);
}

/* The halves of a merge, with `between` them. Free it. NULL without memory. */
static char *spell_merge(const json_t *merge, const char *between) {
    const char *left = json_string_value(json_is_array(merge) ? json_array_get(merge, 0) : merge);
    const char *right = json_string_value(json_array_get(merge, 1));
    int length = (int)(right ? strlen(left) : strcspn(left, " "));
    char *text;
    return asprintf(&text, "%.*s%s%s", length, left, between, right ? right : left + length + 1) < 0
               ? NULL
               : text;
}

static void list_tokens(const json_t *json, bool has_bytes, token *tokens, size_t count) {
    json_t *model = json_object_get(json, "model"), *id;
    const json_t *added = json_object_get(json, "added_tokens");
    const char *name, *unknown = rumor_json_string(model, "unk_token");
    json_object_foreach(json_object_get(model, "vocab"), name, id) {
        bool is_byte = has_bytes && !strncmp(name, "<0x", 3) && strlen(name) == strlen("<0x00>");
        if ((size_t)json_integer_value(id) < count)
            tokens[json_integer_value(id)] = (token){name, is_byte ? BYTE : NORMAL, -1e9F};
    }
    for (size_t i = 0; i < json_array_size(added); i++) {
        const json_t *entry = json_array_get(added, i);
        size_t at = (size_t)json_integer_value(json_object_get(entry, "id"));
        name = rumor_json_string(entry, "content");
        token_kind kind = rumor_json_flag(entry, "special", false) ? CONTROL : USER_DEFINED;
        if (at < count && tokens[at].kind != BYTE)
            tokens[at] = (token){name, !strcmp(name, unknown) ? UNKNOWN : kind, 0};
    }
}

static rumor_status put_scores(rumor_gguf_metadata *m, const json_t *model, token *tokens,
                               size_t count, rumor_error *err) {
    const json_t *merges = json_object_get(model, "merges");
    for (size_t rank = json_array_size(merges); rank-- > 0;) {
        char *name = spell_merge(json_array_get(merges, rank), "");
        if (!name)
            return rumor_out_of_memory(err);
        size_t id =
            (size_t)json_integer_value(json_object_get(json_object_get(model, "vocab"), name));
        free(name);
        if (id < count)
            tokens[id].score = -(float)rank;
    }
    rumor_gguf_array(m, "ggml.scores", RUMOR_GGUF_F32, count);
    for (size_t i = 0; i < count; i++)
        RUMOR_GGUF_PUT(m->file, float, tokens[i].score);
    return RUMOR_OK;
}

static rumor_status put_merges(rumor_gguf_metadata *m, const json_t *model, rumor_error *err) {
    const json_t *merges = json_object_get(model, "merges");
    rumor_gguf_array(m, "ggml.merges", RUMOR_GGUF_STRING, json_array_size(merges));
    for (size_t i = 0; i < json_array_size(merges); i++) {
        char *pair = spell_merge(json_array_get(merges, i), " ");
        if (!pair)
            return rumor_out_of_memory(err);
        rumor_gguf_put_text(m->file, pair);
        free(pair);
    }
    return RUMOR_OK;
}

static void put_tokens(rumor_gguf_metadata *m, const token *tokens, size_t count) {
    rumor_gguf_array(m, "ggml.tokens", RUMOR_GGUF_STRING, count);
    for (size_t i = 0; i < count; i++) {
        char padding[32];
        snprintf(padding, sizeof padding, "[PAD%zu]", i);
        rumor_gguf_put_text(m->file, tokens[i].name ? tokens[i].name : padding);
    }
    rumor_gguf_array(m, "ggml.token_type", RUMOR_GGUF_I32, count);
    for (size_t i = 0; i < count; i++)
        RUMOR_GGUF_PUT(m->file, uint32_t, tokens[i].name ? tokens[i].kind : UNUSED);
}

static void put_special_tokens(rumor_gguf_metadata *m, const rumor_gguf_tokenizer *t) {
    int64_t end = t->end_of_text >= 0 ? t->end_of_text : t->end_of_turn;
    int64_t start = t->start >= 0 ? t->start : end;
    rumor_gguf_flag(m, "ggml.add_bos_token", t->start >= 0);
    if (start >= 0)
        rumor_gguf_whole(m, "ggml.bos_token_id", (size_t)start);
    if (end >= 0)
        rumor_gguf_whole(m, "ggml.eos_token_id", (size_t)end);
    if (t->end_of_turn >= 0)
        rumor_gguf_whole(m, "ggml.eot_token_id", (size_t)t->end_of_turn);
    if (t->chat_template)
        rumor_gguf_text(m, "chat_template", t->chat_template);
}

rumor_status rumor_gguf_describe_tokenizer(rumor_gguf_metadata *metadata,
                                           const rumor_gguf_tokenizer *tokenizer, size_t vocabulary,
                                           rumor_error *err) {
    const json_t *model = json_object_get(tokenizer->json, "model");
    const char *splitter = splitter_of(tokenizer->json);
    bool is_sentencepiece = !splitter && rumor_json_flag(model, "byte_fallback", false);
    if (!splitter && !is_sentencepiece)
        return rumor_fail(
            err, RUMOR_BAD_INPUT,
            "rumor does not know llama.cpp's name for this tokenizer's pre_tokenizer; export a "
            "folder, and try llama.cpp's convert_hf_to_gguf.py on it");
    token *tokens = calloc(vocabulary, sizeof *tokens);
    if (!tokens)
        return rumor_out_of_memory(err);
    list_tokens(tokenizer->json, is_sentencepiece, tokens, vocabulary);
    metadata->scope = "tokenizer";
    rumor_gguf_text(metadata, "ggml.model", is_sentencepiece ? "llama" : "gpt2");
    rumor_gguf_text(metadata, "ggml.pre", is_sentencepiece ? "default" : splitter);
    rumor_gguf_flag(metadata, "ggml.add_space_prefix", puts_space_first(tokenizer->json));
    put_special_tokens(metadata, tokenizer);
    put_tokens(metadata, tokens, vocabulary);
    rumor_status status = is_sentencepiece ? put_scores(metadata, model, tokens, vocabulary, err)
                                           : put_merges(metadata, model, err);
    free(tokens);
    return status;
}
