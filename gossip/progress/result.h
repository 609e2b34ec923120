/* gossip/progress/result.h: which weights a job ends with.
 *
 * Members that took the same rounds on the same kind of device have the same bits. Others differ a
 * little, so each publishes the digest of its weights in its record. The result made from the most
 * rows wins, then the one that most members hold, then the lowest digest. */
#pragma once

#include "gossip/membership/group.h"

typedef struct {
    rumor_result best;
    uint64_t holder; /* A live member that has it, at random; 0 if this node has. */
    size_t silent;   /* Live members that have weights, and have published no result yet. */
    bool all_agree;  /* Every live member has this node's result. */
    bool any_left;   /* A member has left with a result... */
    bool is_outdone; /* ...which is another than this node's, and no worse. */
} rumor_tally;

/* Call once this node has published its own. */
rumor_tally rumor_result_tally(rumor_group *group);
/* True if a member has left with a result for that budget. */
bool rumor_result_has_left(const rumor_group *group, uint64_t budget);
