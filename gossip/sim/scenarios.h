/* gossip/sim/scenarios.h: the two things that `rumor sim` does with a simulated world. */
#pragma once

#include "gossip/sim/world.h"

/* Draws a cluster, its links and its faults from `random_seed`, and runs the job to its end.
 * `broken` in the result is NULL if every invariant held. `log` may be NULL. */
rumor_world_state rumor_sim_faults(uint64_t random_seed, FILE *log);

typedef struct {
    double join_s;       /* From the last start until every node knows every other. */
    double round_s;      /* From one round to the next. */
    double weight_bytes; /* Sent per node and round, over the size of the weights as floats. */
    double control_bytes_per_s; /* Sent per node. */
    double table_bytes;         /* Per node. */
    uint64_t false_deaths;
    const char *broken;
} rumor_scale_result;

/* Uses the nodes, seed and links of `config`. */
rumor_scale_result rumor_sim_scale(rumor_world_config config);
