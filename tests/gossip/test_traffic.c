/* How much is sent, when, and to whom. */
#include "base/util.h"
#include "gossip/net/bandwidth.h"
#include "tests/gossip/clusters.h"

TestSuite(traffic, .timeout = 600);

static rumor_world_config sizeable(size_t nodes) {
    rumor_world_config config = lan(nodes, 1);
    config.parameters = 40000;
    return config;
}

static uint64_t sent(const rumor_world *world, size_t index) {
    rumor_node_state node = rumor_world_node(world, index);
    return node.weight_bytes + node.control_bytes;
}

/* What node 0 does in a while, for each of its exchanges. */
typedef struct {
    double steps, bits_per_weight;
} per_exchange;

static per_exchange measure(rumor_world *world, size_t others, uint64_t duration_ms) {
    rumor_node_state before = rumor_world_node(world, 0);
    pass(world, duration_ms);
    rumor_node_state after = rumor_world_node(world, 0);
    double exchanges = (double)(after.view.exchanges - before.view.exchanges);
    double bits = 8 * (double)(after.weight_bytes - before.weight_bytes);
    return (per_exchange){(double)(after.work.steps - before.work.steps) / exchanges,
                          bits / exchanges / (double)(others * sizeable(1).parameters)};
}

Test(traffic, latency_of_several_steps_does_not_stretch_a_given_interval) {
    rumor_world_config config = sizeable(4);
    config.latency_ms = 200;
    config.exchange_every = 10;
    rumor_world *world = form_all(config);
    pass(world, 10 * SECOND);
    uint64_t steps = rumor_world_node(world, 0).work.steps;
    cr_assert_float_eq(measure(world, 3, MINUTE).steps, 10, 0.3);
    cr_assert_gt(rumor_world_node(world, 0).work.steps - steps, 590);
    finish(world, 1);
}

Test(traffic, gradients_get_fewer_bits_on_a_narrow_link) {
    static const double cases[][2] = {{0, 6}, {20000, 4}}; /* Bytes a second, and bits. */
    for (size_t i = 0; i < 2; i++) {
        rumor_world_config config = sizeable(2);
        config.link_rate = cases[i][0];
        rumor_world *world = rumor_world_new(&config);
        for (unsigned k = 0; k < 2; k++)
            rumor_world_start(
                world, k,
                (rumor_sim_node_config){.founds = !k, .wait_for = 2, .classes = 7U << 3 * k});
        pass(world, 15 * SECOND);
        double bits = measure(world, 1, 15 * SECOND).bits_per_weight;
        cr_assert_float_eq(bits, cases[i][1], 0.4, "%g bits", bits);
        finish(world, 1);
    }
}

Test(traffic, a_cap_holds_in_every_second_of_joining_training_and_settling) {
    enum { CAP = 60000, PIECE = RUMOR_FRAGMENT * 4 + 100 };
    rumor_world_config config = sizeable(4);
    config.budget = (uint64_t)4 * 100 * RUMOR_SIM_BATCH;
    config.exchange_every = 1;
    rumor_world *world = rumor_world_new(&config);
    for (size_t i = 0; i < 4; i++)
        rumor_world_start(world, i,
                          (rumor_sim_node_config){.founds = !i, .wait_for = 4, .bandwidth = CAP});
    uint64_t seconds = 0;
    for (; !rumor_world_all_ended(world); seconds++) {
        uint64_t before[] = {sent(world, 0), sent(world, 1), sent(world, 2), sent(world, 3)};
        pass(world, SECOND);
        for (size_t i = 0; i < 4; i++)
            cr_assert_leq(sent(world, i) - before[i], CAP + PIECE, "second %u", (unsigned)seconds);
        cr_assert_lt(seconds, 300);
    }
    cr_assert(rumor_world_one_result(world));
    double share = (double)sent(world, 1) / (double)(seconds * CAP);
    cr_assert(share > 0.66 && share < 1, "%g", share);
    for (size_t i = 0; i < 4; i++)
        cr_assert_eq(rumor_world_node(world, i).view.copies, i > 0, "the result needs no copy");
    finish(world, 1);
}

Test(traffic, nothing_is_sent_twice_for_being_slow) {
    rumor_world_config config = sizeable(4);
    config.link_rate = 10000; /* Six seconds for an exchange. */
    config.exchange_every = 10;
    rumor_world *world = form(config, 4, (rumor_sim_node_config){.wait_for = 4});
    pass(world, MINUTE);
    cr_assert_float_eq(measure(world, 3, 5 * (uint64_t)MINUTE).bits_per_weight, 4, 0.4);
    finish(world, 1);
}

Test(traffic, members_that_only_dial_out_reach_each_other_through_a_listener) {
    FOR_SEEDS_UP_TO(8) {
        rumor_world *world =
            form(lan(2 + seed, seed), 2 + seed, (rumor_sim_node_config){.no_listen = true});
        pass(world, 10 * (uint64_t)SECOND);
        for (size_t i = 0; i < 2 + seed; i++) {
            rumor_node_state node = rumor_world_node(world, i);
            cr_assert(node.facts.rounds.seats == 2 + seed && node.view.exchanges > 50, "seed %u",
                      seed);
        }
        finish(world, seed);
    }
}

Test(traffic, a_listener_with_nobody_to_dial_sleeps) {
    rumor_world *world = form(lan(3, 1), 3, (rumor_sim_node_config){.no_listen = true});
    pass(world, 10 * (uint64_t)SECOND);
    cr_assert_lt(rumor_world_node(world, 0).alarms, 500);
    finish(world, 1);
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
