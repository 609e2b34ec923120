#include "model/data/text/token_stream.h"

#include <assert.h>
#include <stdbool.h>

#include "base/array.h"

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "token files are read in place");

struct rumor_placed_run {
    rumor_token_run run;
    uint64_t first;
};

rumor_status rumor_token_stream_append(rumor_token_stream *stream, rumor_token_run run,
                                       rumor_error *err) {
    struct rumor_placed_run *runs =
        rumor_array_reserve(stream->runs, &stream->capacity, stream->run_count + 1, sizeof *runs);
    if (!runs)
        return rumor_out_of_memory(err);
    stream->runs = runs;
    runs[stream->run_count++] = (struct rumor_placed_run){run, stream->count};
    stream->count += run.count;
    return RUMOR_OK;
}

static void widen(const rumor_token_run *run, uint64_t first, size_t count, uint32_t *out) {
    for (size_t i = 0; i < count; i++)
        out[i] = run->width == 1   ? ((const uint8_t *)run->ids)[first + i]
                 : run->width == 2 ? ((const uint16_t *)run->ids)[first + i]
                                   : ((const uint32_t *)run->ids)[first + i];
}

void rumor_token_stream_read(const rumor_token_stream *stream, uint64_t first, size_t count,
                             uint32_t *out) {
    assert(first + count <= stream->count);
    size_t low = 0;
    for (size_t high = stream->run_count; high - low > 1;) {
        size_t middle = (low + high) / 2;
        *(stream->runs[middle].first <= first ? &low : &high) = middle;
    }
    for (size_t done = 0; done < count; low++) {
        const struct rumor_placed_run *placed = &stream->runs[low];
        uint64_t from = first + done - placed->first;
        size_t length = rumor_min(count - done, placed->run.count - from);
        widen(&placed->run, from, length, out + done);
        done += length;
    }
}

void rumor_token_stream_survey(const rumor_token_stream *stream, uint64_t first, uint64_t count,
                               rumor_token_visitor *visit, void *context) {
    enum { SPANS = 64, SPAN = RUMOR_MOST_SURVEYED / SPANS, BLOCK = 4096 }; /* Few seeks. */
    bool whole = count <= RUMOR_MOST_SURVEYED;
    for (uint64_t span = 0; span < (whole ? 1 : SPANS); span++) {
        uint64_t at = first + (whole ? 0 : (count - SPAN) * span / (SPANS - 1));
        for (uint64_t end = at + (whole ? count : SPAN); at < end; at += BLOCK) {
            uint32_t ids[BLOCK];
            size_t length = rumor_min(BLOCK, end - at);
            rumor_token_stream_read(stream, at, length, ids);
            visit(context, at, ids, length);
        }
    }
}
