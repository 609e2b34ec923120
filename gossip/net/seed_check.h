/* gossip/net/seed_check.h: probes silent seeds, one at a time and off the loop, and says what it
 * finds. Loop thread only. */
#pragma once

#include <stdatomic.h>

#include "gossip/core.h"
#include "gossip/net/transport.h"

/* Set the first four. It must last until the loop has ended. */
typedef struct {
    rumor_transport *transport;
    const atomic_bool *stop;
    void *context;
    void (*notify)(void *context, const rumor_notice *notice); /* WARNING or REFUSED. */

    uv_work_t work;
    struct rumor_seed_check_seed {
        char address[RUMOR_MAX_ADDRESS + 1];
        uint64_t again_at_ms, last_silent_ms;
    } seeds[RUMOR_MAX_SEEDS], *current;
    uint64_t silent_ms, began_ms;
    rumor_error finding;
} rumor_seed_check;

/* Takes a SEED_SILENT notice. Most calls do nothing, so that the log is not flooded. */
void rumor_seed_check_consider(rumor_seed_check *check, const rumor_notice *silence);
