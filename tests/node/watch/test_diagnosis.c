/* Runs as timelines, a second at a time. */
#include <criterion/criterion.h>
#include <math.h>

#include "base/random.h"
#include "node/watch/diagnosis.h"

TestSuite(diagnosis, .timeout = 20);

typedef struct {
    rumor_diagnosis diagnosis;
    rumor_symptoms now;
    uint64_t steps_per_s, exchanges_per_s, bytes_per_s;
    bool is_stalled;
    unsigned said[RUMOR_ALERT_KINDS], said_in_all;
} run;

static void pass(run *r, unsigned seconds) {
    while (seconds--) {
        r->now.now_s++;
        r->now.step += r->steps_per_s;
        r->now.exchanges += r->exchanges_per_s;
        r->now.stall_s += r->is_stalled;
        r->now.bytes += r->bytes_per_s;
        rumor_diagnose(&r->diagnosis, &r->now);
        r->now.untrained_loss = NAN;
        for (size_t i = 0; i < RUMOR_ALERT_KINDS; i++) {
            r->said[i] += r->diagnosis.alerts[i].is_new;
            r->said_in_all += r->diagnosis.alerts[i].is_new;
        }
    }
}

static bool has(const run *r, rumor_alert_kind kind) {
    return *r->diagnosis.alerts[kind].advice;
}

static run new_run(void) {
    return (run){.now = {.is_training = true,
                         .members = 4,
                         .partners = 3,
                         .progress = 0.2,
                         .disagreement = 0.05,
                         .loss = 0.4,
                         .untrained_loss = 2.3,
                         .lr = 0.004},
                 .steps_per_s = 300,
                 .exchanges_per_s = 30,
                 .bytes_per_s = 10000000};
}

static run healthy_run(void) {
    run r = new_run();
    pass(&r, 10);
    return r;
}

Test(diagnosis, noise_and_lone_spikes_are_no_trouble) {
    rumor_random rng = {1};
    run r = new_run();
    for (int second = 0; second < 20000; second++) {
        double spike = second % 97 < 2 ? 30 : 1;
        r.now.loss =
            spike * (0.01 + 2 * exp(-second / 500.0)) * (1 + rumor_random_uniform(&rng) / 2);
        r.now.disagreement = spike * (0.01 + rumor_random_uniform(&rng) / 10);
        pass(&r, 1);
    }
    cr_assert_eq(r.said_in_all, 0);
}

Test(diagnosis, slow_steps_are_judged_twenty_at_a_time) {
    run r = new_run();
    r.steps_per_s = 1;
    for (int second = 0; second < 1000; second++) {
        r.now.loss = second % 10 < 5 ? 0.5 : 2.8; /* Easy text, then hard. */
        pass(&r, 1);
    }
    cr_assert_eq(r.said_in_all, 0);
}

Test(diagnosis, a_newcomer_with_other_data_may_raise_both_loss_and_disagreement) {
    run r = healthy_run();
    r.now.members++;
    r.now.loss = 2;
    r.now.disagreement = 0.6;
    pass(&r, 100);
    cr_assert_eq(r.said_in_all, 0);
}

Test(diagnosis, a_rising_loss_is_said_ever_more_seldom_and_clears) {
    run r = healthy_run();
    r.now.loss = 2;
    pass(&r, 60);
    cr_assert_eq(r.said[RUMOR_DIVERGING], 1);
    pass(&r, 24 * 3600);
    cr_assert(r.said[RUMOR_DIVERGING] > 24 && r.said[RUMOR_DIVERGING] < 32);
    cr_assert_eq(r.said_in_all, r.said[RUMOR_DIVERGING]);
    r.now.loss = 0.5;
    pass(&r, 1);
    cr_assert(!has(&r, RUMOR_DIVERGING));
}

Test(diagnosis, a_loss_that_was_never_good_is_compared_with_the_untrained_one) {
    run r = new_run();
    r.now.loss = 40;
    pass(&r, 3);
    cr_assert_eq(r.said[RUMOR_DIVERGING], 1);
}

Test(diagnosis, disagreement_must_be_both_grown_and_large) {
    run r = healthy_run();
    r.now.disagreement = 0.45;
    pass(&r, 100);
    cr_assert_eq(r.said_in_all, 0);
    r.now.disagreement = 0.55;
    pass(&r, 3);
    cr_assert_eq(r.said[RUMOR_DISAGREEING], 1);
}

Test(diagnosis, disagreement_is_not_judged_during_the_warm_up) {
    run r = new_run();
    r.now.progress = 0.01;
    r.now.disagreement = 1.2;
    pass(&r, 100);
    cr_assert_eq(r.said_in_all, 0);
    r.now.progress = 0.06;
    pass(&r, 3);
    cr_assert_eq(r.said[RUMOR_DISAGREEING], 1);
}

Test(diagnosis, nodes_that_end_far_apart_are_told_once) {
    run r = new_run();
    r.now.is_training = false;
    r.now.progress = 1;
    r.now.disagreement = 0.45;
    pass(&r, 5);
    cr_assert_eq(r.said_in_all, 0);
    r.now.disagreement = 0.55;
    pass(&r, 1);
    cr_assert_eq(r.said[RUMOR_DISAGREEING], 1);
    r.now.members = 1;
    pass(&r, 5);
    cr_assert_eq(r.said_in_all, 1);
}

Test(diagnosis, peers_that_die_are_missed_and_those_that_leave_are_not) {
    for (uint64_t dead = 0; dead < 2; dead++) {
        run r = healthy_run();
        r.now.members = 1;
        r.now.partners = r.exchanges_per_s = 0;
        r.now.dead = dead;
        pass(&r, 30);
        cr_assert(r.said[RUMOR_NO_PEERS] == dead && r.said_in_all == dead);
        r.now.members = 2;
        pass(&r, 1);
        cr_assert(!has(&r, RUMOR_NO_PEERS));
    }
}

Test(diagnosis, waiting_is_fine_for_two_minutes) {
    run r = {.now = {.is_waiting = true, .members = 1, .loss = NAN}};
    pass(&r, 119);
    cr_assert_eq(r.said_in_all, 0);
    pass(&r, 2);
    cr_assert_eq(r.said[RUMOR_NO_PEERS], 1);
}

Test(diagnosis, a_slow_link_stays_slow_until_an_exchange_is_quick) {
    run r = healthy_run();
    r.exchanges_per_s = 0;
    r.is_stalled = true;
    pass(&r, 20);
    cr_assert(r.said[RUMOR_SLOW_LINK] == 1 && r.said_in_all == 1);
    r.exchanges_per_s = 1;
    pass(&r, 1);
    cr_assert(has(&r, RUMOR_SLOW_LINK));
    pass(&r, 1);
    cr_assert(!has(&r, RUMOR_SLOW_LINK));
}

Test(diagnosis, rare_exchanges_have_other_causes_than_the_link) {
    for (int cause = 1; cause < 4; cause++) {
        run r = healthy_run();
        r.exchanges_per_s = 0;
        r.is_stalled = cause != 1; /* Or its own steps fill the time. */
        if (cause == 2)            /* The peers are busy, and the link idle. */
            r.bytes_per_s = 2000;
        if (cause == 3) /* A newcomer is fetching its files. */
            r.now.partners = 0;
        pass(&r, 100);
        cr_assert_eq(r.said_in_all, 0, "cause %d", cause);
    }
}
