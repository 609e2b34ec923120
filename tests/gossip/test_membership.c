#include "tests/gossip/clusters.h"

TestSuite(membership, .timeout = 600);

Test(membership, a_crash_is_known_everywhere_in_ten_seconds) {
    FOR_EACH_SEED {
        rumor_world *world = form_all(lan(2 + seed, seed));
        pass(world, 3 * SECOND + 100 * seed);
        rumor_world_crash(world, 0);
        cr_assert(rumor_world_run_until(world, rumor_world_all_see_all, 10 * SECOND), "seed %u",
                  seed);
        cr_assert_eq(rumor_world_look(world).false_deaths, 0, "seed %u", seed);
        finish(world, seed);
    }
}

Test(membership, a_node_that_leaves_is_known_gone_at_once) {
    FOR_EACH_SEED {
        rumor_world *world = form_all(lan(20, seed));
        rumor_world_stop(world, 3);
        pass(world, 200);
        cr_assert(rumor_world_run_until(world, rumor_world_all_see_all, SECOND), "seed %u", seed);
        cr_assert_eq(rumor_world_node(world, 0).view.members, 19);
        finish(world, seed);
    }
}

Test(membership, slow_lossy_links_kill_nobody) {
    FOR_EACH_SEED {
        rumor_world_config config = lan(8, seed);
        config.latency_ms = 40 * seed;
        config.jitter_ms = 20 * seed;
        config.loss = 0.05;
        rumor_world *world = form_all(config);
        pass(world, 2 * MINUTE);
        cr_assert_eq(rumor_world_look(world).false_deaths, 0, "seed %u", seed);
        finish(world, seed);
    }
}

Test(membership, a_step_of_a_minute_kills_nobody_and_still_exchanges) {
    rumor_world *world =
        form(lan(4, 1), 4, (rumor_sim_node_config){.step_ms = MINUTE, .wait_for = 4});
    pass(world, 60 * MINUTE);
    cr_assert_eq(rumor_world_look(world).false_deaths, 0);
    for (size_t i = 0; i < 4; i++)
        cr_assert_geq(rumor_world_node(world, i).view.exchanges, 3);
    finish(world, 1);
}

Test(membership, a_paused_node_holds_the_rest_for_seconds_and_rejoins) {
    FOR_EACH_SEED {
        rumor_world *world = form_all(lan(5, seed));
        uint64_t before = rumor_world_node(world, 1).work.steps;
        rumor_world_pause(world, 0, 30 * SECOND);
        pass(world, 30 * SECOND - 1);
        cr_assert_geq(rumor_world_node(world, 1).work.steps - before, 240, "seed %u", seed);
        cr_assert_eq(rumor_world_node(world, 1).view.members, 4, "seed %u", seed);
        uint64_t deaths = rumor_world_look(world).false_deaths;
        cr_assert(rumor_world_run_until(world, rumor_world_all_see_all, 5 * SECOND), "seed %u",
                  seed);
        pass(world, 30 * SECOND);
        cr_assert_eq(rumor_world_look(world).false_deaths, deaths, "it blamed others, seed %u",
                     seed);
        finish(world, seed);
    }
}

Test(membership, a_partition_heals_without_the_seed) {
    FOR_EACH_SEED {
        rumor_world *world = form_all(lan(9, seed));
        rumor_world_crash(world, 0);
        rumor_world_split(world, 4, false);
        pass(world, MINUTE);
        cr_assert_eq(rumor_world_node(world, 1).view.members, 3, "seed %u", seed);
        cr_assert_eq(rumor_world_node(world, 8).view.members, 5, "seed %u", seed);
        uint64_t deaths = rumor_world_look(world).false_deaths;
        rumor_world_split(world, 0, false);
        cr_assert(rumor_world_run_until(world, rumor_world_all_see_all, 15 * SECOND), "seed %u",
                  seed);
        cr_assert_eq(rumor_world_look(world).false_deaths, deaths, "healing killed, seed %u", seed);
        finish(world, seed);
    }
}

Test(membership, a_whole_cluster_restarts_without_its_seed) {
    FOR_EACH_SEED {
        rumor_world *world = form_all(lan(5, seed));
        pass(world, 12 * SECOND);
        for (size_t i = 0; i < 5; i++)
            rumor_world_crash(world, i);
        for (size_t i = 1; i < 5; i++)
            rumor_world_start(world, i, (rumor_sim_node_config){0});
        cr_assert(rumor_world_run_until(world, rumor_world_all_see_all, 5 * SECOND), "seed %u",
                  seed);
        cr_assert_gt(rumor_world_node(world, 1).view.cluster_samples, 5 * 70 * RUMOR_SIM_BATCH);
        finish(world, seed);
    }
}

Test(membership, dial_out_nodes_are_members_whose_death_is_noticed) {
    FOR_EACH_SEED {
        rumor_world *world = form(lan(7, seed), 5, (rumor_sim_node_config){.no_listen = true});
        rumor_world_start(world, 5, (rumor_sim_node_config){0});
        rumor_world_start(world, 6, (rumor_sim_node_config){.firewalled = true});
        pass(world, MINUTE);
        cr_assert(rumor_world_all_see_all(world), "seed %u", seed);
        cr_assert_eq(rumor_world_look(world).false_deaths, 0, "seed %u", seed);
        for (size_t i = 0; i < 7; i++) {
            cr_assert_gt(rumor_world_node(world, i).view.exchanges, 50, "seed %u", seed);
            cr_assert_eq(rumor_world_node(world, i).warnings, i == 6, "seed %u", seed);
        }
        rumor_world_crash(world, 0);
        rumor_world_crash(world, 1);
        cr_assert(rumor_world_run_until(world, rumor_world_all_see_all, 20 * SECOND), "seed %u",
                  seed);
        finish(world, seed);
    }
}

Test(membership, another_job_never_mixes) {
    rumor_world *world = form(lan(3, 1), 2, (rumor_sim_node_config){0});
    rumor_world_start(world, 2, (rumor_sim_node_config){.founds = true, .other_job = true});
    pass(world, 20 * SECOND);
    cr_assert_eq(rumor_world_node(world, 0).view.members, 2);
    cr_assert_eq(rumor_world_node(world, 2).view.members, 1);
    cr_assert_eq(rumor_world_node(world, 2).view.exchanges, 0);
    cr_assert_eq(rumor_world_node(world, 2).warnings, 1);
    finish(world, 1);
}

Test(membership, churn_leaves_the_member_table_bounded) {
    rumor_world *world = form_all(lan(4, 1));
    for (size_t i = 0; i < 400; i++) {
        rumor_world_crash(world, 1 + i % 3);
        rumor_world_start(world, 1 + i % 3, (rumor_sim_node_config){.no_listen = i % 2});
        pass(world, 2 * SECOND);
    }
    cr_assert(rumor_world_run_until(world, rumor_world_all_see_all, MINUTE));
    cr_assert_lt(rumor_world_node(world, 0).facts.members.known, 80);
    finish(world, 1);
}

Test(membership, timeouts_recover_from_many_pauses) {
    FOR_EACH_SEED {
        rumor_world *world = form_all(lan(3, seed));
        for (size_t i = 0; i < 20; i++) {
            rumor_world_pause(world, 1 + i % 2, 25 * SECOND);
            pass(world, 13 * SECOND);
        }
        pass(world, MINUTE);
        rumor_world_crash(world, 1);
        rumor_world_crash(world, 2);
        cr_assert(rumor_world_run_until(world, rumor_world_all_see_all, 15 * SECOND), "seed %u",
                  seed);
        finish(world, seed);
    }
}
