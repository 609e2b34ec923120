/* Jobs without a budget, whose members each run a loop of their own length. */
#include "tests/gossip/clusters.h"

TestSuite(loops, .timeout = 600);

static rumor_world *start_loops(size_t nodes, unsigned seed, const uint64_t *steps, size_t count) {
    rumor_world_config config = lan(nodes, seed);
    config.unit = RUMOR_BUDGET_NONE;
    config.budget = 1;
    config.latency_ms = seed;
    config.loss = seed % 2 ? 0.02 : 0;
    rumor_world *world = rumor_world_new(&config);
    for (size_t i = 0; i < count; i++)
        rumor_world_start(
            world, i,
            (rumor_sim_node_config){.founds = i == 0, .steps = steps[i], .wait_for = count});
    return world;
}

Test(loops, all_wait_for_the_longest_and_none_for_the_dead) {
    static const uint64_t steps[] = {5, 300, 100, 100000};
    FOR_EACH_SEED {
        rumor_world *world = start_loops(5, seed, steps, 4);
        pass(world, 15 * SECOND);
        rumor_world_crash(world, 3);
        rumor_world_start(world, 4,
                          (rumor_sim_node_config){.steps = 400, .no_listen = seed % 3 == 0});
        expect_one_result(world, 2 * MINUTE, seed);
        for (size_t i = 0; i < 3; i++)
            cr_assert_eq(rumor_world_node(world, i).work.steps, steps[i], "seed %u", seed);
        cr_assert_eq(rumor_world_node(world, 4).work.steps, 400, "seed %u", seed);
        finish(world, seed);
    }
}

static bool first_is_nearly_done(const rumor_world *world) {
    return rumor_world_node(world, 0).work.steps >= 10;
}

static bool first_is_settling(const rumor_world *world) {
    return rumor_world_node(world, 0).view.phase == RUMOR_PHASE_SETTLING;
}

Test(loops, one_who_joins_while_the_others_settle_calls_them_back) {
    FOR_EACH_SEED {
        rumor_world *world = start_loops(5, seed, (uint64_t[]){20, 20, 20}, 3);
        cr_assert(rumor_world_run_until(world, first_is_nearly_done, MINUTE), "seed %u", seed);
        rumor_world_set_loss(world, 0);
        rumor_world_start(world, 4, (rumor_sim_node_config){.wait_for = 99});
        pass(world, 500);
        rumor_world_crash(world, 4); /* They settle until they find it dead. */
        cr_assert(rumor_world_run_until(world, first_is_settling, MINUTE), "seed %u", seed);
        rumor_world_start(world, 3, (rumor_sim_node_config){.steps = 50});
        expect_one_result(world, 2 * MINUTE, seed);
        cr_assert_eq(rumor_world_node(world, 3).work.steps, 50, "seed %u", seed);
        finish(world, seed);
    }
}

Test(loops, one_who_leaves_early_holds_nobody_up) {
    FOR_EACH_SEED {
        rumor_world *world = start_loops(3, seed, (uint64_t[]){20, 20, 100000}, 3);
        pass(world, 30 * SECOND);
        cr_assert(rumor_world_node(world, 0).running, "seed %u", seed);
        rumor_world_stop(world, 2);
        expect_one_result(world, MINUTE, seed);
        finish(world, seed);
    }
}
