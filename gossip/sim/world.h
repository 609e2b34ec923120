/* gossip/sim/world.h: many protocol cores on a simulated network, in simulated time. Messages go
 * through the real wire format, and the nodes train a real model; only the clock and the links are
 * made up. Everything follows from one seed. One thread. */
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
    bool has_liars;     /* Injected frames may invent members and samples. */
    FILE *log;          /* Or NULL. */
} rumor_world_config;

enum { RUMOR_SIM_BATCH = 16 };

/* How a node is started. Zeros give a listener that joins through node 0. */
typedef struct {
    bool founds;
    size_t seed; /* A node's index; its own for none. */
    bool no_listen, firewalled;
    bool other_job;
    bool insists;                             /* On going on with `wait_for` members. */
    uint64_t step_ms, rows, wait_for, budget; /* 0 for 100 ms, 1,000 rows, 1, the world's. */
    uint64_t bandwidth;
    unsigned classes; /* A bit for each that its site has; 0 for all. */
    double noise;     /* That every step adds to its weights. */
    uint64_t steps;   /* In a job without a budget, the length of its loop. */
} rumor_node_plan;

typedef struct {
    bool running;
    rumor_view view; /* The last, if it has ended. */
    rumor_work work;
    rumor_core_facts facts;
    float *weights; /* Borrowed, and may be changed. Once it has ended, they are its model. */
    uint64_t warnings, retirements, alarms;
    char last_warning[512];
    bool has_doubts; /* It has given a warning that a real node's verdict would repeat. */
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

rumor_world *rumor_world_new(const rumor_world_config *config); /* NULL without memory. */
void rumor_world_free(rumor_world *world);                      /* Accepts NULL. */

size_t rumor_world_size(const rumor_world *world);
rumor_world_state rumor_world_look(const rumor_world *world);
rumor_node_state rumor_world_node(const rumor_world *world, size_t index);
/* A running node's, which the caller frees. NULL without memory. */
rumor_picture *rumor_world_picture(const rumor_world *world, size_t index);

/* A node that ran before resumes from its last checkpoint. */
void rumor_world_start(rumor_world *world, size_t index, rumor_node_plan how);
void rumor_world_crash(rumor_world *world, size_t index);
void rumor_world_stop(rumor_world *world, size_t index); /* As by Ctrl-C. */
void rumor_world_pause(rumor_world *world, size_t index, uint64_t duration_ms);
/* As a pause, but of its trainer alone. */
void rumor_world_hang(rumor_world *world, size_t index, uint64_t duration_ms);
/* Nodes below `boundary` lose the rest; with `one_way` they still hear them. 0 heals. */
void rumor_world_split(rumor_world *world, size_t boundary, bool one_way);
void rumor_world_set_loss(rumor_world *world, double loss);
/* Gives a running node a frame as if another had sent it. */
void rumor_world_inject(rumor_world *world, size_t from, size_t to, rumor_span frame);

typedef bool rumor_world_condition(const rumor_world *world);

/* False if `limit_ms` passes or an invariant breaks first. A NULL condition never holds. */
bool rumor_world_run_until(rumor_world *world, rumor_world_condition *condition, uint64_t limit_ms);

/* Every running node has weights, and counts exactly the running nodes as members. */
bool rumor_world_all_see_all(const rumor_world *world);
bool rumor_world_all_ended(const rumor_world *world);
/* Every node that ended by itself is FINISHED, with the same weights; and there is one. */
bool rumor_world_one_result(const rumor_world *world);
