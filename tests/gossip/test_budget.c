#include "tests/gossip/clusters.h"

TestSuite(budget, .timeout = 600);

static rumor_world_config job(size_t nodes, unsigned seed, rumor_budget_unit unit,
                              uint64_t budget) {
    rumor_world_config config = lan(nodes, seed);
    config.unit = unit;
    config.budget = budget;
    return config;
}

Test(budget, a_lone_node_spends_exactly_its_budget) {
    rumor_world *world = form_all(job(1, 1, RUMOR_BUDGET_SAMPLES, 1001));
    expect_one_result(world, MINUTE, 1);
    cr_assert_eq(rumor_world_look(world).samples, 1001);
    finish(world, 1);
}

Test(budget, even_a_job_of_a_few_round_trips_overshoots_by_five_percent_at_most) {
    FOR_EACH_SEED {
        size_t nodes = 2 * seed;
        rumor_world_config config = job(nodes, seed, RUMOR_BUDGET_EPOCHS, 2000);
        config.latency_ms = 20;
        rumor_world *world =
            form(config, nodes, (rumor_sim_node_config){.step_ms = 1, .wait_for = nodes});
        expect_one_result(world, 2 * MINUTE, seed);
        uint64_t samples = rumor_world_look(world).samples;
        cr_assert(samples >= 2000 * nodes && samples <= 2100 * nodes, "%u samples, seed %u",
                  (unsigned)samples, seed);
        finish(world, seed);
    }
}

Test(budget, an_epoch_counts_late_sites_and_restarted_ones_once) {
    rumor_world *world = form(job(3, 1, RUMOR_BUDGET_EPOCHS, 10000), 2, (rumor_sim_node_config){0});
    pass(world, 10 * SECOND);
    cr_assert_eq(rumor_world_node(world, 0).view.goal, 20000);
    rumor_world_start(world, 2, (rumor_sim_node_config){.rows = 500});
    rumor_world_crash(world, 1);
    rumor_world_start(world, 1, (rumor_sim_node_config){0});
    pass(world, 5 * SECOND);
    for (size_t i = 0; i < 3; i++)
        cr_assert_eq(rumor_world_node(world, i).view.goal, 25000);
    finish(world, 1);
}

Test(budget, a_tiny_site_takes_part_but_does_not_eat_the_budget) {
    rumor_world *world = form(job(3, 1, RUMOR_BUDGET_EPOCHS, 20000), 2, (rumor_sim_node_config){0});
    rumor_world_start(world, 2, (rumor_sim_node_config){.rows = 10, .step_ms = 10});
    expect_one_result(world, 5 * MINUTE, 1);
    rumor_node_state tiny = rumor_world_node(world, 2);
    cr_assert(tiny.work.samples > 200 && tiny.work.samples < 40200 / 7, "%u",
              (unsigned)tiny.work.samples);
    cr_assert_eq(tiny.view.phase, RUMOR_PHASE_FINISHED);
    finish(world, 1);
}

Test(budget, minutes_go_on_counting_when_the_oldest_member_dies) {
    rumor_world *world = form(job(2, 1, RUMOR_BUDGET_TIME, MINUTE), 1, (rumor_sim_node_config){0});
    pass(world, 30 * SECOND);
    rumor_world_start(world, 1, (rumor_sim_node_config){0});
    pass(world, 10 * SECOND);
    rumor_world_crash(world, 0);
    cr_assert_not(rumor_world_run_until(world, rumor_world_all_ended, 19 * SECOND));
    expect_one_result(world, 3 * SECOND, 1);
    finish(world, 1);
}

Test(budget, every_member_adopts_an_extension) {
    FOR_EACH_SEED {
        rumor_world *world = form_all(job(4, seed, RUMOR_BUDGET_SAMPLES, 10000));
        pass(world, 10 * SECOND);
        rumor_world_stop(world, 3);
        pass(world, SECOND);
        rumor_world_start(world, 3, (rumor_sim_node_config){.budget = 20000});
        expect_one_result(world, MINUTE, seed);
        cr_assert_geq(rumor_world_look(world).samples, 20000, "seed %u", seed);
        cr_assert_eq(rumor_world_node(world, 0).view.budget, 20000, "seed %u", seed);
        finish(world, seed);
    }
}

static bool is_settling(const rumor_world *world) {
    return rumor_world_node(world, 0).view.phase >= RUMOR_PHASE_SETTLING;
}

Test(budget, any_death_or_stop_while_settling_delays_the_rest_by_seconds) {
    FOR_SEEDS_UP_TO(800) {
        rumor_world_config config = job(4, seed, RUMOR_BUDGET_SAMPLES, 2000);
        config.latency_ms = 20;
        rumor_world *world = form_all(config);
        cr_assert(rumor_world_run_until(world, is_settling, MINUTE));
        pass(world, 2 * seed);
        (seed % 8 < 4 ? rumor_world_crash : rumor_world_stop)(world, seed % 4);
        expect_one_result(world, 20 * SECOND, seed);
        finish(world, seed);
    }
}

Test(budget, minutes_do_not_pass_while_every_member_is_stopped) {
    rumor_world *world = form_all(job(3, 1, RUMOR_BUDGET_TIME, MINUTE));
    pass(world, 10 * SECOND);
    for (size_t i = 0; i < 3; i++)
        rumor_world_pause(world, i, 10 * MINUTE);
    cr_assert_not(rumor_world_run_until(world, rumor_world_all_ended, 10 * MINUTE + 48 * SECOND));
    expect_one_result(world, 4 * SECOND, 1);
    finish(world, 1);
}

Test(budget, joiners_wait_as_long_as_the_founder_and_all_start_together) {
    rumor_world_config config = job(3, 1, RUMOR_BUDGET_SAMPLES, 30 * RUMOR_SIM_BATCH);
    rumor_world *world = rumor_world_new(&config);
    rumor_world_start(world, 0,
                      (rumor_sim_node_config){.founds = true, .wait_for = 3, .step_ms = 10});
    rumor_world_start(world, 1, (rumor_sim_node_config){.step_ms = 10});
    pass(world, MINUTE);
    cr_assert_eq(rumor_world_look(world).samples, 0);
    rumor_world_start(world, 2, (rumor_sim_node_config){.step_ms = 10});
    expect_one_result(world, MINUTE, 1);
    for (size_t i = 0; i < 3; i++)
        cr_assert_geq(rumor_world_node(world, i).work.steps, 7, "node %zu", i);
    finish(world, 1);
}

Test(budget, a_restarted_node_waits_with_those_who_wait) {
    FOR_EACH_SEED {
        rumor_world *world = form(job(3, seed, RUMOR_BUDGET_SAMPLES, 1000), 2,
                                  (rumor_sim_node_config){.wait_for = 3});
        pass(world, 6 * SECOND);
        rumor_world_stop(world, 0);
        pass(world, SECOND);
        rumor_world_start(world, 0, (rumor_sim_node_config){0});
        pass(world, MINUTE);
        cr_assert_eq(rumor_world_look(world).samples, 0, "seed %u", seed);
        rumor_world_start(world, 2, (rumor_sim_node_config){0});
        expect_one_result(world, MINUTE, seed);
        finish(world, seed);
    }
}

Test(budget, one_listener_settles_promptly_with_dial_out_nodes) {
    FOR_SEEDS_UP_TO(200) {
        rumor_world *world = form(job(2, seed, RUMOR_BUDGET_SAMPLES, 900 + seed), 2,
                                  (rumor_sim_node_config){.no_listen = true});
        cr_assert(rumor_world_run_until(world, is_settling, MINUTE));
        expect_one_result(world, 3 * SECOND, seed);
        finish(world, seed);
    }
}

Test(budget, the_last_to_finish_does_not_wait_for_seeds_that_have_left) {
    FOR_EACH_SEED {
        rumor_world *world = form(job(2, seed, RUMOR_BUDGET_SAMPLES, 320), 2,
                                  (rumor_sim_node_config){.step_ms = 1, .wait_for = 2});
        expect_one_result(world, SECOND, seed);
        finish(world, seed);
    }
}

Test(budget, a_job_of_milliseconds_still_learns_from_a_site_that_is_slow_to_start) {
    rumor_world_config config = job(2, 1, RUMOR_BUDGET_EPOCHS, 1000);
    rumor_world *world = rumor_world_new(&config);
    rumor_world_start(world, 0,
                      (rumor_sim_node_config){.founds = true, .wait_for = 2, .step_ms = 20});
    rumor_world_start(world, 1, (rumor_sim_node_config){.step_ms = 1});
    expect_one_result(world, MINUTE, 1);
    cr_assert_gt(rumor_world_node(world, 0).work.samples, 600);
    finish(world, 1);
}

Test(budget, a_result_that_only_dial_out_nodes_hold_gives_way) {
    FOR_SEEDS_UP_TO(600) {
        rumor_world_config config = job(6, seed, RUMOR_BUDGET_SAMPLES, 3000);
        config.latency_ms = config.jitter_ms = 20;
        rumor_world *world = form(config, 3, (rumor_sim_node_config){0});
        for (size_t i = 3; i < 6; i++)
            rumor_world_start(world, i, (rumor_sim_node_config){.no_listen = true});
        cr_assert(rumor_world_run_until(world, is_settling, MINUTE));
        pass(world, 4 * seed);
        rumor_world_crash(world, seed % 3);
        expect_one_result(world, 45 * SECOND, seed);
        finish(world, seed);
    }
}
