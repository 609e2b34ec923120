/* model/steering.h: what a model adds to its optimizer's steps while it is one of a cluster.
 * docs/averaging.md has the rule, and gossip/core/drift.c its other half. It belongs to the
 * device's thread.
 *
 * A classifier's pull is what this site's gradients have in excess of the cluster's. Exchanges
 * measure it, and the optimizer gets the gradient less the pull; so a site no longer drifts off to
 * its own data.
 *
 * Slow momentum wins back what averaging loses to all-reduce. An average of N nodes' steps is less
 * noisy than any one of them, and all-reduce spends that on longer steps. Here a node keeps a
 * lagging copy of its weights and pushes on along the line from that copy to the present.
 *
 * Muon's steps have one length, however noisy, so the mean of N is about 1 / sqrt(N) as long. A new
 * language model makes up for that by a higher rate while nodes are kept close together, and else
 * by slow momentum. */
#pragma once

#include "model/company.h"
#include "model/network.h"

typedef enum { RUMOR_UNSTEERED, RUMOR_STEER_DRIFT, RUMOR_STEER_CANCELLING } rumor_steering_kind;

/* All zeros does nothing. */
typedef struct {
    rumor_steering_kind kind;
    rumor_network *network;     /* Borrowed. */
    rumor_buffer lagging, pull; /* Either may be absent. */
    rumor_buffer squares;       /* Borrowed from Adam, or absent. */
    float stiffness;            /* See base/trade.h. */
    bool is_on;
    double unfollowed_steps, zeal;
} rumor_steering;

/* Release `steering` afterwards, even if this fails. */
rumor_status rumor_steering_alloc(rumor_steering *steering, rumor_steering_kind kind,
                                  rumor_network *network, rumor_error *err);
void rumor_steering_release(rumor_steering *steering);

static inline bool rumor_steering_corrects(const rumor_steering *steering) {
    return steering->is_on && steering->kind == RUMOR_STEER_DRIFT;
}

void rumor_steering_correct(const rumor_steering *steering); /* The network's gradients. */
/* The factor for the learning rate. */
double rumor_steering_rate(const rumor_steering *steering, rumor_company company);
void rumor_steering_follow(rumor_steering *steering, rumor_company company); /* After a step. */
