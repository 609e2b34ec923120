/* Sick members are contained and named, and odd but honest ones are not. */
#include <math.h>
#include <string.h>

#include "base/random.h"
#include "tests/gossip/clusters.h"

TestSuite(trust, .timeout = 600);

typedef enum { NOISE, JITTER, HUGE_WEIGHTS, STALE, SICKNESSES } sickness;

typedef struct {
    rumor_world *world;
    rumor_random rng;
    float first[PARAMETERS], goal[PARAMETERS];
} training;

static training begin(rumor_world_config config, unsigned seed) {
    config.step_size = 0;
    training t = {.world = form_all(config), .rng = {seed}};
    memcpy(t.first, rumor_world_node(t.world, 0).weights, sizeof t.first);
    for (size_t k = 0; k < PARAMETERS; k++)
        t.goal[k] = (float)rumor_random_normal(&t.rng);
    return t;
}

/* A noisy step towards the goal. */
static void learn(training *t, size_t node) {
    float *x = rumor_world_node(t->world, node).weights;
    for (size_t k = 0; k < PARAMETERS; k++)
        x[k] += 0.01f * (t->goal[k] - x[k]) + 0.003f * (float)rumor_random_normal(&t->rng);
}

static void ail(training *t, size_t node, sickness kind) {
    float *x = rumor_world_node(t->world, node).weights;
    for (size_t k = 0; k < PARAMETERS; k++)
        x[k] = kind == NOISE    ? (float)rumor_random_normal(&t->rng)
               : kind == JITTER ? rumor_world_node(t->world, !node).weights[k] +
                                      0.25f * (float)rumor_random_normal(&t->rng)
               : kind == STALE ? t->first[k]
                               : 1000 * t->goal[k];
}

static double miss(const training *t, size_t node) {
    double sum = 0;
    for (size_t k = 0; k < PARAMETERS; k++)
        sum += pow((double)rumor_world_node(t->world, node).weights[k] - t->goal[k], 2);
    return sqrt(sum / PARAMETERS);
}

static void train(training *t, size_t sick, sickness kind, size_t steps) {
    for (size_t step = 0; step < steps; step++) {
        for (size_t i = 0; i < rumor_world_size(t->world); i++) {
            if (i == sick)
                ail(t, i, kind);
            else if (rumor_world_node(t->world, i).view.phase == RUMOR_PHASE_TRAINING)
                learn(t, i);
        }
        pass(t->world, 100);
    }
}

static size_t lowest_id(const rumor_world *world) {
    size_t lowest = 0;
    for (size_t i = 0; i < rumor_world_size(world); i++)
        if (rumor_world_node(world, i).sizes.id < rumor_world_node(world, lowest).sizes.id)
            lowest = i;
    return lowest;
}

Test(trust, a_sick_member_is_named_and_neither_spoils_the_others_nor_gives_the_result) {
    for (unsigned seed = 1; seed <= 16; seed++) {
        sickness kind = seed % SICKNESSES;
        size_t nodes = seed <= 8 ? 8 : 3;
        rumor_world_config config = lan(nodes, seed);
        config.budget = nodes * 1000 * RUMOR_SIM_BATCH;
        training t = begin(config, seed);
        size_t sick = lowest_id(t.world); /* Which would give the result. */
        train(&t, sick, kind, 1050);
        cr_assert(rumor_world_run_until(t.world, rumor_world_all_ended, 5 * (uint64_t)MINUTE));
        for (size_t i = 0; i < nodes; i++) {
            cr_assert(i == sick || miss(&t, i) < 0.1, "node %zu is off by %g, seed %u", i,
                      miss(&t, i), seed);
            rumor_node_state node = rumor_world_node(t.world, i);
            cr_assert(i == sick || (node.view.phase == RUMOR_PHASE_FINISHED &&
                                    miss(&t, i) == miss(&t, !sick)),
                      "node %zu, seed %u", i, seed);
            cr_assert_geq(node.warnings, 1, "node %zu, seed %u", i, seed);
        }
        finish(t.world, seed);
    }
}

Test(trust, one_of_two_cannot_blow_up_the_other) {
    training t = begin(lan(2, 1), 1);
    train(&t, 1, HUGE_WEIGHTS, 600);
    cr_assert_lt(miss(&t, 0), 0.1);
    finish(t.world, 1);
}

Test(trust, a_member_that_gets_well_is_healed_and_a_newcomer_never_copies_a_sick_one) {
    for (unsigned seed = 1; seed <= 8; seed++) {
        training t = begin(lan(4, seed), seed);
        train(&t, 0, HUGE_WEIGHTS, 400);
        rumor_world_crash(t.world, 3);
        train(&t, 0, HUGE_WEIGHTS, 300);
        rumor_world_start(t.world, 3, (rumor_node_plan){0}); /* Far behind, with a sick seed. */
        train(&t, 0, HUGE_WEIGHTS, 10);
        cr_assert_lt(miss(&t, 3), 0.2, "seed %u", seed);
        train(&t, SIZE_MAX, NOISE, 100);
        for (size_t i = 0; i < 4; i++)
            cr_assert_lt(miss(&t, i), 0.1, "node %zu, seed %u", i, seed);
        finish(t.world, seed);
    }
}

Test(trust, the_one_fast_member_is_followed_rather_than_shut_out) {
    for (unsigned seed = 1; seed <= 5; seed++) {
        rumor_world_config config = lan(5, seed);
        config.exchange_every = 10;
        rumor_world *world = form(config, 4, (rumor_node_plan){.step_ms = 1000});
        pass(world, MINUTE);
        rumor_world_start(world, 4, (rumor_node_plan){.step_ms = 10});
        pass(world, 5 * (uint64_t)SECOND);
        float before = rumor_world_node(world, 0).weights[0];
        for (int step = 0; step < 10000; step++) {
            for (size_t k = 0; k < PARAMETERS; k++)
                rumor_world_node(world, 4).weights[k] += 0.0002f;
            pass(world, 10);
        }
        /* Its steps add up to 2, and are shared among five. */
        float moved = rumor_world_node(world, 0).weights[0] - before;
        cr_assert_gt(moved, 0.32, "%g, seed %u", moved, seed);
        cr_assert_eq(rumor_world_node(world, 4).warnings, 0, "seed %u", seed);
        finish(world, seed);
    }
}

Test(trust, halves_that_drifted_apart_in_a_partition_meet_again) {
    FOR_EACH_SEED {
        training t = begin(lan(4, seed), seed);
        train(&t, SIZE_MAX, NOISE, 100);
        rumor_world_split(t.world, 2, false);
        train(&t, SIZE_MAX, NOISE, 300);
        for (size_t i = 0; i < 4; i++)
            for (size_t k = 0; k < PARAMETERS; k++)
                rumor_world_node(t.world, i).weights[k] += i < 2 ? 1 : -1;
        rumor_world_split(t.world, 0, false);
        pass(t.world, 20 * (uint64_t)SECOND);
        for (size_t k = 0; k < PARAMETERS; k++)
            cr_assert_float_eq(rumor_world_node(t.world, 0).weights[k],
                               rumor_world_node(t.world, 3).weights[k], 0.01, "seed %u", seed);
        finish(t.world, seed);
    }
}

Test(trust, members_that_have_gone_do_not_keep_the_rest_apart) {
    FOR_EACH_SEED {
        training t = begin(lan(7, seed), seed);
        train(&t, SIZE_MAX, NOISE, 300);
        for (size_t i = 3; i < 7; i++)
            rumor_world_stop(t.world, i);
        pass(t.world, SECOND);
        rumor_world_node(t.world, 0).weights[0] += 1000;
        pass(t.world, 10 * (uint64_t)SECOND);
        cr_assert_float_eq(rumor_world_node(t.world, 0).weights[0],
                           rumor_world_node(t.world, 1).weights[0], 0.01, "seed %u", seed);
        finish(t.world, seed);
    }
}
