/* gossip/files/fetch.h: gets a file from members, over a connection of its own. It blocks, and does
 * its hashing and writing on the calling thread. One thread uses a fetcher at a time. */
#pragma once

#include <stdatomic.h>

#include "gossip/files/file.h"
#include "gossip/net/visit.h"

enum { RUMOR_MAX_SOURCES = 256 };

/* Set the first six; the rest starts at zero, and carries over from file to file. */
typedef struct {
    rumor_visitor visitor;
    bool loopback_only;
    uint64_t give_up_ms; /* When no member has had the file for this long. */
    uint64_t bandwidth;  /* Bytes a second, or 0 for no cap. */
    const atomic_bool *stop;
    _Atomic uint64_t *received;

    uint64_t round_trip_ms; /* To the seed, if that is known. */
    struct rumor_file_source {
        char address[RUMOR_MAX_ADDRESS + 1];
        uint64_t member; /* One that the listener there passes requests on to; or 0 for itself. */
    } sources[RUMOR_MAX_SOURCES];
    size_t source_count, current;
} rumor_fetcher;

/* Returns its index. Members that a source knows are added as they are learned. */
size_t rumor_fetcher_add_source(rumor_fetcher *fetcher, const char *address);

/* As `rumor_peer_fetch`, but it does not offer the file. */
rumor_status rumor_fetch(rumor_fetcher *fetcher, const char *path, const rumor_file_id *id,
                         rumor_fetch_progress *progress, void *context, bool *complete,
                         rumor_error *err);
