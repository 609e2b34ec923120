/* gossip/progress/memory.h: what a checkpoint keeps of the cluster. docs/state.md has the format.
 */
#pragma once

#include "gossip/membership/group.h"
#include "gossip/progress/counters.h"

typedef struct {
    uint64_t lineage, rounds;
} rumor_memory;

/* The caller frees it. NULL without memory. */
char *rumor_memory_write(rumor_memory memory, const rumor_counters *counters,
                         const rumor_group *group, size_t *size);
/* Adds to empty counters, whose budget it can only raise, and gives the group more seeds. */
rumor_status rumor_memory_read(rumor_span stored, rumor_memory *out, rumor_counters *counters,
                               rumor_group *group, rumor_error *err);
