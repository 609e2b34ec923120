#include "gossip/sim/links.h"

#include <stdlib.h>
#include <string.h>

enum { LONGEST_QUEUE_MS = 20000 }; /* A link drops what would wait longer. */

void rumor_sim_address(size_t index, char out[RUMOR_MAX_ADDRESS + 1]) {
    snprintf(out, RUMOR_MAX_ADDRESS + 1, "n%zu:1", index);
}

/* A caller is a process and the lane that it dialled, so replies die with that process. */
static uint64_t caller_of(const rumor_sim_node *node, rumor_lane lane) {
    return node->process << 32 | (uint64_t)node->index << 1 | lane;
}

static void deliver_later(rumor_sim_node *to, uint64_t process, rumor_route origin,
                          rumor_span frame, uint64_t at_ms) {
    rumor_packet *load = malloc(sizeof *load + frame.size);
    rumor_sim_check(to->world, load, "out of memory");
    if (!load)
        return;
    *load = (rumor_packet){origin, frame.size};
    memcpy(load->frame, frame.data, frame.size);
    rumor_sim_schedule(to, RUMOR_SIM_DELIVER, at_ms, process, load);
}

static void account(rumor_sim_node *from, rumor_span frame) {
    rumor_world_state *state = &from->world->state;
    char type = frame.data[2]; /* After the array's header and the version, a byte each. */
    bool of_weights = rumor_wire_is_bulk((uint64_t)type);
    *(of_weights ? &from->state.weight_bytes : &from->state.control_bytes) += frame.size;
    if (type == RUMOR_MSG_SWAP || type == RUMOR_MSG_SWAPPED)
        from->state.summary_bytes += frame.size;
    uint64_t tail = 0;
    memcpy(&tail, frame.data + rumor_excess(frame.size, sizeof tail),
           rumor_min(frame.size, sizeof tail));
    state->trace = rumor_mix(rumor_mix(state->trace + tail) + (state->now_ms << 32) +
                             (frame.size << 13) + from->index);
}

void rumor_sim_send(void *context, const rumor_route *route, rumor_span frame) {
    rumor_sim_node *from = context;
    rumor_world *world = from->world;
    const rumor_world_config *config = &world->config;
    account(from, frame);
    rumor_lane lane = route->caller ? (rumor_lane)(route->caller & 1) : route->lane;
    size_t index =
        route->caller ? (uint32_t)route->caller >> 1 : strtoul(route->address + 1, NULL, 10);
    if (index >= config->nodes)
        return;
    rumor_sim_node *to = &world->nodes[index];
    bool from_low = from->index < world->boundary, to_low = index < world->boundary;
    uint64_t leaves_ms = rumor_max(from->link_free_ms[lane], world->state.now_ms);
    if ((from_low != to_low && (from_low || !world->one_way)) ||
        (!route->caller && (to->setup.no_listen || to->setup.firewalled ||
                            (to->setup.home && to->setup.home != from->setup.home))) ||
        rumor_random_uniform(&world->random) < config->loss ||
        leaves_ms > world->state.now_ms + LONGEST_QUEUE_MS)
        return;
    if (config->link_rate > 0)
        leaves_ms += (uint64_t)(1000 * (double)frame.size / config->link_rate);
    from->link_free_ms[lane] = leaves_ms;
    rumor_route origin = {.caller = route->caller ? 0 : caller_of(from, lane),
                          .lane = lane,
                          .round_trip_ms = 2 * config->latency_ms};
    rumor_sim_address(from->index, origin.address);
    deliver_later(to, route->caller >> 32, origin, frame,
                  leaves_ms + config->latency_ms +
                      rumor_random_below(&world->random, config->jitter_ms + 1));
}

void rumor_sim_inject(rumor_world *world, size_t from, size_t to, rumor_span frame) {
    rumor_route origin = {.caller = caller_of(&world->nodes[from], RUMOR_LANE_CONTROL)};
    rumor_sim_address(from, origin.address);
    deliver_later(&world->nodes[to], 0, origin, frame, world->state.now_ms);
}
