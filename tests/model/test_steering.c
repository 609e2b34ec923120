/* What a learner does differently in a cluster. */
#include <criterion/criterion.h>
#include <math.h>

#include "tests/model/fixtures.h"

TestSuite(steering, .init = enter_scratch, .fini = leave_scratch, .timeout = 60);

static const rumor_company ALONE = {1, 1, 0}, CLOSE = {4, 1, 1}, APART = {4, 1, 0};

static rumor_learner *language_model(bool steps_cancel) {
    write_verse("verse.txt");
    rumor_data *data = open_data((rumor_data_config){.path = "verse.txt"});
    rumor_learner *learner =
        new_learner(data, (rumor_learner_config){.model = "gpt:layers=1,heads=1,dim=8",
                                                 .optimizer = "muon",
                                                 .steps_cancel = steps_cancel});
    rumor_data_close(data);
    return learner;
}

static rumor_learner *classifier(const char *model) {
    write_folder("d", 20, 0, 4);
    rumor_data *data = open_data((rumor_data_config){.path = "d"});
    rumor_learner *learner =
        new_learner(data, (rumor_learner_config){.model = model, .optimizer = "adamw"});
    rumor_data_close(data);
    return learner;
}

/* How far a leap of 1 carries a weight in the end: the series 1 + push + push^2 + ... */
static void expect_carry(rumor_learner *learner, rumor_company company, double expected) {
    rumor_learner_follow(learner, ALONE);
    float *weight = rumor_learner_weights(learner), before = *weight;
    rumor_learner_follow(learner, company);
    *weight += 1;
    for (int step = 0; step < 4000; step++)
        rumor_learner_follow(learner, company);
    cr_assert_float_eq(*weight - before, expected, 1e-3, "%g", (double)(*weight - before));
}

Test(steering, a_classifier_has_slow_momentum_in_any_cluster_and_a_higher_rate_if_slow) {
    rumor_learner *learner = classifier("linear");
    expect_carry(learner, CLOSE, 1 / 0.3);
    expect_carry(learner, ALONE, 1);
    cr_assert_eq(rumor_learner_rate(learner, CLOSE), 1);
    cr_assert_eq(rumor_learner_rate(learner, (rumor_company){4, 9, 1}), 3);
    cr_assert_eq(rumor_learner_rate(learner, (rumor_company){4, 50, 1}), sqrt(10));
    rumor_learner_free(learner);
}

Test(steering, a_cnn_has_a_higher_rate_in_a_larger_cluster) {
    rumor_learner *learner = classifier("cnn:16");
    cr_assert_eq(rumor_learner_rate(learner, ALONE), 1);
    cr_assert_float_eq(rumor_learner_rate(learner, (rumor_company){8, 1, 1}), 2, 1e-9);
    cr_assert_float_eq(rumor_learner_rate(learner, (rumor_company){64, 1, 1}), 2, 1e-9);
    rumor_learner_free(learner);
}

Test(steering, muon_trades_its_higher_rate_for_slow_momentum_as_exchanges_grow_rare) {
    rumor_learner *learner = language_model(true);
    cr_assert_eq(rumor_learner_rate(learner, CLOSE), 2);
    expect_carry(learner, CLOSE, 1);
    cr_assert_eq(rumor_learner_rate(learner, APART), 1);
    expect_carry(learner, APART, 1 / 0.6);
    expect_carry(learner, ALONE, 1);
    cr_assert_eq(rumor_learner_steered(learner), 0);
    rumor_learner_free(learner);
}

Test(steering, other_language_models_are_left_alone) {
    rumor_learner *learner = language_model(false);
    cr_assert_eq(rumor_learner_rate(learner, CLOSE), 1);
    expect_carry(learner, APART, 1);
    rumor_learner_free(learner);
}
