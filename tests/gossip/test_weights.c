#include <math.h>
#include <string.h>

#include "tests/gossip/clusters.h"

TestSuite(weights, .timeout = 600);

static rumor_world_config still(size_t nodes, unsigned seed) {
    rumor_world_config config = lan(nodes, seed);
    config.step_size = 0;
    return config;
}

static bool none_in_flight(const rumor_world *world) {
    return rumor_world_look(world).unrepaid == 0;
}

static float gap(const rumor_world *world, size_t index, const float *weights) {
    float largest = 0;
    for (size_t i = 0; i < PARAMETERS; i++) {
        float difference = fabsf(rumor_world_node(world, index).weights[i] - weights[i]);
        largest = difference <= largest ? largest : difference; /* Keeps NaN, unlike fmax. */
        if (isnan(largest))
            break;
    }
    return largest;
}

Test(weights, exchanges_reach_the_mean_and_conserve_the_sum) {
    FOR_EACH_SEED {
        rumor_world_config config = still(8, seed);
        config.latency_ms = 30;
        config.jitter_ms = 60;
        config.exchange_every = 20;
        rumor_world *world = form_all(config);
        cr_assert(rumor_world_run_until(world, none_in_flight, MINUTE));
        double mean = rumor_world_node(world, 0).weights[5] + 0.0035;
        for (size_t i = 0; i < 8; i++) /* So near that nobody looks sick. */
            rumor_world_node(world, i).weights[5] += 0.001f * (float)i;
        pass(world, 2 * (uint64_t)MINUTE);
        cr_assert(rumor_world_run_until(world, none_in_flight, MINUTE), "a reply was lost, seed %u",
                  seed);
        double sum = 0;
        for (size_t i = 0; i < 8; i++) {
            sum += rumor_world_node(world, i).weights[5];
            cr_assert_float_eq(rumor_world_node(world, i).weights[5], mean, 3e-4, "seed %u", seed);
        }
        cr_assert_float_eq(sum, 8 * mean, 1e-5, "seed %u", seed);
        finish(world, seed);
    }
}

static rumor_world_config big_model_on_slow_links(size_t nodes, unsigned seed) {
    rumor_world_config config = still(nodes, seed);
    config.parameters = 100000;
    config.fragment = 1000;
    config.link_rate = 100000; /* Four seconds a copy. */
    config.exchange_every = 100000;
    return config;
}

Test(weights, a_crowd_of_joiners_spreads_over_donors) {
    rumor_world *world = form_all(big_model_on_slow_links(25, 1));
    cr_assert_lt(rumor_world_node(world, 0).pieces_sent, 24 * 100 / 2);
    cr_assert_eq(gap(world, 24, rumor_world_node(world, 0).weights), 0);
    finish(world, 1);
}

Test(weights, a_copy_goes_on_from_where_its_donor_died) {
    for (unsigned seed = 1; seed <= 4; seed++) {
        rumor_world *world = form(big_model_on_slow_links(3, seed), 2, (rumor_node_plan){0});
        rumor_world_start(world, 2, (rumor_node_plan){0});
        pass(world, 2 * SECOND);
        size_t donor = rumor_world_node(world, 1).pieces_sent > 0, other = 1 - donor;
        uint64_t before = rumor_world_node(world, other).pieces_sent;
        cr_assert_not(rumor_world_node(world, 2).view.has_weights);
        rumor_world_crash(world, donor);
        cr_assert(rumor_world_run_until(world, rumor_world_all_see_all, MINUTE), "seed %u", seed);
        cr_assert_lt(rumor_world_node(world, other).pieces_sent - before, 70,
                     "it began again, seed %u", seed);
        cr_assert_arr_eq(rumor_world_node(world, 2).weights, rumor_world_node(world, other).weights,
                         400000);
        finish(world, seed);
    }
}

Test(weights, the_less_trained_lineage_yields_and_keeps_its_old_weights) {
    FOR_EACH_SEED {
        rumor_world *world = form(still(6, seed), 3, (rumor_node_plan){0});
        float elder[PARAMETERS];
        memcpy(elder, rumor_world_node(world, 0).weights, sizeof elder);
        rumor_world_split(world, 3, false);
        pass(world, 10 * SECOND);
        rumor_world_start(world, 3, (rumor_node_plan){.founds = true});
        rumor_world_start(world, 4, (rumor_node_plan){.seed = 3});
        rumor_world_start(world, 5, (rumor_node_plan){.seed = 3});
        pass(world, 10 * SECOND);
        rumor_world_split(world, 0, false);
        pass(world, 15 * SECOND);
        for (size_t i = 0; i < 6; i++) {
            cr_assert_lt(gap(world, i, elder), 0.1, "node %zu, seed %u", i, seed);
            cr_assert_eq(rumor_world_node(world, i).retirements, i >= 3, "node %zu, seed %u", i,
                         seed);
        }
        finish(world, seed);
    }
}

Test(weights, a_node_far_behind_copies_rather_than_drag_the_others_back) {
    FOR_EACH_SEED {
        rumor_world *world = form_all(still(4, seed));
        rumor_world_crash(world, 3);
        pass(world, MINUTE);
        rumor_world_start(world, 3, (rumor_node_plan){0});
        float current[PARAMETERS];
        memcpy(current, rumor_world_node(world, 0).weights, sizeof current);
        rumor_world_node(world, 3).weights[0] = 100;
        pass(world, 5 * SECOND);
        for (size_t i = 0; i < 4; i++)
            cr_assert_lt(gap(world, i, current), 0.1, "node %zu, seed %u", i, seed);
        finish(world, seed);
    }
}

Test(weights, a_diverged_node_says_so_and_recovers_without_infecting_anyone) {
    FOR_EACH_SEED {
        rumor_world *world = form_all(still(4, seed));
        float sound[PARAMETERS];
        memcpy(sound, rumor_world_node(world, 0).weights, sizeof sound);
        rumor_world_node(world, 2).weights[seed] = seed % 2 ? NAN : INFINITY;
        pass(world, 10 * SECOND);
        for (size_t i = 0; i < 4; i++) {
            cr_assert_lt(gap(world, i, sound), 0.1, "node %zu, seed %u", i, seed);
            cr_assert_eq(rumor_world_node(world, i).warnings, i == 2, "node %zu, seed %u", i, seed);
        }
        finish(world, seed);
    }
}

static uint64_t exchanges_in(rumor_world *world, size_t nodes, uint64_t duration_ms) {
    uint64_t total = 0;
    for (size_t i = 0; i < nodes; i++)
        total -= rumor_world_node(world, i).view.exchanges;
    pass(world, duration_ms);
    for (size_t i = 0; i < nodes; i++)
        total += rumor_world_node(world, i).view.exchanges;
    return total;
}

Test(weights, a_little_loss_costs_a_little_averaging) {
    for (size_t fragment = 8; fragment <= PARAMETERS; fragment *= 8) {
        rumor_world_config config = lan(4, 1);
        config.fragment = fragment;
        config.exchange_every = 10;
        rumor_world *world = form_all(config);
        uint64_t clean = exchanges_in(world, 4, 5 * MINUTE);
        rumor_world_set_loss(world, 0.01);
        pass(world, 15 * MINUTE);
        cr_assert_gt(exchanges_in(world, 4, 5 * MINUTE), clean * 2 / 3, "fragments of %zu",
                     fragment);
        finish(world, 1);
    }
}

Test(weights, a_very_slow_node_leaves_the_others_most_of_their_exchanges) {
    rumor_world_config config = lan(8, 1);
    config.exchange_every = 10;
    rumor_world *world = form(config, 7, (rumor_node_plan){0});
    uint64_t without = exchanges_in(world, 7, 10 * MINUTE);
    rumor_world_start(world, 7, (rumor_node_plan){.step_ms = MINUTE});
    cr_assert_gt(exchanges_in(world, 7, 10 * MINUTE), without * 2 / 3);
    finish(world, 1);
}

Test(weights, an_old_contest_does_not_decide_a_new_one) {
    FOR_EACH_SEED {
        rumor_world *world = form(still(3, seed), 2, (rumor_node_plan){.founds = true});
        pass(world, 50 * SECOND);
        uint64_t samples = rumor_world_node(world, 0).view.cluster_samples;
        rumor_world_split(world, 2, false);
        rumor_world_start(world, 2, (rumor_node_plan){.founds = true});
        pass(world, 4 * SECOND);
        rumor_world_split(world, 0, false);
        pass(world, 5 * SECOND);
        cr_assert_gt(rumor_world_node(world, 2).view.cluster_samples, samples, "seed %u", seed);
        finish(world, seed);
    }
}

static bool has_given_up_its_weights(const rumor_world *world) {
    return !rumor_world_node(world, 1).view.has_weights;
}

Test(weights, a_loser_goes_back_to_its_checkpoint_if_the_winner_dies_in_the_copy) {
    rumor_world *world = form(big_model_on_slow_links(2, 1), 1, (rumor_node_plan){0});
    pass(world, 10 * SECOND);
    rumor_world_start(world, 1, (rumor_node_plan){.founds = true});
    float own[PARAMETERS];
    memcpy(own, rumor_world_node(world, 1).weights, sizeof own);
    cr_assert(rumor_world_run_until(world, has_given_up_its_weights, MINUTE));
    pass(world, SECOND);
    cr_assert_gt(gap(world, 1, own), 0);
    rumor_world_crash(world, 0);
    pass(world, 30 * SECOND);
    cr_assert_eq(rumor_world_node(world, 1).view.phase, RUMOR_PHASE_TRAINING);
    cr_assert_eq(gap(world, 1, own), 0);
    finish(world, 1);
}

Test(weights, a_side_that_fell_far_behind_in_a_partition_does_not_drag_the_other) {
    FOR_EACH_SEED {
        rumor_world *world = form(still(12, seed), 3, (rumor_node_plan){0});
        for (size_t i = 3; i < 12; i++)
            rumor_world_start(world, i, (rumor_node_plan){.step_ms = 1000});
        pass(world, 10 * SECOND);
        rumor_world_split(world, 3, false);
        pass(world, MINUTE);
        for (size_t i = 0; i < 12; i++)
            rumor_world_node(world, i).weights[PARAMETERS - 1] = i < 3 ? 100 : 0;
        pass(world, 5 * SECOND);
        rumor_world_split(world, 0, false);
        pass(world, MINUTE);
        cr_assert_float_eq(rumor_world_node(world, 0).weights[PARAMETERS - 1], 100, 1, "seed %u",
                           seed);
        finish(world, seed);
    }
}

Test(weights, a_newcomer_with_the_untrained_weights_already_copies_nothing) {
    FOR_EACH_SEED {
        rumor_world_config config = still(4, seed);
        rumor_world *world = form(config, 1, (rumor_node_plan){.wait_for = 4});
        pass(world, SECOND);
        const float *first = rumor_world_node(world, 0).weights;
        for (size_t i = 1; i < 4; i++) {
            rumor_world_start(world, i, (rumor_node_plan){0});
            memcpy(rumor_world_node(world, i).weights, first, PARAMETERS * sizeof *first);
            rumor_world_node(world, i).weights[7] += i == 3 ? 1 : 0;
            pass(world, SECOND);
            cr_assert(rumor_world_node(world, i).view.has_weights, "seed %u", seed);
            cr_assert_eq(rumor_world_node(world, i).view.copies, i == 3, "seed %u", seed);
            cr_assert_eq(gap(world, i, first), 0, "seed %u", seed);
            cr_assert(i == 3 || !rumor_world_node(world, 0).pieces_sent, "seed %u", seed);
        }
        finish(world, seed);
    }
}
