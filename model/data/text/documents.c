#include "model/data/text/documents.h"

#include <jansson.h>
#include <string.h>

#include "base/array.h"
#include "base/text.h"
#include "model/data/common/name.h"

struct rumor_document {
    size_t start, size;
};

static bool is_blank(const char *text, size_t size) {
    while (size > 0 && strchr(" \t\r\n", text[size - 1]))
        size--;
    return size == 0;
}

/* Turns CRLF and CR into LF, so that a text is the same whichever system saved it. */
static size_t copy_lines(char *out, const char *text, size_t size) {
    size_t used = 0;
    for (size_t i = 0; i < size; i++) {
        if (text[i] != '\r')
            out[used++] = text[i];
        else if (i + 1 == size || text[i + 1] != '\n')
            out[used++] = '\n';
    }
    return used;
}

static rumor_status add(rumor_documents *all, const char *text, size_t size, rumor_error *err) {
    if (is_blank(text, size))
        return RUMOR_OK;
    if (all->size + size > RUMOR_MAX_TEXT_BYTES)
        return rumor_fail(err, RUMOR_BAD_INPUT,
                          "more than the limit of %d GiB of text in all; token shards have none",
                          RUMOR_MAX_TEXT_GIB);
    char *joined = rumor_array_reserve(all->text, &all->text_capacity, all->size + 2 + size, 1);
    if (!joined)
        return rumor_out_of_memory(err);
    all->text = joined;
    struct rumor_document *items =
        rumor_array_reserve(all->items, &all->capacity, all->count + 1, sizeof *items);
    if (!items)
        return rumor_out_of_memory(err);
    all->items = items;

    while (all->size > 0 && (joined[all->size - 1] != '\n' || joined[all->size - 2] != '\n'))
        joined[all->size++] = '\n';
    size = copy_lines(joined + all->size, text, size);
    items[all->count++] = (struct rumor_document){all->size, size};
    all->size += size;
    return RUMOR_OK;
}

/* By its exact name, or else as the names of columns match. */
static rumor_status find_field(json_t *record, const char *field, const json_t **out,
                               rumor_error *err) {
    *out = json_object_get(record, field);
    if (*out)
        return RUMOR_OK;
    char others[200] = "";
    for (void *at = json_object_iter(record); at; at = json_object_iter_next(record, at)) {
        const char *key = json_object_iter_key(at);
        *out = json_object_iter_value(at);
        if (rumor_name_equal(key, field))
            return RUMOR_OK;
        rumor_text_append(others, sizeof others, "%s%s", *others ? ", " : "", key);
    }
    return rumor_fail(err, RUMOR_BAD_INPUT,
                      "no field '%s' among {%s}; --label names the one with the text", field,
                      others);
}

static rumor_status add_record(rumor_documents *all, json_t *record, const char *field,
                               rumor_error *err) {
    const json_t *value;
    RUMOR_TRY(find_field(record, field, &value, err));
    if (!json_is_string(value) && !json_is_null(value))
        return rumor_fail(err, RUMOR_BAD_INPUT, "the field '%s' is not a string", field);
    return add(all, json_string_value(value), json_string_length(value), err);
}

/* 0xd800 or 0xdc00 if `at` is the escape of the first or second half of a surrogate pair. */
static unsigned surrogate_at(const char *at) {
    if (strncasecmp(at, "\\ud", 3) != 0 || strnlen(at + 3, 3) < 3)
        return 0;
    return strchr("89abAB", at[3]) ? 0xd800 : strchr("cdefCDEF", at[3]) ? 0xdc00 : 0;
}

/* Python's json module writes two things that are not JSON. NaN and Infinity become empty strings,
 * and half of a surrogate pair, as in a text that was cut within an emoji, becomes U+FFFD. */
static void mend_python(char *line) {
    enum { ESCAPE = sizeof "\\ufffd" - 1 };
    static const char *const words[] = {"NaN", "Infinity", "-Infinity"};
    bool quoted = false;
    for (char *at = line; *at; at++) {
        if (surrogate_at(at) == 0xd800 && surrogate_at(at + ESCAPE) == 0xdc00)
            at += ESCAPE;
        else if (surrogate_at(at))
            memcpy(at, "\\ufffd", ESCAPE); // NOLINT(bugprone-not-null-terminated-result)
        for (size_t i = 0; i < RUMOR_COUNT(words) && !quoted; i++) {
            if (strncmp(at, words[i], strlen(words[i])) == 0) {
                memset(at, ' ', strlen(words[i]));
                at[0] = at[1] = '"';
            }
        }
        quoted ^= *at == '"';
        at += *at == '\\' && at[1];
    }
}

static rumor_status add_line(rumor_documents *all, char *line, const char *field,
                             rumor_error *err) {
    /* As reals, since another field may hold a hash that overflows an integer. */
    size_t flags = JSON_ALLOW_NUL | JSON_DECODE_INT_AS_REAL;
    if (line[strspn(line, " \t")] == '[')
        return rumor_fail(
            err, RUMOR_BAD_INPUT,
            "an array, but each line must be one JSON object, as jq -c '.[]' writes them");
    json_error_t cause;
    json_t *record = json_loads(line, flags, &cause);
    if (!record) {
        mend_python(line);
        record = json_loads(line, flags, &cause);
    }
    if (!record)
        return rumor_fail(err, RUMOR_BAD_INPUT, "each line must be one JSON object: %s",
                          cause.text);
    rumor_status status = add_record(all, record, field, err);
    json_decref(record);
    return status;
}

static rumor_status add_lines(rumor_documents *all, char *text, const char *path, const char *field,
                              rumor_warnings *warnings, rumor_error *err) {
    size_t records = 0, before = all->count;
    for (size_t line = 1; *text; line++) {
        size_t size = strcspn(text, "\r\n");
        char *next = text + size;
        next += *next == '\r';
        next += *next == '\n';
        text[size] = '\0';
        if (!is_blank(text, size)) {
            if (add_line(all, text, field, err) != RUMOR_OK)
                return rumor_wrap(err, "%s:%zu", path, line);
            records++;
        }
        text = next;
    }
    size_t empty = records - (all->count - before);
    if (empty > 0)
        rumor_warn(warnings, "%s: left out %zu line%s whose '%s' is empty", path, empty,
                   rumor_plural(empty), field);
    return RUMOR_OK;
}

static rumor_status add_file(rumor_documents *all, rumor_text_file *file, const char *path,
                             const char *field, rumor_warnings *warnings, rumor_error *err) {
    RUMOR_TRY(rumor_text_file_read(path, RUMOR_MAX_TEXT_BYTES, file, err));
    RUMOR_TRY(rumor_text_file_decode(file, path, err));
    if (file->guessed)
        rumor_warn(warnings, "%s is not UTF-8, so it was read as Windows-1252", path);
    if (field)
        return add_lines(all, file->bytes, path, field, warnings, err);
    return add(all, file->bytes, file->size, err) == RUMOR_OK ? RUMOR_OK
                                                              : rumor_wrap(err, "%s", path);
}

rumor_status rumor_documents_read(rumor_documents *documents, const char *path, const char *field,
                                  rumor_warnings *warnings, rumor_error *err) {
    rumor_text_file file;
    rumor_status status = add_file(documents, &file, path, field, warnings, err);
    free(file.bytes);
    return status;
}

rumor_status rumor_documents_encode(const rumor_documents *documents, rumor_tokenizer *tokenizer,
                                    int64_t end_of_text, rumor_tokens *out, rumor_error *err) {
    if (end_of_text < 0)
        return rumor_tokenizer_encode(tokenizer, documents->text, documents->size, out, err);
    for (size_t i = 0; i < documents->count; i++) {
        struct rumor_document document = documents->items[i];
        if (i > 0)
            RUMOR_TRY(rumor_tokens_append(out, (uint32_t)end_of_text, err));
        RUMOR_TRY(rumor_tokenizer_encode(tokenizer, documents->text + document.start, document.size,
                                         out, err));
    }
    return RUMOR_OK;
}

void rumor_documents_free(rumor_documents *documents) {
    free(documents->text);
    free(documents->items);
}
