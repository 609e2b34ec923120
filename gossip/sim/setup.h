/* gossip/sim/setup.h: how a simulated world and its nodes are set up, and what can be seen of them.
 */
#pragma once

#include <stdio.h>

#include "gossip/core.h"
#include "gossip/sim/model.h"

typedef struct rumor_world rumor_world;

typedef struct {
    size_t nodes;
    uint64_t random_seed;
    uint64_t latency_ms, jitter_ms; /* One way. Jitter reorders messages. */
    double loss;
    double link_rate;    /* Bytes per second out of each node, on each lane; 0 for no limit. */
    size_t parameters;   /* At least RUMOR_SIM_WEIGHTS, which 0 stands for. */
    rumor_regime regime; /* Without a budget, the nodes are loops whatever this says. */
    rumor_budget_unit unit;
    uint64_t budget, exchange_every;
    bool may_end_early; /* As a job with a default budget may. */
    bool has_keys;      /* Node 0 holds the owner's, and the others are invited by their names. */
    bool is_watched;    /* Someone looks at node 0's snapshots all the time. */
    bool has_liars;     /* Injected frames may invent members and samples. */
    FILE *log;          /* Or NULL. */
} rumor_world_config;

enum { RUMOR_SIM_BATCH = 16 };

/* How a node is started. Zeros give a listener that joins through node 0. */
typedef struct {
    bool founds;
    size_t seed; /* A node's index; its own for none. */
    bool no_listen, firewalled;
    unsigned home; /* If not 0, only nodes of the same home can dial it. */
    bool is_relay;
    size_t second_seed; /* A node's index, if not 0. */
    bool other_job;
    bool insists;                             /* On going on with `wait_for` members. */
    uint64_t step_ms, rows, wait_for, budget; /* 0 for 100 ms, 1,000 rows, 1, the world's. */
    uint64_t bandwidth;
    unsigned classes; /* A bit for each that its site has; 0 for all. */
    double noise;     /* That every step adds to its weights. */
    uint64_t steps;   /* In a job without a budget, the length of its loop. */
} rumor_sim_node_config;

typedef struct {
    bool running;
    rumor_view view; /* The last, if it has ended. */
    rumor_work work;
    rumor_core_facts facts;
    float *weights; /* Borrowed, and may be changed. Once it has ended, they are its model. */
    uint64_t warnings, retirements, alarms;
    char last_warning[512];
    bool is_put_out; /* It has heard that it is revoked. */
    bool has_doubts; /* It has warned of its result, or as it ended. */
    /* Once it has ended: */
    bool is_cut_short;
    double kept_progress;
    uint64_t weight_bytes, control_bytes; /* Sent. */
    uint64_t summary_bytes;               /* Of the control bytes. */
} rumor_node_state;

typedef struct {
    uint64_t now_ms;
    uint64_t trace;        /* A hash of every message and its time. */
    uint64_t samples;      /* Trained by every process so far. */
    uint64_t false_deaths; /* Times that a running process was declared dead. */
    const char *broken;    /* The first invariant that failed, or NULL. */
} rumor_world_state;
