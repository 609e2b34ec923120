/* Relays, homes behind NAT, slow links, and what a quiet cluster sends. */
#include <string.h>

#include "base/util.h"
#include "tests/gossip/clusters.h"

TestSuite(reach, .timeout = 600);

enum { HOMES = 3, RELAY = HOMES, SECOND_RELAY };

/* The homes take themselves for listeners, as they do with no flag. Node 0 founds. */
static rumor_world *homes_with_relays(rumor_world_config config, size_t relays) {
    config.has_keys = true;
    rumor_world *world = rumor_world_new(&config);
    for (size_t i = RELAY; i < RELAY + relays; i++)
        rumor_world_start(world, i, (rumor_sim_node_config){.is_relay = true, .seed = i});
    for (size_t i = HOMES; i-- > 0;)
        rumor_world_start(world, i,
                          (rumor_sim_node_config){.founds = !i,
                                                  .firewalled = true,
                                                  .seed = RELAY,
                                                  .second_seed = relays > 1 ? SECOND_RELAY : 0,
                                                  .wait_for = HOMES});
    return world;
}

static uint64_t exchanges(const rumor_world *world, size_t index) {
    return rumor_world_node(world, index).view.exchanges;
}

Test(reach, three_homes_finish_one_model_through_a_relay_that_stays) {
    FOR_SEEDS_UP_TO(6) {
        rumor_world_config config = lan(HOMES + 1, seed);
        config.latency_ms = 10 * seed;
        config.budget = 20000;
        rumor_world *world = homes_with_relays(config, 1);
        cr_assert(rumor_world_run_until(world, rumor_world_all_see_all, 6 * SECOND), "seed %u",
                  seed);
        expect_one_result(world, 5 * MINUTE, seed);
        cr_assert_eq(rumor_world_look(world).false_deaths, 0, "seed %u", seed);
        for (size_t i = 0; i < HOMES; i++) {
            rumor_node_state home = rumor_world_node(world, i);
            cr_assert(!home.warnings && home.work.samples > 6000, "%s, seed %u", home.last_warning,
                      seed);
        }
        cr_assert(rumor_world_node(world, RELAY).running);
        finish(world, seed);
    }
}

Test(reach, two_relays_share_the_load_and_the_death_of_either_stops_nobody) {
    uint64_t carried[2] = {0};
    FOR_SEEDS_UP_TO(6) {
        rumor_world *world = homes_with_relays(lan(HOMES + 2, seed), 2);
        pass(world, 30 * SECOND);
        for (size_t i = 0; i < 2; i++)
            carried[i] += rumor_world_node(world, RELAY + i).weight_bytes;
        rumor_world_crash(world, RELAY + seed % 2);
        uint64_t before = exchanges(world, 1), copies = rumor_world_node(world, 1).view.copies;
        pass(world, 10 * SECOND);
        cr_assert_gt(exchanges(world, 1), before + 5, "seed %u", seed);
        pass(world, 20 * SECOND);
        cr_assert_eq(rumor_world_look(world).false_deaths, 0, "seed %u", seed);
        cr_assert_eq(rumor_world_node(world, 1).view.copies, copies, "seed %u", seed);
        cr_assert_eq(rumor_world_node(world, 1).facts.rounds.seats, HOMES, "seed %u", seed);
        finish(world, seed);
    }
    cr_assert(carried[0] < 4 * carried[1] && carried[1] < 4 * carried[0]);
}

Test(reach, homes_go_on_when_their_only_relay_starts_again) {
    FOR_SEEDS_UP_TO(3) {
        rumor_world *world = homes_with_relays(lan(HOMES + 1, seed), 1);
        pass(world, 20 * SECOND);
        rumor_world_crash(world, RELAY);
        pass(world, 15 * SECOND * seed);
        rumor_world_start(world, RELAY, (rumor_sim_node_config){.is_relay = true, .seed = RELAY});
        pass(world, 20 * SECOND);
        for (size_t i = 0; i < HOMES; i++)
            cr_assert_eq(rumor_world_node(world, i).facts.rounds.seats, HOMES, "seed %u", seed);
        finish(world, seed);
    }
}

Test(reach, members_that_reach_each_other_leave_a_relay_idle_and_can_lose_it) {
    rumor_world *world = form(lan(4, 1), 3, (rumor_sim_node_config){0});
    rumor_world_start(world, RELAY, (rumor_sim_node_config){.is_relay = true});
    pass(world, 20 * SECOND);
    rumor_node_state relay = rumor_world_node(world, RELAY);
    cr_assert(relay.facts.members.live == 3 && !relay.weight_bytes);
    rumor_world_crash(world, RELAY);
    uint64_t before = exchanges(world, 1);
    pass(world, 2 * SECOND);
    cr_assert_gt(exchanges(world, 1), before + 5);
    finish(world, 1);
}

Test(reach, a_member_that_only_some_can_dial_finds_out_and_trains) {
    FOR_SEEDS_UP_TO(6) {
        rumor_world *world = rumor_world_new((rumor_world_config[]){lan(5, seed)});
        for (unsigned i = 0; i < 5; i++) /* One public node, and two homes with two each. */
            rumor_world_start(world, i, (rumor_sim_node_config){.founds = !i, .home = (i + 1) / 2});
        pass(world, MINUTE);
        uint64_t before = exchanges(world, 1);
        pass(world, 2 * MINUTE);
        cr_assert_gt(exchanges(world, 1), before + 100, "seed %u", seed);
        for (size_t i = 0; i < 5; i++) {
            rumor_node_state node = rumor_world_node(world, i);
            cr_assert_eq(node.facts.rounds.seats, 5, "seed %u", seed);
            cr_assert(i ? node.warnings >= 1 && node.warnings <= 2 &&
                              strstr(node.last_warning, "cannot dial")
                        : !node.warnings,
                      "n%zu: %s, seed %u", i, node.last_warning, seed);
        }
        cr_assert_eq(rumor_world_look(world).false_deaths, 0, "seed %u", seed);
        finish(world, seed);
    }
}

Test(reach, a_round_trip_of_up_to_five_seconds_kills_nobody_and_keeps_the_budget) {
    FOR_SEEDS_UP_TO(10) {
        rumor_world_config config = lan(2 + seed % 2, seed);
        config.latency_ms = 250 * seed;
        config.jitter_ms = 20 * seed;
        config.budget = 3000;
        rumor_world *world =
            form(config, config.nodes, (rumor_sim_node_config){.wait_for = config.nodes});
        expect_one_result(world, 60 * MINUTE, seed);
        cr_assert_eq(rumor_world_look(world).false_deaths, 0, "seed %u", seed);
        cr_assert_leq(rumor_world_look(world).samples, config.budget * 105 / 100, "seed %u", seed);
        for (size_t i = 0; i < config.nodes; i++)
            cr_assert_null(strstr(rumor_world_node(world, i).last_warning, "dial"), "seed %u",
                           seed);
        finish(world, seed);
    }
}

static double control_bytes_per_s(rumor_world *world, size_t nodes) {
    double bytes = 0;
    for (size_t i = 0; i < nodes; i++)
        bytes -= (double)rumor_world_node(world, i).control_bytes;
    pass(world, 2 * MINUTE);
    for (size_t i = 0; i < nodes; i++)
        bytes += (double)rumor_world_node(world, i).control_bytes;
    return bytes / (double)nodes / 120;
}

Test(reach, a_quiet_cluster_sends_300_bytes_a_second_and_knows_a_death_in_ten) {
    FOR_SEEDS_UP_TO(8) {
        rumor_world_config config = lan(3 * seed - 1, seed);
        config.has_keys = true;
        config.exchange_every = 50;
        rumor_world *world = form(config, config.nodes, (rumor_sim_node_config){.wait_for = 99});
        pass(world, 30 * SECOND + 300 * seed);
        double rate = control_bytes_per_s(world, config.nodes);
        cr_assert_lt(rate, 300, "%.0f B/s, seed %u", rate, seed);
        rumor_world_crash(world, 1);
        cr_assert(rumor_world_run_until(world, rumor_world_all_see_all, 10 * SECOND), "seed %u",
                  seed);
        finish(world, seed);
    }
}

Test(reach, homes_that_train_through_a_relay_are_quiet_too) {
    rumor_world *world = homes_with_relays(lan(HOMES + 1, 1), 1);
    pass(world, MINUTE);
    double rate = control_bytes_per_s(world, HOMES);
    cr_assert_lt(rate, 300, "%.0f B/s", rate);
    finish(world, 1);
}
