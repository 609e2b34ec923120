#include "model/data/text/text_source.h"

#include <stdlib.h>

#include "base/text.h"

static rumor_status map_shards(rumor_text_source *source, rumor_error *err) {
    source->shards = calloc(source->paths.count, sizeof *source->shards);
    if (!source->shards)
        return rumor_out_of_memory(err);
    for (size_t i = 0; i < source->paths.count; i++) {
        RUMOR_TRY(rumor_token_file_open(source->paths.paths[i], &source->shards[i], err));
        RUMOR_TRY(rumor_token_stream_append(&source->stream, source->shards[i].run, err));
    }
    return RUMOR_OK;
}

rumor_status rumor_text_source_open(rumor_listing *files, rumor_text_kind kind, const char *field,
                                    rumor_text_source *out, rumor_warnings *warnings,
                                    rumor_error *err) {
    *out = (rumor_text_source){.paths = *files};
    *files = (rumor_listing){0};
    size_t count = out->paths.count;
    rumor_text_append(out->name, sizeof out->name, "%s", out->paths.paths[0]);
    if (count > 1)
        rumor_text_append(out->name, sizeof out->name, " and %zu more", count - 1);
    if (kind == RUMOR_TOKEN_SHARDS)
        return map_shards(out, err);
    for (size_t i = 0; i < count; i++)
        RUMOR_TRY(rumor_documents_read(&out->documents, out->paths.paths[i],
                                       kind == RUMOR_JSON_LINES, field, warnings, err));
    if (out->documents.count == 0)
        return rumor_fail(err, RUMOR_BAD_INPUT, "%s: empty; there is no text", out->name);
    return RUMOR_OK;
}

void rumor_text_source_close(rumor_text_source *source) {
    for (size_t i = 0; source->shards && i < source->paths.count; i++)
        rumor_token_file_close(&source->shards[i]);
    free(source->shards);
    rumor_listing_free(&source->paths);
    rumor_documents_free(&source->documents);
    free(source->encoded.ids);
    rumor_chats_free(&source->chats);
    free(source->stream.runs);
}

rumor_status rumor_text_source_encode(rumor_text_source *source, const rumor_language *language,
                                      rumor_error *err) {
    if (source->shards)
        return RUMOR_OK;
    source->stream.count = source->stream.run_count = source->encoded.count = 0;
    rumor_token_run run = {source->documents.text, 1, source->documents.size};
    if (language->tokenizer) {
        if (rumor_documents_encode(&source->documents, language->tokenizer, language->end_of_text,
                                   &source->encoded, err) != RUMOR_OK)
            return rumor_wrap(err, "%s", source->name);
        run = (rumor_token_run){source->encoded.ids, sizeof(uint32_t), source->encoded.count};
    }
    return rumor_token_stream_append(&source->stream, run, err);
}

rumor_token_place rumor_text_source_locate(const rumor_text_source *source, uint32_t id,
                                           uint64_t index) {
    size_t file = 0;
    while (file + 1 < source->paths.count && index >= source->shards[file].run.count)
        index -= source->shards[file++].run.count;
    return (rumor_token_place){.id = id, .path = source->paths.paths[file], .index = index};
}

static void keep_largest(void *context, uint64_t first, const uint32_t *ids, size_t count) {
    rumor_token_place *largest = context;
    for (size_t i = 0; i < count; i++)
        if (ids[i] > largest->id)
            *largest = (rumor_token_place){.id = ids[i], .index = first + i};
}

rumor_token_place rumor_text_source_largest(const rumor_text_source *source) {
    rumor_token_place largest = {0};
    rumor_token_stream_survey(&source->stream, 0, source->stream.count, keep_largest, &largest);
    return rumor_text_source_locate(source, largest.id, largest.index);
}
