/* gossip/exchange/download.h: one item on its way from one member, in chunks.
 *
 * The source holds a request until it has the item, so asking early costs no round trip. Nothing is
 * sent twice for being slow: after a silence the downloader only asks whether the item is ready.
 * That answer queues behind any chunks, so if it comes first, they were lost. */
#pragma once

#include "gossip/membership/group.h"

enum { RUMOR_CHUNK = 32 * 1024 }; /* Bytes, but a chunk of a member's state is a fragment. */

enum { RUMOR_CHUNK_IS_HELD = 1 }; /* The `item_size` of a state's chunk that the asker has. */

/* All zeros is idle. */
typedef struct {
    uint64_t source, serial;
    rumor_item item;
    size_t most_size;
    size_t chunks; /* 0 until the first has come. */
    size_t asked, received;
    bool *has;
    char *digests; /* Owned, or NULL: 8 bytes for each of a state's chunks as they are here. */
    char *bytes;   /* Of a delta or a plan. Whoever takes them sets this to NULL. */
    size_t size;
    uint64_t heard_ms, ask_at_ms, pause_ms;
    bool is_overdue; /* It has asked again, and had no answer yet. */
    bool failed;     /* The source is gone, silent or without the item. */
} rumor_download;

/* `limit` is the most bytes of a delta or a plan, or the number of a state's chunks. */
void rumor_download_begin(rumor_download *download, rumor_group *group, uint64_t source,
                          rumor_item item, size_t limit);
/* For a state, which is the same on every source: it keeps the chunks that it has. */
void rumor_download_switch(rumor_download *download, rumor_group *group, uint64_t source);
void rumor_download_end(rumor_download *download);
bool rumor_download_is_complete(const rumor_download *download);

/* Takes a CHUNK or a STATUS, whether or not it is for this download. True for a new chunk. */
bool rumor_download_take(rumor_download *download, rumor_group *group, const rumor_inbound *in);
/* `backlog` is the chunks that have come and still wait for the trainer. */
void rumor_download_tick(rumor_download *download, rumor_group *group, size_t backlog);
