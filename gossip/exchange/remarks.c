#include "gossip/exchange/remarks.h"

#include <inttypes.h>

enum {
    CLIPPED_ROUNDS = 3, /* In a row. */
    SLOW_ROUNDS = 16,
    SLOW_TIMES = 3,
};

static rumor_name name_of(const rumor_exchange *x, uint64_t id) {
    return rumor_group_name(x->group, id);
}

static void warn_of_clipping(rumor_exchange *x, uint64_t id) {
    if (id == x->seat.id)
        rumor_say(x->group, RUMOR_NOTICE_DOUBT,
                  "the other members all but ignore this node's weights, which change far more "
                  "than theirs; check its data, its device and its memory");
    else
        rumor_say(x->group, RUMOR_NOTICE_DOUBT,
                  "%s sends updates that are far from the others', so they are scaled down; check "
                  "its data, its device and its memory",
                  name_of(x, id).text);
}

void rumor_remark_on_rulings(rumor_exchange *x, const rumor_ruling *rulings) {
    rumor_remarks *said = &x->remarks;
    const rumor_level *level = &x->tree.levels[0];
    uint64_t clipped = 0;
    for (size_t i = 0; i < level->count; i++) {
        const rumor_part *part = &level->parts[i];
        if (part->delta && part->delta->report.head.rows && !rulings[i].is_outlier &&
            rulings[i].share < 0.5)
            clipped = x->tree.order[part->low];
    }
    said->clipped_rounds = clipped == said->clipped_member ? said->clipped_rounds + 1 : 1;
    said->clipped_member = clipped;
    if (clipped && said->clipped_rounds == CLIPPED_ROUNDS)
        warn_of_clipping(x, clipped);
}

/* What the rest of the job would lose to a delay in every round. */
static bool matters(const rumor_round_plan *plan, double delay_us) {
    return rumor_schedule_rounds(plan) * (1 - rumor_counters_fraction(&plan->counters)) * delay_us >
           1e3 * rumor_rule.trivial_ms;
}

static void remark_on_speed(rumor_exchange *x, const rumor_report_head *report) {
    rumor_remarks *said = &x->remarks;
    uint64_t own_us = x->turn.work.busy_us - x->counted.busy_us;
    bool is_slow = !rumor_is_loop(x) && report->compute_us > SLOW_TIMES * own_us &&
                   matters(&x->plan, (double)report->compute_us);
    if (said->slow_rounds >= SLOW_ROUNDS && report->slowest == said->slow_member)
        return;
    if (is_slow) {
        said->slow_rounds = report->slowest == said->slow_member ? said->slow_rounds + 1 : 1;
        said->slow_member = report->slowest;
    }
    if (is_slow && said->slow_rounds == SLOW_ROUNDS)
        rumor_say(x->group, RUMOR_NOTICE_INFO,
                  "%s sets the pace: its part of a round takes %.3g s, and this node's %.3g s; a "
                  "site's part goes by its rows",
                  name_of(x, report->slowest).text, (double)report->compute_us / 1e6,
                  (double)own_us / 1e6);
}

/* Loops of the same length still end a few steps apart. */
static void remark_on_dropped(rumor_exchange *x, uint64_t dropped, uint64_t kept) {
    if (x->remarks.of_hold || dropped <= kept / 20)
        return;
    x->remarks.of_hold = true;
    rumor_say(x->group, RUMOR_NOTICE_DOUBT,
              "a member's loop has ended, and the sites' data differ, so the result is the "
              "model as it was then: later steps would erase what that site taught; start the "
              "loops together, with the same number of steps");
}

void rumor_remark_on_report(rumor_exchange *x, const rumor_round_report *report) {
    if (x->plan.head.kind == RUMOR_ROUND_HELD) /* This tells those whose own loops had ended. */
        remark_on_dropped(x, report->head.samples, x->counted.samples);
    remark_on_speed(x, &report->head);
    for (size_t i = 0; i < report->changes.count; i++) {
        const rumor_seat *change = rumor_table_at(&report->changes, i);
        const rumor_seat *seat = rumor_plan_seat(&x->plan, change->id);
        if (!seat || seat->id == x->seat.id)
            continue;
        if (change->flags & RUMOR_SEAT_OUTLIER) {
            if (rumor_may_warn(x->group))
                rumor_say(x->group, RUMOR_NOTICE_DOUBT,
                          "%s has weights that are far from the others', so it is left out until "
                          "it has copied theirs",
                          name_of(x, seat->id).text);
        } else if (change->flags & RUMOR_SEAT_ABSENT && seat->flags & RUMOR_SEAT_UNLIKE &&
                   rumor_is_loop(x)) {
            rumor_say(x->group, RUMOR_NOTICE_DOUBT,
                      "training goes on without %s, whose data is unlike the others'; until it is "
                      "back, the model will forget what only it can teach",
                      name_of(x, seat->id).text);
        }
    }
}

static void remark_on_skew(rumor_exchange *x) {
    const rumor_traits *traits = &x->job.traits;
    bool shares_gradients = x->turn.roster.all & RUMOR_SEAT_GRADIENTS;
    if (x->plan.head.is_local && traits->exchange_every > 1)
        rumor_say(x->group, RUMOR_NOTICE_DOUBT,
                  "the sites' data differ, so averaging only every %" PRIu64
                  " steps may give a poor model; leave exchange-every unset",
                  traits->exchange_every);
    else if (!shares_gradients || (rumor_is_loop(x) && traits->exchange_every))
        rumor_say(x->group, RUMOR_NOTICE_DOUBT,
                  "the sites' data differ, so weights are now averaged after every step; with an "
                  "adaptive optimizer such as Adam, that may still give a poor model");
    else
        rumor_say(x->group, RUMOR_NOTICE_INFO,
                  "the sites' data differ, so every step waits for every site's gradient");
    if (traits->parameters - traits->fixed > traits->trainable)
        rumor_say(
            x->group, RUMOR_NOTICE_DOUBT,
            "the sites' data differ, and batch normalisation sees one site's at a time, which "
            "may give a poor model; prefer one without it, such as cnn:32,64");
}

static void remark_on_gradient_round(rumor_exchange *x) {
    const rumor_plan_head *head = &x->plan.head;
    rumor_remarks *said = &x->remarks;
    double compute_us = (double)head->sample_ns * (double)head->batch / 1e3;
    double exchange_us = (double)head->exchange_us;
    if (!said->of_link && rumor_plan_knows_skew(head) && exchange_us > compute_us &&
        matters(&x->plan, exchange_us)) {
        said->of_link = true;
        rumor_say(x->group, RUMOR_NOTICE_INFO,
                  "the link sets the pace: a round takes %.3g s to exchange and %.3g s to compute; "
                  "fewer exchanges would give a worse model",
                  exchange_us / 1e6, compute_us / 1e6);
    }
}

static void remark_on_interval(rumor_exchange *x) {
    const rumor_traits *traits = &x->job.traits;
    uint64_t fewest = x->plan.head.is_local ? rumor_rule.fewest_local_rounds
                                            : rumor_rule.regimes[traits->regime].fewest_rounds;
    double rounds = rumor_schedule_rounds(&x->plan);
    /* A budget of time gives no sure forecast at first. */
    bool is_known =
        x->job.unit != RUMOR_BUDGET_TIME || x->exchanges > 1 || x->clock_ms > x->budget / 10;
    if (x->remarks.of_few_rounds || !is_known || rounds == 0 || 2 * rounds >= (double)fewest)
        return;
    x->remarks.of_few_rounds = true;
    rumor_say(x->group, RUMOR_NOTICE_DOUBT,
              "--exchange-every %" PRIu64 " leaves the job so few exchanges that the model may be "
              "poor; leave it out, or give a larger budget",
              traits->exchange_every);
}

void rumor_remarks_tick(rumor_exchange *x) {
    if (x->plan.head.kind != RUMOR_ROUND_HELD)
        x->remarks.kept_steps = x->work.steps;
    remark_on_dropped(x, x->work.steps - x->remarks.kept_steps, x->remarks.kept_steps);
}

static void remark_on_loops(rumor_exchange *x) {
    const rumor_plan_head *head = &x->plan.head;
    rumor_remarks *said = &x->remarks;
    if (head->kind == RUMOR_ROUND_LOCAL && x->turn.roster.any & RUMOR_SEAT_DONE &&
        (said->unjudged_rounds || !rumor_plan_knows_skew(head)) &&
        ++said->unjudged_rounds == rumor_rule.skew_readings)
        rumor_say(x->group, RUMOR_NOTICE_DOUBT,
                  "a member's loop ended too soon to tell whether its data is like the others'; if "
                  "it is not, the steps since have erased what it taught");
}

void rumor_remark_on_plan(rumor_exchange *x, const rumor_plan_head *before) {
    const rumor_plan_head *head = &x->plan.head;
    bool has_exchange = head->kind == RUMOR_ROUND_GRADIENT || head->kind == RUMOR_ROUND_LOCAL;
    if (!x->remarks.of_skew && x->turn.roster.any & RUMOR_SEAT_UNLIKE && has_exchange) {
        x->remarks.of_skew = true;
        remark_on_skew(x);
    }
    if (head->kind == RUMOR_ROUND_GRADIENT && !rumor_is_loop(x))
        remark_on_gradient_round(x);
    if (head->kind == RUMOR_ROUND_LOCAL && !before->is_local)
        rumor_say(
            x->group, RUMOR_NOTICE_INFO,
            "exchanges are costly and the sites' data look alike, so each node now takes steps "
            "of its own between them");
    if (rumor_is_loop(x))
        remark_on_loops(x);
    else if (has_exchange && x->job.traits.exchange_every > 1)
        remark_on_interval(x);
}
