/* model/data/text/token_file.h: a token shard as llm.c or nanoGPT writes it, mapped. Any thread. */
#pragma once

#include "model/data/text/token_stream.h"

typedef struct {
    void *mapping;
    size_t size;
    rumor_token_run run; /* Within the mapping. */
} rumor_token_file;

/* Finds the ids in a shard's bytes, which are aligned to 4. */
rumor_status rumor_token_file_parse(const void *bytes, size_t size, rumor_token_run *out,
                                    rumor_error *err);
/* Errors name the file. Close `out` even after a failure. */
rumor_status rumor_token_file_open(const char *path, rumor_token_file *out, rumor_error *err);
void rumor_token_file_close(rumor_token_file *file); /* Accepts a zeroed one. */
