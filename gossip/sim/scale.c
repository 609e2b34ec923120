/* How the protocol grows with the cluster. Once all N nodes know each other, each is given weights
 * of its own. The cluster agrees when the two furthest apart have come a hundred times closer. */
#include <math.h>

#include "base/random.h"
#include "base/util.h"
#include "gossip/sim/scenarios.h"

enum {
    PARAMETERS = 4096,
    STEP_MS = 200,
    EXCHANGE_EVERY = 5,
    ROUND_MS = STEP_MS * EXCHANGE_EVERY,
    START_EVERY_MS = 5,
    QUIET_MS = 10000, /* Lets the news of the joins die down. */
    LIMIT_MS = 600000,
};

static bool all_agree(const rumor_world *world) {
    double least = INFINITY, most = -INFINITY;
    for (size_t i = 0; i < rumor_world_size(world); i++) {
        least = fmin(least, rumor_world_node(world, i).weights[0]);
        most = fmax(most, rumor_world_node(world, i).weights[0]);
    }
    return most - least <= 0.01;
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
                          (rumor_node_plan){.founds = i == 0,
                                            .seed = rumor_random_below(random, i / 8),
                                            .step_ms = STEP_MS});
        rumor_world_run_until(world, NULL, START_EVERY_MS);
    }
    uint64_t began_ms = rumor_world_look(world).now_ms;
    if (!rumor_world_run_until(world, rumor_world_all_see_all, LIMIT_MS))
        return "membership did not converge";
    result->join_s = (double)(rumor_world_look(world).now_ms - began_ms) / 1000;
    rumor_world_run_until(world, NULL, QUIET_MS);

    for (size_t i = 0; i < nodes; i++)
        for (size_t k = 0; k < PARAMETERS; k++)
            rumor_world_node(world, i).weights[k] =
                k ? (float)rumor_random_uniform(random) : (float)i / (float)rumor_max(1, nodes - 1);
    add_traffic(world, -1, result);
    began_ms = rumor_world_look(world).now_ms;
    if (!rumor_world_run_until(world, all_agree, LIMIT_MS))
        return "the weights did not agree";
    result->rounds = (double)(rumor_world_look(world).now_ms - began_ms) / ROUND_MS;
    rumor_world_run_until(world, NULL, QUIET_MS); /* A small cluster's few rounds are no sample. */
    add_traffic(world, +1, result);
    double node_ms = (double)nodes * (double)(rumor_world_look(world).now_ms - began_ms);
    result->weight_bytes *= ROUND_MS / node_ms / (PARAMETERS * sizeof(float));
    result->control_bytes_per_s *= 1000 / node_ms;
    result->table_bytes = (double)rumor_world_node(world, 0).sizes.table_bytes;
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
