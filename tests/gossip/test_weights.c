/* Who copies whose weights, and when. */
#include <math.h>
#include <string.h>

#include "tests/gossip/clusters.h"

TestSuite(weights, .timeout = 600);

static rumor_branch branch(const rumor_world *world, size_t index) {
    return rumor_world_node(world, index).facts.rounds.branch;
}

static bool all_hold_the_same(const rumor_world *world) {
    for (size_t i = 1; i < rumor_world_size(world); i++)
        if (rumor_world_node(world, i).running &&
            (!branch(world, i).lineage || branch(world, i).history != branch(world, 0).history ||
             memcmp((const char *)rumor_world_node(world, i).weights,
                    (const char *)rumor_world_node(world, 0).weights,
                    PARAMETERS * sizeof(float)) != 0))
            return false;
    return true;
}

Test(weights, members_keep_the_same_bits_without_a_copy_despite_loss_and_reordering) {
    FOR_SEEDS_UP_TO(12) {
        rumor_world_config config = lan(2 * (size_t)seed, seed);
        config.latency_ms = 10;
        config.jitter_ms = 30;
        config.regime = RUMOR_REGIME_LARGE_BATCH; /* It keeps to gradient rounds. */
        rumor_world *world =
            form(config, config.nodes,
                 (rumor_sim_node_config){.wait_for = config.nodes, .step_ms = 1000});
        rumor_world_set_loss(world, 0.01);
        pass(world, MINUTE);
        rumor_world_set_loss(world, 0);
        cr_assert(rumor_world_run_until(world, all_hold_the_same, MINUTE), "seed %u", seed);
        cr_assert_gt(rumor_world_node(world, 0).view.exchanges, 25, "seed %u", seed);
        for (size_t i = 0; i < config.nodes; i++)
            cr_assert_eq(rumor_world_node(world, i).view.copies, i > 0, "seed %u", seed);
        finish(world, seed);
    }
}

Test(weights, a_death_at_any_moment_costs_the_rest_seconds_and_no_copy) {
    unsigned waits = 0;
    FOR_SEEDS_UP_TO(100) {
        rumor_world_config config = lan(seed % 2 ? 4 : 9, seed);
        config.link_rate = 50000; /* So that a delta reaches some before others. */
        config.regime = RUMOR_REGIME_LARGE_BATCH;
        rumor_world *world =
            form(config, config.nodes, (rumor_sim_node_config){.wait_for = config.nodes});
        pass(world, 3 * SECOND + 7 * seed);
        rumor_world_crash(world, 1);
        uint64_t round = branch(world, 0).round;
        pass(world, 8 * (uint64_t)SECOND);
        if (branch(world, 0).waiting) /* The dead site had counted as unlike by chance. */
            cr_assert_leq(++waits, 2, "seed %u", seed);
        else
            cr_assert_gt(branch(world, 0).round, round + 3, "seed %u", seed);
        cr_assert(rumor_world_run_until(world, all_hold_the_same, MINUTE), "seed %u", seed);
        for (size_t i = 0; i < config.nodes; i++)
            cr_assert_eq(rumor_world_node(world, i).view.copies, i > 0, "seed %u", seed);
        finish(world, seed);
    }
}

enum { BIG = 800000, BIG_BYTES = 4 * BIG };

/* A copy takes four seconds, and no round ends. */
static rumor_world_config big_model_on_slow_links(size_t nodes, unsigned seed) {
    rumor_world_config config = lan(nodes, seed);
    config.parameters = BIG;
    config.link_rate = BIG;
    return config;
}

static uint64_t sent(const rumor_world *world, size_t index) {
    return rumor_world_node(world, index).weight_bytes;
}

Test(weights, a_crowd_of_joiners_spreads_over_the_widest_donors) {
    rumor_world *world =
        form(big_model_on_slow_links(12, 1), 3, (rumor_sim_node_config){.wait_for = 99});
    rumor_world_start(world, 3, (rumor_sim_node_config){.bandwidth = 10 * (uint64_t)BIG});
    cr_assert(rumor_world_run_until(world, rumor_world_all_see_all, MINUTE));
    uint64_t before = sent(world, 0);
    for (size_t i = 4; i < 12; i++)
        rumor_world_start(world, i, (rumor_sim_node_config){0});
    cr_assert(rumor_world_run_until(world, rumor_world_all_see_all, MINUTE));
    cr_assert_lt(sent(world, 0) - before, 6 * BIG_BYTES);
    cr_assert_lt(sent(world, 3), BIG_BYTES / 10);
    cr_assert_arr_eq(rumor_world_node(world, 11).weights, rumor_world_node(world, 0).weights,
                     BIG_BYTES);
    finish(world, 1);
}

Test(weights, a_copy_goes_on_from_where_its_donor_died) {
    FOR_SEEDS_UP_TO(4) {
        rumor_world *world =
            form(big_model_on_slow_links(3, seed), 2, (rumor_sim_node_config){.wait_for = 99});
        rumor_world_start(world, 2, (rumor_sim_node_config){0});
        pass(world, 2 * SECOND);
        size_t donor = sent(world, 1) > BIG, other = 1 - donor;
        uint64_t before = sent(world, other);
        cr_assert_not(rumor_world_node(world, 2).view.has_weights);
        rumor_world_crash(world, donor);
        cr_assert(rumor_world_run_until(world, rumor_world_all_see_all, MINUTE), "seed %u", seed);
        cr_assert_lt(sent(world, other) - before, BIG_BYTES / 10 * 7, "it began again, seed %u",
                     seed);
        cr_assert_arr_eq(rumor_world_node(world, 2).weights, rumor_world_node(world, other).weights,
                         BIG_BYTES);
        finish(world, seed);
    }
}

Test(weights, the_less_trained_lineage_yields_and_keeps_its_old_weights) {
    FOR_EACH_SEED {
        rumor_world *world = form(lan(6, seed), 3, (rumor_sim_node_config){0});
        uint64_t elder = branch(world, 0).lineage;
        rumor_world_split(world, 3, false);
        pass(world, 10 * SECOND);
        rumor_world_start(world, 3, (rumor_sim_node_config){.founds = true});
        rumor_world_start(world, 4, (rumor_sim_node_config){.seed = 3});
        rumor_world_start(world, 5, (rumor_sim_node_config){.seed = 3});
        pass(world, 10 * SECOND);
        rumor_world_split(world, 0, false);
        cr_assert(rumor_world_run_until(world, all_hold_the_same, 15 * SECOND), "seed %u", seed);
        for (size_t i = 0; i < 6; i++) {
            cr_assert_eq(branch(world, i).lineage, elder, "node %zu, seed %u", i, seed);
            cr_assert_eq(rumor_world_node(world, i).retirements, i >= 3, "node %zu, seed %u", i,
                         seed);
        }
        finish(world, seed);
    }
}

Test(weights, a_node_that_was_dead_or_asleep_copies_rather_than_drag_the_others_back) {
    FOR_SEEDS_UP_TO(60) {
        rumor_world *world = form(lan(4, seed), 4, (rumor_sim_node_config){.wait_for = 4});
        pass(world, MINUTE + 13 * seed);
        if (seed % 3)
            rumor_world_pause(world, 3, 15 * SECOND);
        else
            rumor_world_crash(world, 3);
        pass(world, 14 * SECOND);
        if (seed % 3 == 0)
            rumor_world_start(world, 3, (rumor_sim_node_config){0});
        pass(world, 5 * SECOND);
        cr_assert(rumor_world_run_until(world, all_hold_the_same, 5 * SECOND), "seed %u", seed);
        for (size_t i = 0; i < 3; i++)
            cr_assert_eq(rumor_world_node(world, i).view.copies, i > 0, "node %zu, seed %u", i,
                         seed);
        finish(world, seed);
    }
}

Test(weights, a_diverged_node_says_so_and_recovers_without_infecting_anyone) {
    FOR_EACH_SEED {
        rumor_world_config config = lan(4, seed);
        config.exchange_every = seed % 4 < 2 ? 0 : 3;
        rumor_world *world = form_all(config);
        pass(world, SECOND);
        rumor_world_node(world, 2).weights[seed] = seed % 2 ? NAN : INFINITY;
        pass(world, 10 * SECOND);
        for (size_t i = 0; i < 4; i++) {
            rumor_node_state node = rumor_world_node(world, i);
            cr_assert(isfinite(node.weights[seed]) && node.facts.rounds.seats == 4, "seed %u",
                      seed);
            cr_assert_eq(node.warnings, i == 2, "node %zu, seed %u", i, seed);
        }
        finish(world, seed);
    }
}

Test(weights, a_trainer_that_hangs_holds_the_others_for_a_minute_and_then_comes_back) {
    rumor_world *world = form_all(lan(3, 1));
    pass(world, 10 * SECOND);
    rumor_world_hang(world, 2, 3 * (uint64_t)MINUTE);
    pass(world, MINUTE + 5 * SECOND);
    cr_assert_eq(rumor_world_node(world, 0).facts.rounds.seats, 2);
    cr_assert(strstr(rumor_world_node(world, 2).last_warning, "no step"));
    pass(world, 2 * (uint64_t)MINUTE);
    cr_assert(rumor_world_run_until(world, all_hold_the_same, 5 * SECOND));
    cr_assert_eq(rumor_world_node(world, 0).view.copies, 0);
    finish(world, 1);
}

static bool has_given_up_its_weights(const rumor_world *world) {
    return !rumor_world_node(world, 1).view.has_weights;
}

Test(weights, a_loser_goes_back_to_its_checkpoint_if_the_winner_dies_in_the_copy) {
    rumor_world *world =
        form(big_model_on_slow_links(2, 1), 1, (rumor_sim_node_config){.step_ms = 1000});
    pass(world, 10 * SECOND);
    rumor_world_start(world, 1, (rumor_sim_node_config){.founds = true, .step_ms = 1000});
    uint64_t own = branch(world, 1).lineage;
    cr_assert(rumor_world_run_until(world, has_given_up_its_weights, MINUTE));
    pass(world, SECOND);
    rumor_world_crash(world, 0);
    pass(world, 30 * SECOND);
    cr_assert_eq(rumor_world_node(world, 1).view.phase, RUMOR_PHASE_TRAINING);
    cr_assert_eq(branch(world, 1).lineage, own);
    finish(world, 1);
}

Test(weights, when_a_partition_heals_a_quick_minority_has_waited_and_follows_the_rest) {
    FOR_EACH_SEED {
        rumor_world_config config = lan(4, seed);
        rumor_world *world = rumor_world_new(&config);
        for (size_t i = 0; i < 4; i++)
            rumor_world_start(world, i,
                              (rumor_sim_node_config){.founds = !i, .step_ms = i ? 100 : 10});
        pass(world, 30 * SECOND);
        rumor_world_split(world, 1, false);
        pass(world, 30 * SECOND);
        cr_assert_eq(rumor_world_node(world, 0).view.phase, RUMOR_PHASE_WAITING, "seed %u", seed);
        rumor_world_split(world, 0, false);
        cr_assert(rumor_world_run_until(world, all_hold_the_same, 30 * SECOND), "seed %u", seed);
        for (size_t i = 0; i < 4; i++)
            cr_assert_eq(rumor_world_node(world, i).view.copies, 1, "node %zu, seed %u", i, seed);
        finish(world, seed);
    }
}

Test(weights, a_newcomer_with_the_untrained_weights_already_copies_nothing) {
    FOR_EACH_SEED {
        rumor_world *world = form(lan(4, seed), 1, (rumor_sim_node_config){.wait_for = 5});
        pass(world, SECOND);
        const float *first = rumor_world_node(world, 0).weights;
        for (size_t i = 1; i < 4; i++) {
            rumor_world_start(world, i, (rumor_sim_node_config){0});
            memcpy(rumor_world_node(world, i).weights, first, PARAMETERS * sizeof *first);
            rumor_world_node(world, i).weights[7] += i == 3 ? 1 : 0;
            pass(world, SECOND);
            cr_assert_eq(rumor_world_node(world, i).view.copies, i == 3, "seed %u", seed);
            cr_assert(all_hold_the_same(world), "seed %u", seed);
        }
        finish(world, seed);
    }
}
