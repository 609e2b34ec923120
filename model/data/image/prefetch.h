/* model/data/image/prefetch.h: decodes images on threads of its own, ahead of their use. It holds
 * about two batches, however many files there are. One thread calls it at a time. */
#pragma once

#include "model/data/common/loader.h"
#include "model/data/image/image.h"

typedef struct rumor_prefetch rumor_prefetch;

/* Sample i is `files[rows[i]]`. Both are borrowed for as long as the prefetcher lives. */
typedef struct {
    const char *const *files;
    const uint32_t *rows;
    size_t count;
    rumor_layout layout;
    rumor_resizing resizing;
} rumor_image_source;

typedef struct {
    uint8_t *pixels;
    rumor_image_facts facts;
    rumor_error error; /* Unless its status is RUMOR_OK, the others mean nothing. */
} rumor_decoded;

/* The caller owns `*out`, even after a failure. */
rumor_status rumor_prefetch_new(const rumor_image_source *source, rumor_prefetch **out,
                                rumor_error *err);
void rumor_prefetch_free(rumor_prefetch *prefetch); /* Accepts NULL. */

/* Waits for the samples that are needed now, and starts on those after them. It fails only for
 * lack of memory. */
rumor_status rumor_prefetch_fetch(rumor_prefetch *prefetch, const rumor_fetch *fetch,
                                  rumor_error *err);
/* One of the samples that the last fetch needed. Borrowed until the next. */
const rumor_decoded *rumor_prefetch_get(const rumor_prefetch *prefetch, size_t sample);
