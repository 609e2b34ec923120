/* The model that a simulated cluster ends with, beside the one that its pooled data gives. */
#include <math.h>
#include <string.h>

#include "tests/gossip/clusters.h"

TestSuite(learning, .timeout = 600);

enum { BUDGET = 40000, ALL = 0 };

#define FOR_A_FEW_SEEDS FOR_SEEDS_UP_TO(5)

static rumor_world_config job(size_t nodes, unsigned seed) {
    rumor_world_config config = lan(nodes, seed);
    config.budget = BUDGET;
    return config;
}

static double accuracy(const rumor_world *world, unsigned classes) {
    return rumor_sim_accuracy(rumor_world_node(world, 0).weights, classes);
}

static double final_accuracy(rumor_world *world, unsigned classes, unsigned seed) {
    expect_one_result(world, 120 * (uint64_t)MINUTE, seed);
    double result = accuracy(world, classes);
    finish(world, seed);
    return result;
}

static double pooled(unsigned seed) {
    return final_accuracy(form_all(job(1, seed)), ALL, seed);
}

/* Every node but the last is by_label. */
static rumor_world *split_by_label(rumor_world_config config, rumor_sim_node_config last) {
    rumor_world *world = rumor_world_new(&config);
    for (size_t i = 0; i < config.nodes; i++)
        rumor_world_start(world, i, i + 1 < config.nodes ? by_label(i, config.nodes) : last);
    return world;
}

static void expect_pooled_model(rumor_world *world, unsigned seed) {
    double got = final_accuracy(world, ALL, seed), wanted = pooled(seed);
    cr_assert(wanted > 0.95 && got > wanted - 0.015, "%g against %g, seed %u", got, wanted, seed);
}

Test(learning, a_site_alone_learns_only_its_own_classes) {
    rumor_world_config config = job(1, 1);
    rumor_world *world =
        split_by_label(config, (rumor_sim_node_config){.founds = true, .classes = 3});
    cr_assert_lt(final_accuracy(world, ALL, 1), 0.34);
}

Test(learning, unlike_sites_get_the_pooled_model_on_any_link) {
    static const uint64_t links[][2] = {{1, 0}, {25, 2500000}, {150, 10000}}; /* Delay and rate. */
    FOR_SEEDS_UP_TO(9) {
        size_t nodes = seed <= 6 ? 4 : 12;
        rumor_world_config config = job(nodes, seed);
        config.latency_ms = config.jitter_ms = links[seed % 3][0];
        config.link_rate = (double)links[seed % 3][1];
        config.loss = seed % 2 ? 0.01 : 0;
        expect_pooled_model(split_by_label(config, by_label(nodes - 1, nodes)), seed);
    }
}

Test(learning, coarse_gradients_of_a_larger_model_give_it_too) {
    rumor_world_config config = job(3, 1);
    config.parameters = 5000;
    config.link_rate = 10000;
    expect_pooled_model(split_by_label(config, by_label(2, 3)), 1);
}

Test(learning, a_site_weighs_by_its_rows_whatever_its_speed_or_link) {
    FOR_A_FEW_SEEDS {
        rumor_sim_node_config last = by_label(3, 4);
        last.step_ms = seed % 2 ? 100 : 1;
        last.bandwidth = seed == 2 ? 12500 : 0;
        last.no_listen = seed == 3;
        rumor_world *world = split_by_label(job(4, seed), last);
        expect_one_result(world, 30 * (uint64_t)MINUTE, seed);
        cr_assert_float_eq((double)rumor_world_node(world, 3).work.samples / BUDGET, 1.0 / 6, 0.01);
        cr_assert_eq(rumor_world_node(world, 0).warnings, 0, "seed %u", seed);
        expect_pooled_model(world, seed);
    }
}

Test(learning, a_class_that_only_a_tiny_site_has_is_learned_on_any_link) {
    FOR_A_FEW_SEEDS {
        rumor_world_config config = job(2, seed);
        config.latency_ms = seed > 1 ? 100 : 1;
        rumor_world *world = rumor_world_new(&config);
        rumor_world_start(
            world, 0,
            (rumor_sim_node_config){.founds = true, .wait_for = 2, .rows = 5000, .classes = 0x1f});
        rumor_world_start(world, 1, (rumor_sim_node_config){.rows = 50, .classes = 0x20});
        cr_assert_gt(final_accuracy(world, 0x20, seed), 0.6, "seed %u", seed);
    }
}

static bool is_a_third_done(const rumor_world *world) {
    return rumor_world_node(world, 0).view.cluster_samples > BUDGET / 3;
}

Test(learning, like_sites_on_a_slow_link_take_local_steps_and_unlike_ones_never) {
    FOR_SEEDS_UP_TO(10) {
        bool is_unlike = seed % 2;
        rumor_world_config config = job(4, seed);
        config.latency_ms = 100;
        rumor_world *world =
            is_unlike ? split_by_label(config, by_label(3, 4))
                      : form(config, 4, (rumor_sim_node_config){.step_ms = 20, .wait_for = 4});
        cr_assert(rumor_world_run_until(world, is_a_third_done, 10 * (uint64_t)MINUTE));
        rumor_node_state before = rumor_world_node(world, 0);
        pass(world, 5 * (uint64_t)SECOND);
        double busy = (double)(rumor_world_node(world, 0).work.busy_us - before.work.busy_us) / 5e6;
        cr_assert_eq(before.facts.rounds.is_unlike, is_unlike, "seed %u", seed);
        cr_assert_eq(before.facts.rounds.kind,
                     is_unlike ? RUMOR_ROUND_GRADIENT : RUMOR_ROUND_LOCAL);
        cr_assert(is_unlike || busy > 0.97, "busy %g, seed %u", busy, seed);
        expect_pooled_model(world, seed);
    }
}

Test(learning, small_like_sites_do_not_count_as_unlike_though_rounds_read_all_their_rows) {
    FOR_EACH_SEED {
        rumor_world_config config = job(3, seed);
        config.regime = RUMOR_REGIME_LARGE_BATCH;
        config.exchange_every = 20;
        rumor_world *world = rumor_world_new(&config);
        for (size_t i = 0; i < 3; i++)
            rumor_world_start(world, i,
                              (rumor_sim_node_config){.founds = !i,
                                                      .wait_for = 3,
                                                      .rows = 200,
                                                      .classes = seed % 2 ? 0 : 3U << 2 * i});
        expect_one_result(world, 5 * (uint64_t)MINUTE, seed);
        cr_assert_eq(rumor_world_node(world, 0).facts.rounds.is_unlike, seed % 2 == 0, "seed %u",
                     seed);
        finish(world, seed);
    }
}

Test(learning, comparing_the_data_leaves_a_tiny_job_its_steps) {
    rumor_world_config config = job(2, 1);
    config.budget = 50 * (uint64_t)RUMOR_SIM_BATCH;
    rumor_world *world = form(config, 2, (rumor_sim_node_config){.wait_for = 2});
    expect_one_result(world, MINUTE, 1);
    cr_assert_geq(rumor_world_node(world, 0).work.steps, 45);
    finish(world, 1);
}

Test(learning, an_interval_that_forces_a_poor_model_is_warned_of) {
    rumor_world_config config = job(4, 1);
    config.exchange_every = 20;
    rumor_world *world = split_by_label(config, by_label(3, 4));
    expect_one_result(world, MINUTE, 1);
    for (size_t i = 0; i < 4; i++)
        cr_assert(strstr(rumor_world_node(world, i).last_warning, "--exchange-every 20"));
    finish(world, 1);
}

Test(learning, an_interval_too_long_to_compare_the_data_is_warned_of) {
    rumor_world_config config = job(2, 1);
    config.exchange_every = 500;
    rumor_world *world = split_by_label(config, by_label(1, 2));
    expect_one_result(world, MINUTE, 1);
    cr_assert(strstr(rumor_world_node(world, 0).last_warning, "--exchange-every 500"));
    finish(world, 1);
}

Test(learning, a_joiner_sets_nobody_back) {
    FOR_A_FEW_SEEDS {
        rumor_world_config config = lan(3, seed);
        config.budget = 4 * (uint64_t)BUDGET;
        config.exchange_every = seed % 2 ? 0 : 2;
        rumor_world *world = form(config, 2, (rumor_sim_node_config){0});
        pass(world, 3 * (uint64_t)MINUTE);
        double before = accuracy(world, ALL);
        rumor_world_start(world, 2, (rumor_sim_node_config){0});
        for (int i = 0; i < 30; i++) {
            pass(world, 100);
            cr_assert_gt(accuracy(world, ALL), before - 0.02, "seed %u", seed);
        }
        cr_assert_gt(rumor_world_node(world, 2).work.steps, 10);
        finish(world, seed);
    }
}

Test(learning, a_member_with_noisy_weights_is_named_and_spoils_nothing) {
    FOR_SEEDS_UP_TO(12) {
        size_t nodes = seed <= 6 ? 3 : 8;
        rumor_world_config config = job(nodes, seed);
        config.exchange_every = seed % 2 ? 0 : 4;
        rumor_world *world = form(config, nodes - 1, (rumor_sim_node_config){0});
        rumor_world_start(world, nodes - 1, (rumor_sim_node_config){.noise = seed % 3 ? 0.3 : 300});
        pass(world, 20 * SECOND);
        size_t witnesses = 0;
        for (size_t i = 0; i < nodes - 1; i++)
            witnesses += strstr(rumor_world_node(world, i).last_warning, "far from the") != NULL;
        cr_assert_geq(witnesses, 2, "seed %u", seed);
        cr_assert(strstr(rumor_world_node(world, nodes - 1).last_warning, "ignore this node's"),
                  "seed %u", seed);
        expect_pooled_model(world, seed);
    }
}

Test(learning, one_of_two_cannot_blow_up_the_other) {
    FOR_SEEDS_UP_TO(4) {
        rumor_world_config config = job(2, seed);
        config.exchange_every = seed % 2 ? 0 : 4;
        rumor_world *world = form(config, 1, (rumor_sim_node_config){0});
        rumor_world_start(world, 1, (rumor_sim_node_config){.noise = 300});
        expect_pooled_model(world, seed);
    }
}

Test(learning, loops_with_unlike_data_that_end_at_different_times_keep_every_class) {
    FOR_A_FEW_SEEDS {
        rumor_world_config config = lan(3, seed);
        config.unit = RUMOR_BUDGET_NONE;
        config.budget = 1;
        config.latency_ms = 10 * (uint64_t)seed;
        rumor_world *world = rumor_world_new(&config);
        for (size_t i = 0; i < 3; i++) {
            rumor_sim_node_config setup = by_label(i, 3);
            setup.steps = 900 * (i + 1);
            rumor_world_start(world, i, setup);
        }
        expect_one_result(world, 10 * (uint64_t)MINUTE, seed);
        cr_assert_eq(rumor_world_node(world, 2).work.steps, 2700);
        for (size_t i = 0; i < 3; i++)
            cr_assert(strstr(rumor_world_node(world, i).last_warning, "same number of steps"));
        expect_pooled_model(world, seed);
    }
}

Test(learning, loops_of_one_length_are_not_told_to_make_it_the_same) {
    rumor_world_config config = lan(2, 1);
    config.unit = RUMOR_BUDGET_NONE;
    config.budget = 1;
    rumor_world *world = rumor_world_new(&config);
    for (size_t i = 0; i < 2; i++) {
        rumor_sim_node_config setup = by_label(i, 2);
        setup.steps = 2000;
        rumor_world_start(world, i, setup);
    }
    expect_one_result(world, 10 * (uint64_t)MINUTE, 1);
    for (size_t i = 0; i < 2; i++)
        cr_assert_null(strstr(rumor_world_node(world, i).last_warning, "same number of steps"));
    expect_pooled_model(world, 1);
}

Test(learning, a_loop_that_ends_before_its_data_is_compared_is_kept_or_warned_of) {
    FOR_SEEDS_UP_TO(12) {
        rumor_world_config config = lan(2, seed);
        config.unit = RUMOR_BUDGET_NONE;
        config.budget = 1;
        rumor_world *world = rumor_world_new(&config);
        for (size_t i = 0; i < 2; i++) {
            rumor_sim_node_config setup = by_label(i, 2);
            setup.steps = i ? 2000 : 15 * seed;
            rumor_world_start(world, i, setup);
        }
        expect_one_result(world, 10 * (uint64_t)MINUTE, seed);
        cr_assert(strstr(rumor_world_node(world, 1).last_warning, "erase"), "seed %u", seed);
        cr_assert(seed < 8 || accuracy(world, by_label(0, 2).classes) > 0.4, "seed %u", seed);
        finish(world, seed);
    }
}
