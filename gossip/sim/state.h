/* gossip/sim/state.h: the simulated world's insides. */
#pragma once

#include "base/random.h"
#include "base/util.h"
#include "gossip/sim/agenda.h"
#include "gossip/sim/audit.h"
#include "gossip/sim/world.h"

enum { RUMOR_SIM_DELIVER, RUMOR_SIM_TICK, RUMOR_SIM_POLL };

typedef struct {
    rumor_route origin;
    size_t size;
    char frame[];
} rumor_packet;

typedef struct {
    rumor_world *world;
    uint32_t index;
    rumor_node_plan plan;
    rumor_node_state state;
    rumor_core *core; /* NULL unless it is running. */
    uint64_t process; /* Counts starts across the world, so it names one process. */
    bool has_offer, started;
    uint64_t tick_at_ms, paused_until_ms, link_free_ms[2];

    rumor_task_queue tasks;
    bool poll_planned;
    uint64_t stepping; /* Samples in the step under way. */

    float *saved_weights;
    rumor_span saved_memory;
    uint64_t save_at_ms;
} rumor_sim_node;

struct rumor_world {
    rumor_world_config config;
    rumor_world_state state;
    rumor_random random;
    rumor_agenda agenda;
    rumor_audit audit;
    uint64_t processes;
    size_t boundary;
    bool one_way;
    float *all_weights;
    rumor_steering_arrays steering; /* No step reads them, so all nodes share these. */
    rumor_sim_node nodes[];
};

/* world.c */
/* Returns `holds`. If it is false, the run ends as broken. */
bool rumor_sim_check(rumor_world *world, bool holds, const char *otherwise);
/* Takes `load`, which may be NULL. */
void rumor_sim_plan(rumor_sim_node *node, uint32_t kind, uint64_t at_ms, uint64_t process,
                    rumor_packet *load);

/* links.c */
void rumor_sim_address(size_t index, char out[RUMOR_MAX_ADDRESS + 1]);
void rumor_sim_send(void *context, const rumor_route *route, rumor_span frame);

/* process.c */
void rumor_sim_step(rumor_sim_node *node, rumor_event event);
void rumor_sim_poll(rumor_sim_node *node);
void rumor_sim_end(rumor_sim_node *node);
