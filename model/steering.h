/* model/steering.h: what a classifier adds to its optimizer's steps while it is one of a cluster.
 * docs/averaging.md has the rule, and gossip/core/drift.c its other half. It belongs to the
 * device's thread.
 *
 * The pull is what this site's gradients have in excess of the cluster's. Exchanges measure it, and
 * the optimizer gets the gradient less the pull; so a site no longer drifts off to its own data.
 *
 * Slow momentum wins back what averaging loses to all-reduce. An average of N nodes' steps is less
 * noisy than any one of them, and all-reduce spends that on longer steps. Here a node keeps a
 * lagging copy of its weights and pushes on along the line from that copy to the present. */
#pragma once

#include "model/network.h"

/* All zeros does nothing. */
typedef struct {
    rumor_network *network; /* Borrowed. */
    rumor_buffer lagging, pull;
    rumor_buffer squares; /* Borrowed from Adam, or absent. */
    float stiffness;      /* See base/trade.h. */
    bool is_on;
    double unfollowed_steps, zeal;
} rumor_steering;

/* Release `steering` afterwards, even if this fails. */
rumor_status rumor_steering_alloc(rumor_steering *steering, rumor_network *network,
                                  rumor_error *err);
void rumor_steering_release(rumor_steering *steering);

void rumor_steering_correct(const rumor_steering *steering); /* The network's gradients. */
/* After a step, during which the cluster took so many. The first call turns it on. */
void rumor_steering_follow(rumor_steering *steering, double steps);
