/* model/data/text/text_source.h: files of text or of token ids, as one stream of tokens. One thread
 * uses a source at a time. */
#pragma once

#include "model/data/common/config.h"
#include "model/data/text/chat/chats.h"
#include "model/data/text/corpus_files.h"
#include "model/data/text/documents.h"
#include "model/data/text/language.h"
#include "model/data/text/token_file.h"

/* All zeros is an empty one. */
typedef struct {
    rumor_token_stream stream; /* Of shards from the start, and of text once it is encoded. */
    char name[256];            /* For people: the first file, and how many follow. */

    rumor_listing paths;
    rumor_token_file *shards;  /* One for each path, */
    rumor_documents documents; /* or else text, and a tokenizer's ids for it. */
    rumor_tokens encoded;
    rumor_chats chats; /* In place of the stream, for conversations under a template. */
} rumor_text_source;

/* Takes over `files`, leaving it empty. `field` is for JSON, and may be NULL. Close `out` even
 * after a failure. */
rumor_status rumor_text_source_open(rumor_listing *files, rumor_text_kind kind, const char *field,
                                    rumor_text_source *out, rumor_warnings *warnings,
                                    rumor_error *err);
void rumor_text_source_close(rumor_text_source *source);

/* Makes the stream anew, unless it is of shards. */
rumor_status rumor_text_source_encode(rumor_text_source *source, const rumor_language *language,
                                      rumor_error *err);

typedef struct {
    uint32_t id;
    const char *path; /* Borrowed. */
    uint64_t index;   /* In that file. */
} rumor_token_place;

/* The place of `id`, which stands at `index` in a stream of shards. */
rumor_token_place rumor_text_source_locate(const rumor_text_source *source, uint32_t id,
                                           uint64_t index);
/* The largest id that a survey of shards finds. */
rumor_token_place rumor_text_source_largest(const rumor_text_source *source);
