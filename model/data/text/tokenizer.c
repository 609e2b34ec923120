/* Text takes the same steps as in the `tokenizers` library: added tokens are picked out of it, the
 * rest is normalised, the added tokens that ask for that are picked out, the rest is split into
 * words, and each word's bytes are merged. */
#include "model/data/text/tokenizer.h"

#include "base/array.h"
#include "base/text.h"
#include "model/data/common/text_file.h"
#include "model/data/text/bpe/added.h"
#include "model/data/text/bpe/json.h"
#include "model/data/text/bpe/merges.h"
#include "model/data/text/bpe/normalizer.h"
#include "model/data/text/bpe/splitter.h"

enum { LARGEST_FILE_MIB = 128 };

struct rumor_tokenizer {
    rumor_added raw_tokens, normal_tokens;
    json_t *normalizer;
    rumor_splitter *splitter;
    rumor_vocabulary vocabulary;
    rumor_merges merges;
    int64_t start;
    rumor_tokens *out; /* While it encodes, */
    size_t first;      /* the ids from this one on. */
};

static rumor_status check_model(const json_t *model, rumor_error *err) {
    if (!json_is_object(model))
        return rumor_fail(err, RUMOR_BAD_INPUT, "it has no \"model\", so it is no tokenizer.json");
    const char *type = rumor_json_string(model, "type");
    if (!*type) /* Early versions did not write it. */
        type = json_object_get(model, "merges")                 ? "BPE"
               : json_is_array(json_object_get(model, "vocab")) ? "Unigram"
                                                                : "WordPiece";
    if (strcmp(type, "BPE") != 0)
        return rumor_unsupported(err, "the model '%s'%s", type,
                                 strcmp(type, "Unigram") == 0 ? " (SentencePiece's)" : "");
    if (json_number_value(json_object_get(model, "dropout")) > 0)
        return rumor_unsupported(err, "BPE with %s", "dropout");
    static const char *const affixes[] = {"continuing_subword_prefix", "end_of_word_suffix"};
    for (size_t i = 0; i < RUMOR_COUNT(affixes); i++)
        if (*rumor_json_string(model, affixes[i]))
            return rumor_unsupported(err, "BPE with %s", affixes[i]);
    return RUMOR_OK;
}

typedef struct {
    rumor_added *set;
    const json_t *entry;
} insertion;

static rumor_status insert(void *context, const char *text, size_t size, rumor_error *err) {
    const insertion *wanted = context;
    return !size ? RUMOR_OK : rumor_added_insert(wanted->set, text, size, wanted->entry, err);
}

static rumor_status read_added_token(rumor_tokenizer *tokenizer, const json_t *entry,
                                     rumor_error *err) {
    const char *text = rumor_json_string(entry, "content");
    size_t size = strlen(text);
    if (size == 0 || size > RUMOR_LONGEST_TOKEN_NAME)
        return rumor_fail(err, RUMOR_BAD_INPUT, "its content must have 1 to %d bytes",
                          RUMOR_LONGEST_TOKEN_NAME);
    RUMOR_TRY(rumor_vocabulary_add(&tokenizer->vocabulary, json_object_get(entry, "id"), text, size,
                                   err));
    if (!rumor_json_flag(entry, "normalized", false))
        return rumor_added_insert(&tokenizer->raw_tokens, text, size, entry, err);
    return rumor_normalize(tokenizer->normalizer, text, size, insert,
                           &(insertion){&tokenizer->normal_tokens, entry}, err);
}

/* The id that a "post_processor" puts before a single text, or -1. */
static int64_t read_start(const json_t *json) {
    const json_t *list = json_object_get(json, "processors");
    for (size_t i = 0; i < json_array_size(list); i++) {
        int64_t start = read_start(json_array_get(list, i));
        if (start >= 0)
            return start;
    }
    const json_t *first = json_array_get(json_object_get(json, "single"), 0);
    const char *name = rumor_json_string(json_object_get(first, "SpecialToken"), "id");
    const json_t *special = json_object_get(json_object_get(json, "special_tokens"), name);
    const json_t *id = special ? json_array_get(json_object_get(special, "ids"), 0)
                               : json_array_get(json_object_get(json, "cls"), 1); /* RoBERTa's. */
    return json_is_integer(id) ? json_integer_value(id) : -1;
}

static rumor_status read_json(rumor_tokenizer *tokenizer, const json_t *json, rumor_error *err) {
    const json_t *model = json_object_get(json, "model");
    RUMOR_TRY(check_model(model, err));
    RUMOR_TRY(
        rumor_splitter_read(json_object_get(json, "pre_tokenizer"), &tokenizer->splitter, err));
    tokenizer->normalizer = json_incref(json_object_get(json, "normalizer"));
    RUMOR_TRY(rumor_normalizer_check(tokenizer->normalizer, err));
    bool byte_level = rumor_splitter_is_byte_level(tokenizer->splitter);
    if (!byte_level && !rumor_json_flag(model, "byte_fallback", false))
        return rumor_unsupported(err, "BPE without a ByteLevel pre-tokenizer or %s",
                                 "byte_fallback");
    RUMOR_TRY(rumor_vocabulary_read(json_object_get(model, "vocab"), byte_level,
                                    &tokenizer->vocabulary, err));
    RUMOR_TRY(rumor_merges_read(model, &tokenizer->vocabulary, &tokenizer->merges, err));
    const json_t *added = json_object_get(json, "added_tokens");
    for (size_t i = 0; i < json_array_size(added); i++)
        if (read_added_token(tokenizer, json_array_get(added, i), err) != RUMOR_OK)
            return rumor_wrap(err, "added token %zu", i + 1);
    rumor_added_finish(&tokenizer->raw_tokens);
    rumor_added_finish(&tokenizer->normal_tokens);
    tokenizer->start = read_start(json_object_get(json, "post_processor"));
    if (tokenizer->start < -1 || tokenizer->start >= (int64_t)tokenizer->vocabulary.size)
        return rumor_fail(err, RUMOR_BAD_INPUT,
                          "the post-processor's first token is not in the vocab");
    return RUMOR_OK;
}

static rumor_status read_file(rumor_tokenizer *tokenizer, const char *path, rumor_text_file *file,
                              rumor_error *err) {
    RUMOR_TRY(rumor_text_file_read(path, (size_t)LARGEST_FILE_MIB << 20, file, err));
    RUMOR_TRY(rumor_text_file_decode(file, path, err));
    json_error_t cause;
    json_t *json = json_loadb(file->bytes, file->size, 0, &cause);
    if (!json)
        return rumor_fail(err, RUMOR_BAD_INPUT, "%s:%d: not JSON: %s", path, cause.line,
                          cause.text);
    rumor_status status = read_json(tokenizer, json, err);
    json_decref(json);
    return status == RUMOR_OK ? RUMOR_OK : rumor_wrap(err, "%s", path);
}

rumor_status rumor_tokenizer_open(const char *path, rumor_tokenizer **out, rumor_error *err) {
    *out = calloc(1, sizeof **out);
    if (!*out)
        return rumor_out_of_memory(err);
    rumor_text_file file;
    rumor_status status = read_file(*out, path, &file, err);
    free(file.bytes);
    if (status != RUMOR_OK) {
        rumor_text_clean(err->message); /* It quotes the file, which may come from a peer. */
        rumor_tokenizer_close(*out);
        *out = NULL;
    }
    return status;
}

void rumor_tokenizer_close(rumor_tokenizer *tokenizer) {
    if (!tokenizer)
        return;
    rumor_added_free(&tokenizer->raw_tokens);
    rumor_added_free(&tokenizer->normal_tokens);
    json_decref(tokenizer->normalizer);
    rumor_splitter_free(tokenizer->splitter);
    rumor_merges_free(&tokenizer->merges);
    rumor_vocabulary_free(&tokenizer->vocabulary);
    free(tokenizer);
}

size_t rumor_tokenizer_size(const rumor_tokenizer *tokenizer) {
    return tokenizer->vocabulary.size;
}

int64_t rumor_tokenizer_start(const rumor_tokenizer *tokenizer) {
    return tokenizer->start;
}

bool rumor_tokenizer_is_added(const rumor_tokenizer *tokenizer, uint32_t id) {
    return rumor_added_has(&tokenizer->raw_tokens, id) ||
           rumor_added_has(&tokenizer->normal_tokens, id);
}

const char *rumor_tokenizer_bytes(const rumor_tokenizer *tokenizer, uint32_t id, size_t *size) {
    return rumor_vocabulary_bytes(&tokenizer->vocabulary, id, size);
}

/* The steps, from the last to the first. */

static rumor_status merge_word(void *context, const char *text, size_t size, rumor_error *err) {
    rumor_tokenizer *tokenizer = context;
    return rumor_merges_apply(&tokenizer->merges, text, size, tokenizer->out, err);
}

static rumor_status split_words(void *context, const char *text, size_t size, rumor_error *err) {
    rumor_tokenizer *tokenizer = context;
    return rumor_splitter_run(tokenizer->splitter, text, size,
                              tokenizer->out->count == tokenizer->first, merge_word, tokenizer,
                              err);
}

static rumor_status extract_normal(void *context, const char *text, size_t size, rumor_error *err) {
    rumor_tokenizer *tokenizer = context;
    return rumor_added_extract(&tokenizer->normal_tokens, text, size, tokenizer->out, split_words,
                               tokenizer, err);
}

static rumor_status normalise_piece(void *context, const char *text, size_t size,
                                    rumor_error *err) {
    const rumor_tokenizer *tokenizer = context;
    return rumor_normalize(tokenizer->normalizer, text, size, extract_normal, context, err);
}

rumor_status rumor_tokenizer_encode(rumor_tokenizer *tokenizer, const char *text, size_t size,
                                    rumor_tokens *out, rumor_error *err) {
    for (size_t at = 0, length; at < size; at += length) {
        length = rumor_utf8_next(text + at, size - at, &(uint32_t){0});
        if (length == 0)
            return rumor_fail(err, RUMOR_BAD_INPUT, "the text is not UTF-8 at byte %zu", at + 1);
    }
    tokenizer->out = out;
    tokenizer->first = out->count;
    return rumor_added_extract(&tokenizer->raw_tokens, text, size, out, normalise_piece, tokenizer,
                               err);
}
