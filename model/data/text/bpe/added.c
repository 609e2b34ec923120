#include "model/data/text/bpe/added.h"

#include <utf8proc.h>

#include "base/array.h"
#include "base/text.h"
#include "model/data/text/bpe/json.h"

typedef struct rumor_added_token {
    char *text;
    size_t size;
    uint32_t id;
    bool single_word;    /* Only where no letter or digit touches it. */
    bool lstrip, rstrip; /* It swallows the white space before or after it. */
} token;

rumor_status rumor_added_insert(rumor_added *set, const char *text, size_t size,
                                const json_t *entry, rumor_error *err) {
    token *tokens =
        rumor_array_reserve(set->tokens, &set->capacity, set->count + 1, sizeof *tokens);
    if (!tokens)
        return rumor_out_of_memory(err);
    set->tokens = tokens;
    char *copy = malloc(size);
    if (!copy)
        return rumor_out_of_memory(err);
    tokens[set->count++] = (token){.text = memcpy(copy, text, size),
                                   .size = size,
                                   .id = (uint32_t)json_integer_value(json_object_get(entry, "id")),
                                   .single_word = rumor_json_flag(entry, "single_word", false),
                                   .lstrip = rumor_json_flag(entry, "lstrip", false),
                                   .rstrip = rumor_json_flag(entry, "rstrip", false)};
    return RUMOR_OK;
}

/* By the first byte, and then the longest first. */
static int compare_tokens(const void *a, const void *b) {
    const token *x = a, *y = b;
    int order = memcmp(x->text, y->text, 1);
    return order ? order : (x->size < y->size) - (x->size > y->size);
}

void rumor_added_finish(rumor_added *set) {
    if (set->count > 1)
        qsort(set->tokens, set->count, sizeof *set->tokens, compare_tokens);
    for (size_t byte = 0, i = 0; byte < RUMOR_COUNT(set->first); byte++) {
        while (i < set->count && (uint8_t)set->tokens[i].text[0] < byte)
            i++;
        set->first[byte] = i;
    }
}

void rumor_added_free(rumor_added *set) {
    for (size_t i = 0; i < set->count; i++)
        free(set->tokens[i].text);
    free(set->tokens);
}

bool rumor_added_has(const rumor_added *set, uint32_t id) {
    for (size_t i = 0; i < set->count; i++)
        if (set->tokens[i].id == id)
            return true;
    return false;
}

static bool is_space(uint32_t c) {
    utf8proc_category_t kind = utf8proc_category((utf8proc_int32_t)c);
    return (c >= '\t' && c <= '\r') || c == 0x85 ||
           (kind >= UTF8PROC_CATEGORY_ZS && kind <= UTF8PROC_CATEGORY_ZP);
}

/* Unicode's \w: letters, marks, digits, connectors such as _, the joiners, and circled letters. */
static bool is_word(uint32_t c) {
    utf8proc_category_t kind = utf8proc_category((utf8proc_int32_t)c);
    return (kind >= UTF8PROC_CATEGORY_LU && kind <= UTF8PROC_CATEGORY_NL) ||
           kind == UTF8PROC_CATEGORY_PC || c == 0x200c || c == 0x200d ||
           (c >= 0x24b6 && c <= 0x24e9);
}

typedef bool character_test(uint32_t c);

/* The length of the character that starts at `at` if it passes the test, or else 0. */
static size_t after(const char *at, const char *end, character_test *test) {
    uint32_t c;
    size_t length = at < end ? rumor_utf8_next(at, (size_t)(end - at), &c) : 0;
    return length > 0 && test(c) ? length : 0;
}

/* The same for the one that ends at `at`. */
static size_t before(const char *start, const char *at, character_test *test) {
    const char *first = at;
    while (first > start && (*--first & 0xc0) == 0x80)
        continue;
    return after(first, at, test);
}

static const token *longest_at(const rumor_added *set, const char *at, const char *end) {
    for (size_t i = set->first[(uint8_t)*at]; i < set->first[(uint8_t)*at + 1]; i++) {
        const token *candidate = &set->tokens[i];
        if (candidate->size <= (size_t)(end - at) &&
            memcmp(candidate->text, at, candidate->size) == 0)
            return candidate;
    }
    return NULL;
}

rumor_status rumor_added_extract(const rumor_added *set, const char *text, size_t size,
                                 rumor_tokens *out, rumor_word_sink *sink, void *context,
                                 rumor_error *err) {
    const char *done = text, *end = text + size;
    for (const char *at = text; at < end;) {
        const token *found = longest_at(set, at, end);
        const char *start = at;
        at += found ? found->size : 1;
        if (!found ||
            (found->single_word && (before(text, start, is_word) || after(at, end, is_word))))
            continue;
        for (size_t space; found->lstrip && (space = before(done, start, is_space));)
            start -= space;
        if (start > done)
            RUMOR_TRY(sink(context, done, (size_t)(start - done), err));
        RUMOR_TRY(rumor_tokens_append(out, found->id, err));
        done = at;
        for (size_t space; found->rstrip && (space = after(done, end, is_space));)
            done += space;
    }
    return done < end ? sink(context, done, (size_t)(end - done), err) : RUMOR_OK;
}
