/* Simulated clusters for the protocol's tests, which read as timelines in simulated time. */
#pragma once

#include <criterion/criterion.h>
#include <stdlib.h>

#include "gossip/sim/world.h"

enum { SECOND = 1000, MINUTE = 60 * SECOND, PARAMETERS = RUMOR_SIM_WEIGHTS };

#ifdef __SANITIZE_ADDRESS__
enum { SEED_STEP = 5 }; /* Each takes several times as long, and the plain build runs them all. */
#else
enum { SEED_STEP = 1 };
#endif

#define FOR_SEEDS_UP_TO(last)                                                                      \
    for (unsigned seed = 1; seed <= (getenv("FIRST_SEED_ONLY") ? 1 : (last)); seed += SEED_STEP)
#define FOR_EACH_SEED FOR_SEEDS_UP_TO(20)

/* A LAN, and a job that never ends. Change what the test needs. SIM_LOG=1 shows what the nodes say.
 */
static inline rumor_world_config lan(size_t nodes, unsigned seed) {
    return (rumor_world_config){.nodes = nodes,
                                .random_seed = seed,
                                .log = getenv("SIM_LOG") ? stderr : NULL,
                                .latency_ms = 1,
                                .jitter_ms = 1,
                                .unit = RUMOR_BUDGET_SAMPLES,
                                .budget = RUMOR_MAX_COUNT};
}

/* Node 0 founds, and the others of the first `count` join by `setup`. */
static inline rumor_world *form(rumor_world_config config, size_t count,
                                rumor_sim_node_config setup) {
    rumor_world *world = rumor_world_new(&config);
    cr_assert(world);
    rumor_world_start(world, 0,
                      (rumor_sim_node_config){
                          .founds = true, .step_ms = setup.step_ms, .wait_for = setup.wait_for});
    for (size_t i = 1; i < count; i++)
        rumor_world_start(world, i, setup);
    cr_assert(rumor_world_run_until(world, rumor_world_all_see_all, MINUTE), "no join, seed %u",
              (unsigned)config.random_seed);
    return world;
}

static inline rumor_world *form_all(rumor_world_config config) {
    return form(config, config.nodes, (rumor_sim_node_config){0});
}

/* Deals the classes out in turn. */
static inline rumor_sim_node_config by_label(size_t index, size_t nodes) {
    rumor_sim_node_config setup = {.founds = !index, .wait_for = nodes, .step_ms = 10, .rows = 0};
    for (size_t class = index % RUMOR_SIM_CLASSES; class < RUMOR_SIM_CLASSES; class += nodes) {
        setup.classes |= 1U << class;
        setup.rows += 1000;
    }
    return setup;
}

static inline void pass(rumor_world *world, uint64_t duration_ms) {
    rumor_world_run_until(world, NULL, duration_ms);
}

static inline void finish(rumor_world *world, unsigned seed) {
    const char *broken = rumor_world_look(world).broken;
    cr_assert_null(broken, "%s, seed %u", broken, seed);
    rumor_world_free(world);
}

static inline void expect_one_result(rumor_world *world, uint64_t limit_ms, unsigned seed) {
    cr_assert(rumor_world_run_until(world, rumor_world_all_ended, limit_ms), "no end, seed %u",
              seed);
    cr_assert(rumor_world_one_result(world), "results differ, seed %u", seed);
}
