/* model/data/text/token_stream.h: runs of token ids in memory, read as one sequence. It borrows
 * them. Any thread may read it. */
#pragma once

#include <stddef.h>
#include <stdint.h>

#include "base/error.h"

typedef struct {
    const void *ids;
    unsigned width; /* Of an id: 1, 2 or 4 bytes. */
    uint64_t count;
} rumor_token_run;

/* All zeros is an empty stream. Release `runs` with `free`. */
typedef struct {
    struct rumor_placed_run *runs;
    size_t run_count, capacity;
    uint64_t count;
} rumor_token_stream;

rumor_status rumor_token_stream_append(rumor_token_stream *stream, rumor_token_run run,
                                       rumor_error *err);
void rumor_token_stream_read(const rumor_token_stream *stream, uint64_t first, size_t count,
                             uint32_t *out);

/* Gets a block of ids, and the place of the first. */
typedef void rumor_token_visitor(void *context, uint64_t first, const uint32_t *ids, size_t count);

enum { RUMOR_MOST_SURVEYED = 1 << 24 };

/* Visits `count` tokens from `first` on, in order. Of more than RUMOR_MOST_SURVEYED, it visits that
 * many in evenly spaced blocks, so that a start does not read a huge file whole. */
void rumor_token_stream_survey(const rumor_token_stream *stream, uint64_t first, uint64_t count,
                               rumor_token_visitor *visit, void *context);
