/* What becomes of the model when sites go away. */
#include <string.h>

#include "tests/gossip/clusters.h"

TestSuite(outages, .timeout = 600);

enum { BUDGET = 40000, HOUR = 60 * MINUTE };

#define FOR_A_FEW_SEEDS FOR_SEEDS_UP_TO(6)

static rumor_node_state node(const rumor_world *world, size_t index) {
    return rumor_world_node(world, index);
}

static double accuracy(const rumor_world *world, size_t index) {
    return rumor_sim_accuracy(node(world, index).weights, 0);
}

static rumor_world *new_job(size_t nodes, unsigned seed) {
    rumor_world_config config = lan(nodes, seed);
    config.budget = BUDGET;
    config.latency_ms = 1 + 20 * (seed % 3);
    return rumor_world_new(&config);
}

typedef rumor_sim_node_config planner(size_t index, size_t nodes);

static rumor_sim_node_config evenly(size_t index, size_t nodes) {
    return (rumor_sim_node_config){.founds = !index, .wait_for = nodes, .step_ms = 20};
}

static rumor_world *start_all(planner *plan, size_t nodes, unsigned seed) {
    rumor_world *world = new_job(nodes, seed);
    for (size_t i = 0; i < nodes; i++)
        rumor_world_start(world, i, plan(i, nodes));
    return world;
}

static bool is_well_along(const rumor_world *world) {
    return node(world, 0).view.cluster_samples > BUDGET * 6 / 10;
}

static rumor_world *well_along(planner *plan, size_t nodes, unsigned seed) {
    rumor_world *world = start_all(plan, nodes, seed);
    cr_assert(rumor_world_run_until(world, is_well_along, HOUR));
    return world;
}

/* As a user would who gives no --wait-for. */
static void restart(rumor_world *world, planner *plan, size_t index) {
    rumor_sim_node_config how = plan(index, rumor_world_size(world));
    how.wait_for = 0;
    rumor_world_start(world, index, how);
}

static void expect_warning(const rumor_world *world, size_t index, const char *words) {
    rumor_node_state state = node(world, index);
    cr_assert(strstr(state.last_warning, words), "n%zu said '%s'", index, state.last_warning);
}

static void expect_wait(const rumor_world *world, size_t index, double before, const char *words) {
    cr_assert(node(world, index).running && node(world, index).view.phase == RUMOR_PHASE_WAITING);
    cr_assert_lt(node(world, index).view.cluster_samples, BUDGET * 7 / 10);
    cr_assert_gt(accuracy(world, index), before - 0.03);
    expect_warning(world, index, words);
}

static void expect_cut_short(const rumor_world *world, size_t index, double before,
                             const char *words) {
    rumor_node_state state = node(world, index);
    cr_assert(state.view.phase == RUMOR_PHASE_FINISHED && state.is_cut_short && state.has_doubts);
    cr_assert_gt(accuracy(world, index), before - 0.03);
    expect_warning(world, index, words);
}

static double undisturbed(planner *plan, size_t nodes, unsigned seed) {
    rumor_world *world = start_all(plan, nodes, seed);
    expect_one_result(world, HOUR, seed);
    double result = accuracy(world, 0);
    finish(world, seed);
    return result;
}

static void expect_undisturbed_end(rumor_world *world, planner *plan, unsigned seed) {
    expect_one_result(world, HOUR, seed);
    double wanted = undisturbed(plan, rumor_world_size(world), seed);
    cr_assert_gt(accuracy(world, 0), wanted - 0.01, "seed %u", seed);
    for (size_t i = 0; i < rumor_world_size(world); i++)
        cr_assert(node(world, i).view.phase == RUMOR_PHASE_FINISHED && !node(world, i).has_doubts,
                  "n%zu, seed %u: %s", i, seed, node(world, i).last_warning);
    finish(world, seed);
}

Test(outages, a_site_that_is_started_again_before_the_others_waits_for_them) {
    FOR_A_FEW_SEEDS {
        rumor_world *world = well_along(by_label, 3, seed);
        double before = accuracy(world, 0);
        for (size_t i = 0; i < 3; i++) {
            rumor_world_stop(world, i);
            pass(world, seed % 2 ? SECOND : 10);
        }
        pass(world, SECOND);
        restart(world, by_label, seed % 3);
        pass(world, HOUR);
        expect_wait(world, seed % 3, before, "--wait-for 1");
        restart(world, by_label, (seed + 1) % 3);
        pass(world, HOUR);
        expect_wait(world, seed % 3, before, "--wait-for 2");
        restart(world, by_label, (seed + 2) % 3);
        expect_undisturbed_end(world, by_label, seed);
    }
}

Test(outages, resumed_like_sites_wait_half_a_minute_for_the_rest_and_then_go_on) {
    rumor_world *world = well_along(evenly, 3, 1);
    for (size_t i = 0; i < 3; i++)
        rumor_world_stop(world, i);
    pass(world, SECOND);
    restart(world, evenly, 0);
    pass(world, HOUR);
    restart(world, evenly, 1);
    pass(world, 25 * SECOND);
    expect_wait(world, 0, 0.9, "up to 30 s for n2");
    expect_one_result(world, 30 * SECOND, 1);
    expect_warning(world, 1, "ended without n2");
    finish(world, 1);
}

Test(outages, a_user_can_go_on_without_a_site_once_and_is_told_the_cost) {
    rumor_world *world = well_along(by_label, 4, 1);
    rumor_world_stop(world, 3);
    pass(world, SECOND);
    rumor_world_stop(world, 2);
    pass(world, SECOND);
    rumor_sim_node_config plan = by_label(2, 4);
    plan.insists = true;
    plan.wait_for = 3;
    rumor_world_start(world, 2, plan);
    pass(world, 2 * SECOND);
    cr_assert_eq(node(world, 0).view.phase, RUMOR_PHASE_TRAINING);
    expect_warning(world, 0, "goes on without n3");
    rumor_world_stop(world, 1);
    pass(world, MINUTE);
    cr_assert_eq(node(world, 2).view.phase, RUMOR_PHASE_WAITING);
    restart(world, by_label, 1);
    expect_one_result(world, HOUR, 1);
    expect_warning(world, 0, "may have forgotten");
    finish(world, 1);
}

Test(outages, a_laptop_that_sleeps_through_the_end_keeps_its_model_and_the_job_can_go_on) {
    FOR_A_FEW_SEEDS {
        rumor_world *world = well_along(by_label, 3, seed);
        double before = accuracy(world, 0);
        rumor_world_pause(world, 2, HOUR);
        pass(world, 6 * MINUTE);
        expect_cut_short(world, 0, before, "for lack of n2");
        pass(world, 2 * HOUR);
        expect_wait(world, 2, before, "n0");
        restart(world, by_label, 0);
        restart(world, by_label, 1);
        expect_undisturbed_end(world, by_label, seed);
    }
}

static rumor_sim_node_config quick_first(size_t index, size_t nodes) {
    rumor_sim_node_config plan = by_label(index, nodes);
    plan.step_ms = index ? 50 : 1;
    return plan;
}

Test(outages, a_quick_node_that_is_cut_off_sets_nobody_back) {
    FOR_A_FEW_SEEDS {
        rumor_world *world = well_along(quick_first, 4, seed);
        double before = accuracy(world, 0);
        rumor_world_split(world, 1, false);
        pass(world, 2 * MINUTE);
        expect_wait(world, 0, before, "too few of the rows");
        expect_wait(world, 1, before, "for n0, whose data is unlike");
        rumor_world_split(world, 0, false);
        expect_undisturbed_end(world, quick_first, seed);
    }
}

Test(outages, the_others_end_within_five_minutes_of_a_death_with_the_model_that_had_every_site) {
    FOR_EACH_SEED {
        rumor_world *world = well_along(by_label, 3, seed);
        pass(world, seed);
        double before = accuracy(world, 0);
        rumor_world_crash(world, 2);
        cr_assert_not(rumor_world_run_until(world, rumor_world_all_ended, 5 * MINUTE));
        expect_one_result(world, 15 * SECOND, seed);
        expect_cut_short(world, 0, before, "for lack of n2");
        expect_cut_short(world, 1, before, "for lack of n2");
        finish(world, seed);
    }
}

Test(outages, the_round_that_loses_a_site_changes_no_weight) {
    rumor_world *world = well_along(by_label, 3, 1);
    float before[PARAMETERS];
    rumor_world_hang(world, 2, HOUR);
    pass(world, SECOND);
    memcpy(before, node(world, 0).weights, sizeof before);
    rumor_world_crash(world, 2);
    pass(world, MINUTE);
    cr_assert_eq(node(world, 0).facts.rounds.kind, RUMOR_ROUND_PAUSED);
    cr_assert_arr_eq(node(world, 0).weights, before, sizeof before);
    finish(world, 1);
}

static rumor_sim_node_config equal_by_label(size_t index, size_t nodes) {
    rumor_sim_node_config plan = by_label(index, nodes);
    plan.rows = 1500;
    return plan;
}

Test(outages, both_halves_of_a_lasting_split_keep_the_model_and_can_go_on_together) {
    FOR_A_FEW_SEEDS {
        rumor_world *world = well_along(equal_by_label, 4, seed);
        double before = accuracy(world, 0);
        rumor_world_split(world, 2, false);
        cr_assert(rumor_world_run_until(world, rumor_world_all_ended, 6 * MINUTE));
        for (size_t i = 0; i < 4; i++)
            expect_cut_short(world, i, before, i < 2 ? "n3" : "n0");
        rumor_world_split(world, 0, false);
        for (size_t i = 0; i < 4; i++)
            restart(world, equal_by_label, i);
        expect_undisturbed_end(world, equal_by_label, seed);
    }
}

static rumor_sim_node_config large_and_tiny(size_t index, size_t nodes) {
    rumor_sim_node_config plan = evenly(index, nodes);
    plan.rows = index ? 100 : 50000;
    return plan;
}

Test(outages, a_tiny_site_waits_while_the_large_one_sleeps) {
    FOR_A_FEW_SEEDS {
        rumor_world *world = well_along(large_and_tiny, 2, seed);
        double before = accuracy(world, 0);
        rumor_world_pause(world, 0, HOUR);
        pass(world, HOUR - SECOND);
        expect_wait(world, 1, before, "waiting for n0");
        expect_undisturbed_end(world, large_and_tiny, seed);
    }
}

Test(outages, half_of_eight_like_sites_go_on_at_once_and_lose_under_half_a_point) {
    double loss = 0, seeds = 0;
    FOR_SEEDS_UP_TO(12) {
        rumor_world *world = well_along(evenly, 8, seed);
        for (size_t i = 4; i < 8; i++)
            rumor_world_crash(world, i);
        /* If a last delta reaches only some, a survivor branches off and must be admitted again. */
        for (uint64_t waited_ms = 0; node(world, 0).running; pass(world, 50)) {
            waited_ms += node(world, 0).view.phase == RUMOR_PHASE_WAITING ? 50 : 0;
            cr_assert_leq(waited_ms, SECOND, "seed %u", seed);
        }
        expect_one_result(world, MINUTE, seed);
        expect_warning(world, 0, "ended without");
        loss += undisturbed(evenly, 8, seed) - accuracy(world, 0);
        seeds++;
        finish(world, seed);
    }
    cr_assert_lt(loss / seeds, 0.005);
}

Test(outages, the_last_of_two_like_sites_finishes_alone) {
    FOR_A_FEW_SEEDS {
        rumor_world *world = well_along(evenly, 2, seed);
        rumor_world_stop(world, 1);
        expect_one_result(world, MINUTE, seed);
        expect_warning(world, 0, "ended without n1");
        finish(world, seed);
    }
}

Test(outages, an_unlike_site_is_not_waited_for_while_another_has_its_kind_of_data) {
    FOR_A_FEW_SEEDS {
        rumor_world *world = well_along(by_label, 12, seed);
        rumor_world_stop(world, 7);
        pass(world, 300);
        cr_assert_eq(node(world, 0).view.phase, RUMOR_PHASE_TRAINING, "seed %u", seed);
        rumor_world_stop(world, 1);
        pass(world, MINUTE);
        cr_assert_eq(node(world, 0).view.phase, RUMOR_PHASE_WAITING, "seed %u", seed);
        finish(world, seed);
    }
}

Test(outages, sites_that_leave_one_by_one_over_a_long_job_never_stop_it) {
    rumor_world *world = form_all(lan(4, 1));
    for (size_t i = 3; i > 0; i--) {
        pass(world, 6 * MINUTE);
        rumor_world_stop(world, i);
    }
    pass(world, MINUTE);
    cr_assert_eq(node(world, 0).view.phase, RUMOR_PHASE_TRAINING);
    finish(world, 1);
}

Test(outages, a_node_that_was_away_takes_the_result_from_one_that_is_started_again) {
    FOR_A_FEW_SEEDS {
        rumor_world *world = well_along(evenly, 3, seed);
        if (seed % 2)
            rumor_world_pause(world, 2, 10 * MINUTE);
        else
            rumor_world_crash(world, 2);
        pass(world, 10 * MINUTE);
        cr_assert(node(world, 0).view.phase == RUMOR_PHASE_FINISHED);
        if (seed % 2 == 0)
            restart(world, evenly, 2);
        pass(world, HOUR);
        cr_assert_eq(node(world, 2).view.phase, RUMOR_PHASE_WAITING);
        restart(world, evenly, 1);
        expect_one_result(world, 10 * SECOND, seed);
        cr_assert_eq(node(world, 2).view.phase, RUMOR_PHASE_FINISHED);
        finish(world, seed);
    }
}

static bool is_spent(const rumor_world *world) {
    return node(world, 0).view.cluster_samples >= BUDGET;
}

Test(outages, a_site_that_joins_while_the_others_settle_is_told_to_extend_the_job) {
    rumor_world *world = new_job(3, 2);
    for (size_t i = 0; i < 2; i++)
        rumor_world_start(world, i, evenly(i, 2));
    cr_assert(rumor_world_run_until(world, is_spent, HOUR));
    rumor_world_pause(world, 1, SECOND); /* So that settling lasts. */
    rumor_world_start(world, 2, (rumor_sim_node_config){0});
    expect_one_result(world, MINUTE, 2);
    expect_warning(world, 2, "nothing from this site");
    expect_warning(world, 2, "--extend");
    expect_warning(world, 0, "nothing from n2");
    finish(world, 2);
}

static bool is_nearly_done(const rumor_world *world) {
    return node(world, 0).view.cluster_samples > BUDGET * 9 / 10;
}

Test(outages, many_rows_added_before_a_late_resume_are_warned_of) {
    rumor_world *world = new_job(2, 1);
    for (size_t i = 0; i < 2; i++)
        rumor_world_start(world, i,
                          (rumor_sim_node_config){.founds = !i, .wait_for = 2, .classes = 0xf});
    cr_assert(rumor_world_run_until(world, is_nearly_done, HOUR));
    rumor_world_stop(world, 1);
    pass(world, 300);
    rumor_world_start(world, 1, (rumor_sim_node_config){.rows = 2000});
    expect_one_result(world, HOUR, 1);
    expect_warning(world, 0, "n1 missed much of the training");
    finish(world, 1);
}

Test(outages, an_unlike_site_that_joins_late_is_warned_of) {
    rumor_world *world = new_job(2, 1);
    restart(world, by_label, 0);
    cr_assert(rumor_world_run_until(world, is_nearly_done, HOUR));
    restart(world, by_label, 1);
    expect_one_result(world, HOUR, 1);
    expect_warning(world, 0, "n1 missed much of the training");
    finish(world, 1);
}
