/* node/run/gathering.h: what the sites do before a job on tables exists. The founder asks each for
 * sums and counts, so that the job is the same whoever founds it. */
#pragma once

#include "node/run/node.h"

/* Waits until `*wait_for` sites have answered, this one included, and pools their statistics in the
 * node's data. `*wait_for` rises to the number that can join. `*out` is SELF then, NOTHING if the
 * node was stopped, and JOB if a cluster turns out to be running one that this node can join. */
rumor_status rumor_gathering_lead(rumor_node *node, uint64_t *wait_for, rumor_finding *out,
                                  rumor_error *err);
/* As rumor_peer_find_job, but it answers a founder's request meanwhile. */
rumor_status rumor_gathering_attend(rumor_node *node, rumor_finding *out, rumor_error *err);
