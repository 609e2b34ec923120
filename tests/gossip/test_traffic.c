/* How much is sent, when, and to whom. */
#include <math.h>

#include "base/random.h"
#include "base/util.h"
#include "gossip/net/bandwidth.h"
#include "tests/gossip/clusters.h"

TestSuite(traffic, .timeout = 600);

enum { FRAGMENT = 2048, FRAGMENTS = 20 };

static rumor_world_config sizeable(size_t nodes) {
    rumor_world_config config = lan(nodes, 1);
    config.parameters = (size_t)FRAGMENT * FRAGMENTS;
    config.fragment = FRAGMENT;
    config.exchange_every = 10;
    return config;
}

static uint64_t sent(const rumor_world *world, size_t index) {
    rumor_node_state node = rumor_world_node(world, index);
    return node.weight_bytes + node.control_bytes;
}

/* Node 0's steps for each exchange that it offers, if it answers as many. */
static double interval_over(rumor_world *world, uint64_t duration_ms) {
    rumor_node_state before = rumor_world_node(world, 0);
    pass(world, duration_ms);
    rumor_node_state after = rumor_world_node(world, 0);
    return 2 * (double)(after.work.steps - before.work.steps) /
           (double)(after.view.exchanges - before.view.exchanges);
}

Test(traffic, the_interval_stretches_where_exchanges_would_take_too_much_of_the_steps) {
    static const uint64_t cases[][2] = {{2, 200}, {24, 50}, {500, 10}}; /* A step, and steps. */
    for (size_t i = 0; i < 3; i++) {
        rumor_world_config config = lan(2, 1);
        config.exchange_every = 10;
        config.time_share = 0.01;
        config.task_ms = 1; /* Four fragments, and three tasks for each. */
        rumor_world *world = form(config, 2, (rumor_node_plan){.step_ms = cases[i][0]});
        pass(world, 1000 * cases[i][0]);
        double interval = interval_over(world, 4000 * cases[i][0]);
        cr_assert_float_eq(interval / (double)cases[i][1], 1, 0.15, "%g steps", interval);
        finish(world, 1);
    }
}

Test(traffic, fragments_go_out_evenly_over_the_interval) {
    rumor_world_config config = sizeable(4);
    config.exchange_every = 100;
    rumor_world *world = form_all(config);
    pass(world, MINUTE);
    uint64_t total = 0, most = 0;
    for (int second = 0; second < 100; second++) {
        uint64_t before = sent(world, 0);
        pass(world, SECOND);
        total += sent(world, 0) - before;
        most = rumor_max(most, sent(world, 0) - before);
    }
    cr_assert_lt(most, 2 * total / 100); /* All at once would be ten times the mean. */
    finish(world, 1);
}

Test(traffic, latency_of_several_steps_does_not_stretch_the_interval) {
    rumor_world_config config = sizeable(4);
    config.latency_ms = 200;
    rumor_world *world = form_all(config);
    pass(world, 10 * SECOND);
    cr_assert_lt(interval_over(world, MINUTE), 12);
    finish(world, 1);
}

Test(traffic, long_steps_do_not_limit_an_exchange_to_a_small_window) {
    rumor_world_config config = lan(2, 1);
    config.parameters = (size_t)2000 * config.fragment;
    config.exchange_every = 10;
    rumor_world *world = form(config, 2, (rumor_node_plan){.step_ms = 3000});
    pass(world, 2 * (uint64_t)MINUTE);
    cr_assert_lt(interval_over(world, 5 * (uint64_t)MINUTE), 15); /* 32 at a time would take 125. */
    cr_assert_eq(rumor_world_look(world).false_deaths, 0);
    finish(world, 1);
}

Test(traffic, a_cap_holds_in_every_second_of_joining_training_and_settling) {
    enum { CAP = 30000, PIECE = FRAGMENT * 4 + 100 };
    rumor_world_config config = sizeable(4);
    config.budget = (uint64_t)4 * 600 * RUMOR_SIM_BATCH;
    config.exchange_every = 1;
    rumor_world *world = rumor_world_new(&config);
    for (size_t i = 0; i < 4; i++)
        rumor_world_start(world, i,
                          (rumor_node_plan){.founds = !i, .wait_for = 4, .bandwidth = CAP});
    uint64_t seconds = 0;
    for (; !rumor_world_all_ended(world); seconds++) {
        uint64_t before[] = {sent(world, 0), sent(world, 1), sent(world, 2), sent(world, 3)};
        pass(world, SECOND);
        for (size_t i = 0; i < 4; i++)
            cr_assert_leq(sent(world, i) - before[i], CAP + PIECE, "second %u", (unsigned)seconds);
        cr_assert_lt(seconds, 300);
    }
    cr_assert(rumor_world_one_result(world));
    cr_assert_gt(sent(world, 1), 60 * CAP * 2 / 3, "only %u bytes", (unsigned)sent(world, 1));
    uint64_t pieces = 0;
    for (size_t i = 0; i < 4; i++)
        pieces += rumor_world_node(world, i).pieces_sent;
    cr_assert_lt(pieces, 13 * FRAGMENTS / 2, "three join and three copy the result, once each");
    finish(world, 1);
}

Test(traffic, a_member_on_a_narrow_link_takes_part_and_holds_up_nobody) {
    rumor_world *world = form(sizeable(4), 3, (rumor_node_plan){0});
    rumor_world_start(world, 3, (rumor_node_plan){.bandwidth = 12500});
    pass(world, MINUTE);
    uint64_t before = rumor_world_node(world, 3).view.exchanges;
    cr_assert_lt(interval_over(world, 2 * (uint64_t)MINUTE), 11);
    uint64_t made = rumor_world_node(world, 3).view.exchanges - before;
    cr_assert_gt(made, 8, "%u", (unsigned)made);
    cr_assert_eq(rumor_world_node(world, 3).view.copies, 1);
    finish(world, 1);
}

Test(traffic, a_slow_partner_does_not_keep_a_small_model_from_the_others) {
    FOR_EACH_SEED {
        rumor_world_config config = lan(3, seed);
        config.parameters = config.fragment = 1024;
        rumor_world *world = form(config, 3, (rumor_node_plan){.step_ms = 50});
        pass(world, 2 * (uint64_t)SECOND);
        rumor_world_stop(world, 2);
        pass(world, SECOND);
        rumor_world_start(world, 2, (rumor_node_plan){.step_ms = 8000});
        pass(world, 2 * (uint64_t)SECOND);
        for (int i = 0; i < 10; i++) {
            uint64_t before = rumor_world_node(world, 0).view.exchanges;
            pass(world, 2 * (uint64_t)SECOND);
            cr_assert_gt(rumor_world_node(world, 0).view.exchanges - before, 10, "seed %u", seed);
        }
        finish(world, seed);
    }
}

/* The part of its time in which a node with this cap takes steps, while its partner pauses. */
static double busy_share(uint64_t bandwidth, uint64_t pause_ms) {
    rumor_world_config config = sizeable(2);
    config.is_steered = true;
    config.jitter_ms = 0;
    config.exchange_every = 2;
    rumor_world *world = form(config, 1, (rumor_node_plan){.step_ms = 5, .wait_for = 2});
    rumor_world_start(world, 1, (rumor_node_plan){.step_ms = 5, .bandwidth = bandwidth});
    pass(world, 3 * (uint64_t)SECOND);
    uint64_t before_ms = rumor_world_node(world, 1).work.trained_ms;
    for (int i = 0; i < 8; i++) {
        pass(world, 50);
        rumor_world_pause(world, 0, pause_ms);
        pass(world, 200);
    }
    uint64_t trained_ms = rumor_world_node(world, 1).work.trained_ms - before_ms;
    finish(world, 1);
    return (double)trained_ms / (2 * SECOND);
}

Test(traffic, short_steps_wait_for_a_near_partner_but_never_behind_a_cap) {
    double near = busy_share(0, 200), capped = busy_share(300000, 200);
    cr_assert_lt(near, 0.5, "%g", near);
    cr_assert_gt(capped, 0.97, "%g", capped);
}

Test(traffic, nobody_copies_from_a_narrow_member_what_a_wide_one_can_give) {
    for (unsigned seed = 1; seed <= 10; seed++) {
        rumor_world_config config = sizeable(4);
        config.random_seed = seed;
        config.budget = (uint64_t)3 * 300 * RUMOR_SIM_BATCH;
        rumor_world *world = form(config, 2, (rumor_node_plan){.bandwidth = 25000});
        rumor_world_start(world, 2, (rumor_node_plan){0});
        rumor_world_start(world, 3, (rumor_node_plan){0});
        expect_one_result(world, 5 * (uint64_t)MINUTE, seed);
        cr_assert_eq(rumor_world_node(world, 1).pieces_sent, 0, "seed %u", seed);
        finish(world, seed);
    }
}

Test(traffic, a_listener_with_nobody_to_dial_sleeps) {
    rumor_world *world = form(lan(3, 1), 3, (rumor_node_plan){.no_listen = true});
    pass(world, 10 * (uint64_t)SECOND);
    cr_assert_lt(rumor_world_node(world, 0).alarms, 500);
    finish(world, 1);
}

Test(traffic, a_member_that_only_dials_out_knows_how_slow_it_is) {
    rumor_world *world = form(lan(3, 1), 2, (rumor_node_plan){0});
    rumor_world_start(world, 2, (rumor_node_plan){.no_listen = true, .step_ms = 400});
    pass(world, 10 * (uint64_t)SECOND);
    cr_assert_float_eq(rumor_world_node(world, 2).view.slowness, 4, 0.1);
    finish(world, 1);
}

/* Bits for each weight of an exchange, both ways, while all weights jitter by `gap`. */
static double bits_at(double gap) {
    rumor_world_config config = sizeable(2);
    rumor_world *world = form_all(config);
    rumor_random rng = {1};
    uint64_t bytes = 0, exchanges = 0;
    for (int round = 0; round < 40; round++) {
        if (round == 20) {
            bytes = rumor_world_node(world, 0).weight_bytes;
            exchanges = rumor_world_node(world, 0).view.exchanges;
        }
        for (size_t k = 0; k < config.parameters; k++)
            rumor_world_node(world, 0).weights[k] += (float)(gap * rumor_random_normal(&rng));
        pass(world, SECOND / 2);
    }
    rumor_node_state node = rumor_world_node(world, 0);
    finish(world, 1);
    return 16 * (double)(node.weight_bytes - bytes) /
           (double)((node.view.exchanges - exchanges) * config.parameters);
}

Test(traffic, an_offer_has_as_many_bits_as_the_disagreement_needs) {
    double apart = bits_at(0.3), close = bits_at(0.3 / 64);
    cr_assert_lt(apart, 11);
    cr_assert_float_eq(close - apart, 6, 1.5, "%g and %g bits", apart, close);
}

Test(traffic, a_rate_is_read_as_people_write_it) {
    const char *same[] = {"20M",    "20000000", "20000k", "0.02G",    "20mbit",   "20 Mbit/s",
                          "20Mbps", "20Mb",     "2.5MB",  "2.5 MB/s", "2500kBps", "2.5Mbytes"};
    const char *wrong[] = {"",      "M",      "20",    "99k", "-20M",  "20X",
                           "20M/h", "1.2.3M", "2000G", "nan", "20MiB", "2,5M"};
    rumor_error err;
    uint64_t rate;
    for (size_t i = 0; i < RUMOR_COUNT(same); i++) {
        cr_assert_eq(rumor_bandwidth_parse(same[i], &rate, &err), RUMOR_OK, "%s", same[i]);
        cr_assert_eq(rate, 2500000, "%s", same[i]);
    }
    for (size_t i = 0; i < RUMOR_COUNT(wrong); i++)
        cr_assert_eq(rumor_bandwidth_parse(wrong[i], &rate, &err), RUMOR_BAD_INPUT, "%s", wrong[i]);
}
