/* gossip/files/file.h: files that members hand to each other, named by their contents. */
#pragma once

#include <stdint.h>

#include "base/error.h"
#include "gossip/wire/wire.h"

enum {
    RUMOR_MAX_FILES = 1024, /* That one node offers. */
    RUMOR_FILE_CHUNK = RUMOR_MAX_PAYLOAD,
    /* Chunks in flight to one reader: 9 MiB, which fills 750 Mbit/s at a round trip of 100 ms. */
    RUMOR_FILE_WINDOW = 48,
};

typedef struct {
    uint64_t size;                             /* At most RUMOR_MAX_COUNT. */
    unsigned char hash[RUMOR_FILE_HASH_BYTES]; /* Unkeyed BLAKE2b-256, as from `b2sum -l 256`. */
} rumor_file_id;

/* Reads the whole file. Blocks; any thread. */
rumor_status rumor_file_identify(const char *path, rumor_file_id *out, rumor_error *err);

/* Called on the fetching thread at the start, at the end, and about ten times a second between,
 * even while nothing comes. `source` is the address being read from, or "". */
typedef void rumor_fetch_progress(void *context, uint64_t done, uint64_t size, const char *source);

/* Fails with errno's text and the path. */
rumor_status rumor_file_fail(rumor_error *err, rumor_status status, const char *verb,
                             const char *path);
