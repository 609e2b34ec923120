#include "model/data/text/documents.h"

#include <jansson.h>
#include <string.h>

#include "base/array.h"
#include "base/text.h"
#include "model/data/common/name.h"
#include "model/data/text/chat/records.h"
#include "model/data/text/json_records.h"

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
                      "no field '%s' among {%s}; --label names the one with the text, unless these "
                      "are conversations in a form that rumor does not know",
                      field, others);
}

/* One file's records. */
typedef struct {
    rumor_documents *all;
    const char *field; /* NULL if not given. */
    size_t records, empty, misfits;
    char first_misfits[400];
    bool drops_questions;
} reading;

static rumor_status add_text(reading *r, json_t *record, rumor_error *err) {
    const char *field = r->field ? r->field : "text";
    const json_t *value;
    RUMOR_TRY(find_field(record, field, &value, err));
    if (!json_is_string(value) && !json_is_null(value))
        return rumor_fail(err, RUMOR_BAD_INPUT, "the field '%s' is not a string", field);
    r->empty += is_blank(json_string_value(value), json_string_length(value));
    r->drops_questions |= strcmp(field, "text") != 0 && rumor_record_is_conversation(record);
    return add(r->all, json_string_value(value), json_string_length(value), err);
}

/* A model without a tokenizer has no turns, and learns a conversation as a document. */
static rumor_status add_transcript(rumor_documents *all, const json_t *messages, rumor_error *err) {
    char *text = NULL;
    size_t size = 0;
    FILE *out = open_memstream(&text, &size);
    for (size_t i = 0; out && i < json_array_size(messages); i++) {
        const json_t *message = json_array_get(messages, i);
        const char *role = rumor_message_role(message);
        fprintf(out, "%c%s: %s\n", *role - 'a' + 'A', role + 1,
                json_string_value(json_object_get(message, "content")));
    }
    rumor_status status =
        out && !fclose(out) ? add(all, text, size, err) : rumor_out_of_memory(err);
    free(text);
    return status;
}

static rumor_status add_conversation(reading *r, const json_t *record, const char *place,
                                     rumor_error *err) {
    enum { NAMED = 3 };
    json_t *messages;
    if (rumor_record_read(record, &messages, err) == RUMOR_OK)
        return json_array_append_new(r->all->conversations,
                                     json_pack("{ss so}", "place", place, "messages", messages))
                   ? rumor_out_of_memory(err)
                   : add_transcript(r->all, messages, err);
    if (r->misfits++ < NAMED)
        rumor_text_append(r->first_misfits, sizeof r->first_misfits, "%s%s: %s",
                          r->misfits > 1 ? "; " : "", place, err->message);
    return err->status == RUMOR_BAD_INPUT ? RUMOR_OK : err->status;
}

/* The first record says whether they are conversations. */
static rumor_status add_record(void *context, json_t *record, const char *place, rumor_error *err) {
    reading *r = context;
    rumor_documents *all = r->all;
    r->records++;
    if (!r->field && !all->conversations && !all->count && rumor_record_is_conversation(record) &&
        !(all->conversations = json_array()))
        return rumor_out_of_memory(err);
    return all->conversations ? add_conversation(r, record, place, err) : add_text(r, record, err);
}

static rumor_status add_records(rumor_documents *all, char *text, const char *path,
                                const char *field, rumor_warnings *warnings, rumor_error *err) {
    reading r = {.all = all, .field = field};
    RUMOR_TRY(rumor_json_records_read(text, path, add_record, &r, err));
    if (r.misfits > 0 && r.misfits == r.records)
        return rumor_fail(err, RUMOR_BAD_INPUT, "no record of %s fits: %s", path, r.first_misfits);
    if (r.misfits > 0)
        rumor_warn(warnings, "left out %zu of %zu records: %s", r.misfits, r.records,
                   r.first_misfits);
    if (r.empty > 0)
        rumor_warn(warnings, "%s: left out %zu line%s whose '%s' is empty", path, r.empty,
                   rumor_plural(r.empty), field ? field : "text");
    if (r.drops_questions)
        rumor_warn(warnings,
                   "%s holds conversations, but only their '%s' is learned; without --label they "
                   "are learned whole",
                   path, field);
    return RUMOR_OK;
}

static bool begins_with_conversation(const char *text) {
    json_t *first = json_loads(text, JSON_DISABLE_EOF_CHECK, NULL);
    bool found = rumor_record_is_conversation(first) ||
                 rumor_record_is_conversation(json_array_get(first, 0));
    json_decref(first);
    return found;
}

static rumor_status add_file(rumor_documents *all, rumor_text_file *file, const char *path,
                             bool is_json, const char *field, rumor_warnings *warnings,
                             rumor_error *err) {
    RUMOR_TRY(rumor_text_file_read(path, RUMOR_MAX_TEXT_BYTES, file, err));
    RUMOR_TRY(rumor_text_file_decode(file, path, err));
    if (file->guessed)
        rumor_warn(warnings, "%s is not UTF-8, so it was read as Windows-1252", path);
    if (is_json || all->conversations || (!all->count && begins_with_conversation(file->bytes)))
        return add_records(all, file->bytes, path, field, warnings, err);
    return add(all, file->bytes, file->size, err) == RUMOR_OK ? RUMOR_OK
                                                              : rumor_wrap(err, "%s", path);
}

rumor_status rumor_documents_read(rumor_documents *documents, const char *path, bool is_json,
                                  const char *field, rumor_warnings *warnings, rumor_error *err) {
    rumor_text_file file;
    rumor_status status = add_file(documents, &file, path, is_json, field, warnings, err);
    free(file.bytes);
    return status;
}

rumor_status rumor_documents_encode(const rumor_documents *documents, rumor_tokenizer *tokenizer,
                                    int64_t end_of_text, rumor_tokens *out, rumor_error *err) {
    int64_t start = rumor_tokenizer_start(tokenizer);
    if (end_of_text < 0 && start < 0)
        return rumor_tokenizer_encode(tokenizer, documents->text, documents->size, out, err);
    for (size_t i = 0; i < documents->count; i++) {
        struct rumor_document document = documents->items[i];
        if (i > 0 && end_of_text >= 0 && end_of_text != start)
            RUMOR_TRY(rumor_tokens_append(out, (uint32_t)end_of_text, err));
        if (start >= 0)
            RUMOR_TRY(rumor_tokens_append(out, (uint32_t)start, err));
        RUMOR_TRY(rumor_tokenizer_encode(tokenizer, documents->text + document.start, document.size,
                                         out, err));
    }
    return RUMOR_OK;
}

void rumor_documents_free(rumor_documents *documents) {
    free(documents->text);
    free(documents->items);
    json_decref(documents->conversations);
}
