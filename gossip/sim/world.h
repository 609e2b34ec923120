/* gossip/sim/world.h: many protocol cores on a simulated network, in simulated time. Messages go
 * through the real wire format, and the nodes train a real model; only the clock and the links are
 * made up. Everything follows from one seed. One thread. */
#pragma once

#include "gossip/sim/setup.h"

rumor_world *rumor_world_new(const rumor_world_config *config); /* NULL without memory. */
void rumor_world_free(rumor_world *world);                      /* Accepts NULL. */

size_t rumor_world_size(const rumor_world *world);
rumor_world_state rumor_world_look(const rumor_world *world);
rumor_node_state rumor_world_node(const rumor_world *world, size_t index);
/* A running node's, which the caller frees. NULL without memory. */
rumor_cluster_snapshot *rumor_world_snapshot(const rumor_world *world, size_t index);

/* A node that ran before resumes from its last checkpoint. */
void rumor_world_start(rumor_world *world, size_t index, rumor_sim_node_config how);
void rumor_world_crash(rumor_world *world, size_t index);
void rumor_world_stop(rumor_world *world, size_t index); /* As by Ctrl-C. */
void rumor_world_pause(rumor_world *world, size_t index, uint64_t duration_ms);
/* As a pause, but of its trainer alone. */
void rumor_world_hang(rumor_world *world, size_t index, uint64_t duration_ms);
/* Nodes below `boundary` lose the rest; with `one_way` they still hear them. 0 heals. */
void rumor_world_split(rumor_world *world, size_t boundary, bool one_way);
void rumor_world_set_loss(rumor_world *world, double loss);
/* In a world with keys, a node's; and the owner telling one node that another is revoked. */
rumor_identity rumor_world_identity(size_t index);
void rumor_world_revoke(rumor_world *world, size_t told, size_t revoked);
/* Gives a running node a frame as if another had sent it. */
void rumor_world_inject(rumor_world *world, size_t from, size_t to, rumor_span frame);

typedef bool rumor_world_condition(const rumor_world *world);

/* False if `limit_ms` passes or an invariant breaks first. A NULL condition never holds. */
bool rumor_world_run_until(rumor_world *world, rumor_world_condition *condition, uint64_t limit_ms);

/* Relays count in neither of these. Every running node has weights, and counts exactly the running
 * nodes as members. */
bool rumor_world_all_see_all(const rumor_world *world);
bool rumor_world_all_ended(const rumor_world *world);
/* Every node that ended by itself is FINISHED, with the same weights; and there is one. */
bool rumor_world_one_result(const rumor_world *world);
