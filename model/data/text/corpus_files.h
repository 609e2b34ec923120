/* model/data/text/corpus_files.h: whether a path holds text, and in which files. docs/data.md gives
 * the rules. Any thread. */
#pragma once

#include <stdbool.h>

#include "model/data/common/listing.h"
#include "model/data/common/warnings.h"

/* In a folder with several kinds, the last of these is read. */
typedef enum {
    RUMOR_NOT_TEXT,
    RUMOR_PLAIN_TEXT,
    RUMOR_JSON_LINES,
    RUMOR_TOKEN_SHARDS
} rumor_text_kind;

typedef struct {
    rumor_text_kind kind;
    rumor_listing train, test; /* One may be empty. */
} rumor_corpus_files;

/* What to make of a single file that may as well be a table: a .txt, or one of no known name. */
typedef enum {
    RUMOR_UNCLEAR_BY_CONTENT,
    RUMOR_UNCLEAR_AS_TEXT,
    RUMOR_UNCLEAR_AS_TABLE
} rumor_unclear_rule;

/* Free `out` even after a failure. */
rumor_status rumor_corpus_files_find(const char *path, rumor_unclear_rule rule,
                                     rumor_corpus_files *out, rumor_warnings *warnings,
                                     rumor_error *err);
void rumor_corpus_files_free(rumor_corpus_files *files);
