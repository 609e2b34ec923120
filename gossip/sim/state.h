/* gossip/sim/state.h: the simulated world's insides. */
#pragma once

#include "base/random.h"
#include "base/util.h"
#include "gossip/averaging/replica.h"
#include "gossip/sim/agenda.h"
#include "gossip/sim/setup.h"

enum { RUMOR_SIM_DELIVER, RUMOR_SIM_TICK, RUMOR_SIM_POLL };

typedef struct {
    rumor_route origin;
    size_t size;
    char frame[];
} rumor_packet;

typedef struct {
    rumor_world *world;
    uint32_t index;
    rumor_sim_node_config setup;
    rumor_node_state state;
    rumor_core *core; /* NULL unless it is running. */
    uint64_t process; /* Counts starts across the world, so it names one process. */
    bool has_offer, started;
    uint64_t tick_at_ms, paused_until_ms, hung_until_ms, link_free_ms[2];

    rumor_sim_model model;
    rumor_replica *replica;
    rumor_task_queue tasks;
    rumor_task *running;
    rumor_work work; /* With what is under way, which `state.work` lacks. */
    enum { RUMOR_SIM_BEFORE_GRADIENT, RUMOR_SIM_HAS_GRADIENT, RUMOR_SIM_HAS_OFFERED } loop_stage;
    bool poll_planned;

    float *saved; /* The weights, the best weights, and then the optimizer. */
    rumor_span saved_memory, saved_revocations;
    uint64_t save_at_ms, saved_sites;
} rumor_sim_node;

struct rumor_world {
    rumor_world_config config;
    rumor_world_state state;
    rumor_random random;
    rumor_agenda agenda;
    uint64_t processes;
    size_t boundary;
    bool one_way;
    float *arrays;
    rumor_sim_node nodes[];
};

/* Returns `holds`. If it is false, the run ends as broken. */
bool rumor_sim_check(rumor_world *world, bool holds, const char *otherwise);
/* Takes `load`, which may be NULL. */
void rumor_sim_schedule(rumor_sim_node *node, uint32_t kind, uint64_t at_ms, uint64_t process,
                        rumor_packet *load);
