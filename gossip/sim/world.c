#include "gossip/sim/world.h"

#include <stdlib.h>
#include <string.h>

#include "gossip/sim/links.h"
#include "gossip/sim/process.h"

enum { LOOK_EVERY_MS = 50 };

static void keep(rumor_world *world, const rumor_appointment *entry) {
    rumor_sim_node *node = &world->nodes[entry->node];
    rumor_packet *load = entry->packet;
    if (node->core && (!entry->process || entry->process == node->process)) {
        uint64_t held_until_ms = rumor_max(node->paused_until_ms,
                                           entry->kind == RUMOR_SIM_POLL ? node->hung_until_ms : 0);
        if (entry->at_ms < held_until_ms) {
            rumor_sim_schedule(node, entry->kind, held_until_ms, node->process, load);
            return;
        }
        if (entry->kind == RUMOR_SIM_POLL) {
            rumor_sim_poll(node);
        } else if (entry->kind == RUMOR_SIM_DELIVER) {
            rumor_sim_step(node, (rumor_event){.kind = RUMOR_EVENT_MESSAGE,
                                               .frame = {load->frame, load->size},
                                               .origin = &load->origin});
        } else if (entry->at_ms >= node->tick_at_ms) { /* Or an earlier one took its place. */
            node->tick_at_ms = UINT64_MAX;
            node->state.alarms++;
            rumor_sim_step(node, (rumor_event){.kind = RUMOR_EVENT_TICK});
        }
    }
    free(load);
}

bool rumor_world_run_until(rumor_world *world, rumor_world_condition *condition,
                           uint64_t limit_ms) {
    rumor_world_state *state = &world->state;
    for (uint64_t end_ms = state->now_ms + limit_ms; !state->broken;) {
        if (condition && condition(world))
            return true;
        if (state->now_ms == end_ms)
            break;
        uint64_t until_ms = rumor_min(state->now_ms + LOOK_EVERY_MS, end_ms);
        for (rumor_appointment entry;
             !state->broken && rumor_agenda_take(&world->agenda, until_ms, &entry);) {
            state->now_ms = entry.at_ms;
            keep(world, &entry);
        }
        state->now_ms = until_ms;
    }
    return false;
}

rumor_world *rumor_world_new(const rumor_world_config *config) {
    rumor_world *world = calloc(1, sizeof *world + config->nodes * sizeof(rumor_sim_node));
    size_t count = rumor_max(config->parameters, RUMOR_SIM_WEIGHTS);
    size_t state = 2 * count + rumor_sim_optimizer_size(count), each = 2 * state + count;
    float *arrays = calloc(config->nodes * each, sizeof *arrays);
    if (!world || !arrays) {
        free(world);
        free(arrays);
        return NULL;
    }
    *world = (rumor_world){
        .config = *config, .state.now_ms = 1, .random = {config->random_seed}, .arrays = arrays};
    world->config.parameters = count;
    for (size_t i = 0; i < config->nodes; i++, arrays += each)
        world->nodes[i] = (rumor_sim_node){
            .world = world,
            .index = (uint32_t)i,
            .state.weights = arrays,
            .model = {count, .weights = arrays, .best = arrays + count,
                      .optimizer = arrays + 2 * count, .gradients = arrays + state},
            .saved = arrays + state + count};
    return world;
}

void rumor_world_free(rumor_world *world) {
    if (!world)
        return;
    for (size_t i = 0; i < world->config.nodes; i++) {
        rumor_sim_end(&world->nodes[i]);
        free((char *)world->nodes[i].saved_memory.data);
        free((char *)world->nodes[i].saved_revocations.data);
    }
    rumor_agenda_free(&world->agenda);
    free(world->arrays);
    free(world);
}

size_t rumor_world_size(const rumor_world *world) {
    return world->config.nodes;
}

rumor_world_state rumor_world_look(const rumor_world *world) {
    return world->state;
}

rumor_node_state rumor_world_node(const rumor_world *world, size_t index) {
    return world->nodes[index].state;
}

rumor_cluster_snapshot *rumor_world_snapshot(const rumor_world *world, size_t index) {
    return rumor_core_snapshot(world->nodes[index].core);
}

/* ---- Starts and faults ---- */

void rumor_world_start(rumor_world *world, size_t index, rumor_sim_node_config how) {
    rumor_sim_start(world, index, how);
}

void rumor_world_crash(rumor_world *world, size_t index) {
    rumor_sim_say(&world->nodes[index], "", "crashes");
    rumor_sim_end(&world->nodes[index]);
}

void rumor_world_stop(rumor_world *world, size_t index) {
    if (world->nodes[index].core)
        rumor_sim_step(&world->nodes[index], (rumor_event){.kind = RUMOR_EVENT_LEAVE});
}

void rumor_world_pause(rumor_world *world, size_t index, uint64_t duration_ms) {
    rumor_sim_say(&world->nodes[index], "", "pauses");
    world->nodes[index].paused_until_ms = world->state.now_ms + duration_ms;
}

void rumor_world_hang(rumor_world *world, size_t index, uint64_t duration_ms) {
    rumor_sim_say(&world->nodes[index], "", "hangs");
    world->nodes[index].hung_until_ms = world->state.now_ms + duration_ms;
}

rumor_identity rumor_world_identity(size_t index) {
    return rumor_sim_identity(index);
}

void rumor_world_revoke(rumor_world *world, size_t told, size_t revoked) {
    char name[32];
    snprintf(name, sizeof name, "n%zu", revoked);
    rumor_identity owner = rumor_sim_identity(0);
    rumor_revocation revocation = rumor_revocation_make(&owner, name);
    rumor_sim_step(&world->nodes[told],
                   (rumor_event){.kind = RUMOR_EVENT_REVOKE,
                                 .frame = {(const char *)&revocation, sizeof revocation}});
}

void rumor_world_inject(rumor_world *world, size_t from, size_t to, rumor_span frame) {
    rumor_sim_inject(world, from, to, frame);
}

void rumor_world_split(rumor_world *world, size_t boundary, bool one_way) {
    world->boundary = boundary;
    world->one_way = one_way;
}

void rumor_world_set_loss(rumor_world *world, double loss) {
    world->config.loss = loss;
}

/* ---- Conditions ---- */

static size_t count_running(const rumor_world *world) {
    size_t running = 0;
    for (size_t i = 0; i < world->config.nodes; i++)
        running += world->nodes[i].state.running && !world->nodes[i].setup.is_relay;
    return running;
}

bool rumor_world_all_see_all(const rumor_world *world) {
    size_t running = count_running(world);
    for (size_t i = 0; i < world->config.nodes; i++) {
        const rumor_node_state *state = &world->nodes[i].state;
        if (state->running && !world->nodes[i].setup.is_relay &&
            (state->view.members != running || !state->view.has_weights))
            return false;
    }
    return true;
}

bool rumor_world_all_ended(const rumor_world *world) {
    return count_running(world) == 0;
}

bool rumor_world_one_result(const rumor_world *world) {
    const float *result = NULL;
    for (size_t i = 0; i < world->config.nodes; i++) {
        const rumor_node_state *state = &world->nodes[i].state;
        if (state->view.phase == RUMOR_PHASE_UNSETTLED)
            return false;
        if (state->view.phase != RUMOR_PHASE_FINISHED)
            continue;
        if (result && memcmp((const char *)result, (const char *)state->weights,
                             world->config.parameters * sizeof *result) != 0)
            return false;
        result = state->weights;
    }
    return result != NULL;
}
