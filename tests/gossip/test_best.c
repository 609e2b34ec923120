/* Which weights a job ends with, when more training makes them worse. */
#include <string.h>

#include "gossip/progress/best.h"
#include "tests/gossip/clusters.h"

TestSuite(best, .timeout = 600);

enum { BUDGET = 200000, ROWS = 20, SITES = 3 };

static const rumor_sim_node_config small_site = {.rows = ROWS, .step_ms = 5};

static rumor_world *overfitting(rumor_world_config config) {
    config.budget = BUDGET;
    rumor_world *world = rumor_world_new(&config);
    for (size_t i = 0; i < SITES; i++)
        rumor_world_start(
            world, i,
            (rumor_sim_node_config){.founds = !i, .wait_for = SITES, .rows = ROWS, .step_ms = 5});
    return world;
}

static double pooled_loss(const rumor_world *world, size_t index) {
    rumor_sim_model model = {.weights = rumor_world_node(world, index).weights};
    double sum = 0;
    for (size_t i = 0; i < SITES; i++)
        sum += rumor_sim_model_loss(&model, (rumor_sim_site){i + 1, ROWS, 0});
    return sum / SITES;
}

static bool is_nearly_done(const rumor_world *world) {
    return rumor_world_node(world, 0).view.cluster_samples > BUDGET * 9 / 10;
}

Test(best, every_node_ends_with_earlier_weights_that_score_better_than_the_last) {
    FOR_SEEDS_UP_TO(6) {
        rumor_world_config config = lan(SITES, seed);
        config.exchange_every = seed % 2 ? 0 : 4;
        rumor_world *world = overfitting(config);
        cr_assert(rumor_world_run_until(world, is_nearly_done, 5 * MINUTE));
        double last = pooled_loss(world, 0);
        expect_one_result(world, MINUTE, seed);
        cr_assert_lt(pooled_loss(world, 0), 0.8 * last, "seed %u", seed);
        cr_assert_lt(rumor_world_node(world, 0).kept_progress, 0.3);
        cr_assert_geq(rumor_world_look(world).samples, BUDGET);
        finish(world, seed);
    }
}

/* False if the joiner's 20 rows happen to count as unlike, to which the best weights give way. */
static bool restart_with_a_joiner(unsigned seed) {
    rumor_world *world = overfitting(lan(SITES + 1, seed));
    cr_assert(rumor_world_run_until(world, is_nearly_done, 5 * MINUTE));
    double last = pooled_loss(world, 0);
    for (size_t i = 0; i < SITES; i++)
        rumor_world_stop(world, i);
    pass(world, SECOND);
    for (size_t i = 0; i <= SITES; i++)
        rumor_world_start(world, i, small_site);
    bool is_alike = true;
    for (size_t i = 0; i < 2000 && rumor_world_node(world, SITES).running; i++) {
        pass(world, 5);
        is_alike &= !rumor_world_node(world, SITES).facts.rounds.is_unlike;
    }
    expect_one_result(world, MINUTE, seed);
    cr_assert(!is_alike || pooled_loss(world, SITES) < 0.8 * last, "seed %u", seed);
    finish(world, seed);
    return is_alike;
}

Test(best, they_outlive_a_restart_and_reach_a_joiner) {
    for (unsigned seed = 1; !restart_with_a_joiner(seed); seed++)
        cr_assert_lt(seed, 8, "the joiner is never alike");
}

Test(best, those_from_before_an_unlike_site_came_give_way) {
    rumor_world_config config = lan(2, 1);
    config.budget = BUDGET / 4;
    rumor_world *world = rumor_world_new(&config);
    rumor_world_start(world, 0,
                      (rumor_sim_node_config){.founds = true, .classes = 3, .step_ms = 10});
    pass(world, 10 * SECOND);
    rumor_world_start(world, 1, (rumor_sim_node_config){.classes = 0x3c, .step_ms = 10});
    expect_one_result(world, MINUTE, 1);
    cr_assert_gt(rumor_sim_accuracy(rumor_world_node(world, 0).weights, 0), 0.9);
    finish(world, 1);
}

Test(best, a_default_budget_ends_early_if_the_model_overfits_and_only_then) {
    FOR_SEEDS_UP_TO(6) {
        rumor_world_config config = lan(SITES, seed);
        config.may_end_early = true;
        rumor_world *world = overfitting(config);
        expect_one_result(world, 5 * MINUTE, seed);
        cr_assert_lt(rumor_world_look(world).samples, BUDGET / 2, "seed %u", seed);
        cr_assert(strstr(rumor_world_node(world, 2).last_warning, "overfits"));
        finish(world, seed);

        config.budget = BUDGET / 5;
        world = form(config, SITES, (rumor_sim_node_config){.wait_for = SITES});
        expect_one_result(world, 5 * MINUTE, seed);
        cr_assert_geq(rumor_world_look(world).samples, config.budget, "seed %u", seed);
        finish(world, seed);
    }
}

Test(best, the_last_give_way_only_if_they_are_worse_by_more_than_chance) {
    rumor_best best = {0};
    rumor_pooled_score score = {.samples = 1, .loss = 0.5, .noise = 0.2};
    cr_assert(rumor_best_record(&best, &score));
    score = (rumor_pooled_score){.samples = 2, .loss = 0.58, .noise = 0.2, .is_final = true};
    cr_assert(!rumor_best_record(&best, &score) && !best.is_result && !best.far_worse);
    score.loss = 0.62;
    cr_assert(!rumor_best_record(&best, &score) && best.is_result && best.far_worse);
}
