/* gossip/exchange/tree.h: the deltas that one member gathers to know a round's mean.
 *
 * The members stand in a shuffled order. Groups of up to five swap their own deltas, and each
 * member merges its group's. Then up to four groups swap those, and so on until one holds everyone.
 * Every member does every level, and any member of a part can serve that part's delta. So nobody is
 * special, and a member sends about 1.5 log2 N deltas. */
#pragma once

#include "gossip/averaging/plan.h"
#include "gossip/exchange/download.h"

enum { RUMOR_MOST_LEVELS = 8 };

/* The members in the places from `low` up to `high`, and their merged delta. */
typedef struct {
    size_t low, high;
    rumor_delta *delta; /* Or NULL. */
    size_t tried;       /* Sources that could not give it. */
    bool is_absent;     /* All of them. */
    rumor_download download;
} rumor_part;

typedef struct {
    size_t count, own;
    rumor_part parts[RUMOR_MOST_DELTAS];
} rumor_level;

/* All zeros is no round. */
typedef struct {
    uint64_t history, parent;
    uint64_t *order; /* Members' ids. */
    size_t place;    /* This member's. */
    size_t depth;
    rumor_level levels[RUMOR_MOST_LEVELS]; /* The first has single members. */
    size_t most_bytes;                     /* Of a delta. */
} rumor_tree;

/* `self` must have a seat. False without memory. */
bool rumor_tree_open(rumor_tree *tree, const rumor_round_plan *plan, uint64_t self,
                     size_t parameters);
void rumor_tree_close(rumor_tree *tree);

rumor_part *rumor_tree_own(rumor_tree *tree, size_t level);
bool rumor_level_is_complete(const rumor_level *level);
/* Sets `*delta` if it is READY. */
rumor_availability rumor_tree_find(const rumor_tree *tree, const rumor_item *item,
                                   rumor_delta **delta);

/* Both return true if a part has come, or has moved on to another source. */
bool rumor_tree_gather(rumor_tree *tree, const rumor_round_plan *plan, rumor_group *group);
bool rumor_tree_take(rumor_tree *tree, rumor_group *group, const rumor_inbound *in);
