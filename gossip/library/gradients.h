/* gossip/library/gradients.h: for a loop that can share its gradients, which is what unlike data
 * needs. The Python package uses it; it is not part of the installed library. */
#pragma once

#include "gossip/rumor.h"

/* Call before joining, after `rumor_share_through`, whose context `access` gets too. It reaches a
 * gradient for each averaged weight. */
void rumor_share_gradients(rumor *node, rumor_access_fn *access);

/* Call between the backward pass and the optimizer's step. Where the members' data differ, it waits
 * for their gradients and replaces this node's with the mean. */
rumor_code rumor_average_gradients(rumor *node);
