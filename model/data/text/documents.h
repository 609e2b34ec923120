/* model/data/text/documents.h: the text of plain and JSON files, in memory as UTF-8 with LF line
 * ends. One thread uses it at a time. */
#pragma once

#include <jansson.h>

#include "model/data/common/text_file.h"
#include "model/data/common/warnings.h"
#include "model/data/text/tokenizer.h"

/* All zeros is empty. */
typedef struct {
    char *text; /* The documents, with a blank line between each two. */
    size_t size, text_capacity;
    struct rumor_document *items;
    size_t count, capacity;
    json_t *conversations; /* If that is what they are: a list of {"place", "messages"}. */
} rumor_documents;

/* Adds a file as one document or, if it `is_json`, each of its records: their `field`, or without
 * one a conversation or their "text". Errors and warnings name the file. */
rumor_status rumor_documents_read(rumor_documents *documents, const char *path, bool is_json,
                                  const char *field, rumor_warnings *warnings, rumor_error *err);
/* Appends the ids of them all, each after the tokenizer's start token, and parted by `end_of_text`.
 * With neither, blank lines part them. */
rumor_status rumor_documents_encode(const rumor_documents *documents, rumor_tokenizer *tokenizer,
                                    int64_t end_of_text, rumor_tokens *out, rumor_error *err);
void rumor_documents_free(rumor_documents *documents);
