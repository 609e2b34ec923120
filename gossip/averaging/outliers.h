/* gossip/averaging/outliers.h: the filter that a few members' own deltas pass before they are
 * merged. It reads only their reports, so each member that merges them decides alike. */
#pragma once

#include "gossip/averaging/delta.h"

typedef struct {
    double share;    /* Of its delta that is taken, from 0 to 1. */
    bool is_outlier; /* Its weights are not the others', so it must copy theirs. */
    double distance; /* From the weights of the farthest other, over the typical size. */
} rumor_ruling;

/* A report may be NULL. `weights_agree` if the members should all hold the same weights. */
void rumor_outliers_rule(const rumor_report_head *const *reports, size_t count, bool weights_agree,
                         bool is_gradient, rumor_ruling *out);
