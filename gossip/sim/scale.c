/* How the protocol grows with the cluster. N nodes join, and then take some rounds together. */
#include "base/random.h"
#include "base/util.h"
#include "gossip/sim/scenarios.h"

enum {
    PARAMETERS = 8192,
    STEP_MS = 200,
    EXCHANGE_EVERY = 5,
    ROUNDS = 10,
    START_EVERY_MS = 5,
    QUIET_MS = 10000, /* Lets the news of the joins die down. */
    LIMIT_MS = 600000,
};

static bool all_have_seats(const rumor_world *world) {
    for (size_t i = 0; i < rumor_world_size(world); i++)
        if (rumor_world_node(world, i).facts.rounds.seats != rumor_world_size(world))
            return false;
    return rumor_world_all_see_all(world);
}

static uint64_t rounds_so_far(const rumor_world *world) {
    return rumor_world_node(world, 0).facts.rounds.branch.round;
}

static bool run_to_round(rumor_world *world, uint64_t round) {
    uint64_t limit_ms = rumor_world_look(world).now_ms + LIMIT_MS;
    while (rounds_so_far(world) < round && rumor_world_look(world).now_ms < limit_ms &&
           !rumor_world_look(world).broken)
        rumor_world_run_until(world, NULL, START_EVERY_MS);
    return rounds_so_far(world) == round;
}

static void add_traffic(const rumor_world *world, double sign, rumor_scale_result *result) {
    for (size_t i = 0; i < rumor_world_size(world); i++) {
        rumor_node_state node = rumor_world_node(world, i);
        result->weight_bytes += sign * (double)node.weight_bytes;
        result->control_bytes_per_s += sign * (double)node.control_bytes;
    }
}

static const char *measure(rumor_world *world, rumor_random *random, rumor_scale_result *result) {
    size_t nodes = rumor_world_size(world);
    for (size_t i = 0; i < nodes; i++) { /* Seeds are early nodes, which have the job by then. */
        rumor_world_start(world, i,
                          (rumor_sim_node_config){.founds = i == 0,
                                                  .seed = rumor_random_below(random, i / 8),
                                                  .step_ms = STEP_MS,
                                                  .wait_for = i ? 1 : nodes});
        rumor_world_run_until(world, NULL, START_EVERY_MS);
    }
    uint64_t began_ms = rumor_world_look(world).now_ms;
    if (!rumor_world_run_until(world, all_have_seats, LIMIT_MS))
        return "membership did not converge";
    result->join_s = (double)(rumor_world_look(world).now_ms - began_ms) / 1000;
    rumor_world_run_until(world, NULL, QUIET_MS);

    if (!run_to_round(world, rounds_so_far(world) + 1))
        return "the rounds stopped";
    add_traffic(world, -1, result);
    began_ms = rumor_world_look(world).now_ms;
    if (!run_to_round(world, rounds_so_far(world) + ROUNDS) || !all_have_seats(world))
        return "the nodes did not stay together";
    add_traffic(world, +1, result);
    double seconds = (double)(rumor_world_look(world).now_ms - began_ms) / 1000;
    rumor_core_facts facts = rumor_world_node(world, 0).facts;
    result->round_s = seconds / ROUNDS;
    result->weight_bytes /= (double)nodes * ROUNDS * PARAMETERS * sizeof(float);
    result->control_bytes_per_s /= (double)nodes * seconds;
    result->table_bytes = (double)(facts.members.table_bytes + facts.rounds.table_bytes);
    return NULL;
}

rumor_scale_result rumor_sim_scale(rumor_world_config config) {
    config.parameters = PARAMETERS;
    config.exchange_every = EXCHANGE_EVERY;
    config.unit = RUMOR_BUDGET_SAMPLES;
    config.budget = RUMOR_MAX_COUNT;
    rumor_world *world = rumor_world_new(&config);
    if (!world)
        return (rumor_scale_result){.broken = "out of memory"};
    rumor_scale_result result = {0};
    const char *broken = measure(world, &(rumor_random){~config.random_seed}, &result);
    rumor_world_state state = rumor_world_look(world);
    result.false_deaths = state.false_deaths;
    result.broken = state.broken ? state.broken : broken;
    rumor_world_free(world);
    return result;
}
