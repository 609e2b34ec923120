#include "gossip/exchange/contribution.h"

#include <math.h>

#include "gossip/exchange/rounds.h"
#include "gossip/exchange/server.h"
#include "gossip/exchange/signatures.h"

enum {
    SOLO_ROUND_MS = 100, /* With a budget of time, so that the batch follows the forecast. */
    UNOFFERED_STEPS = 3, /* A loop that steps so often without offering gradients never will. */
};

static bool has_flag(const rumor_exchange *x, uint64_t flag) {
    return rumor_plan_seat(&x->plan, x->seat.id)->flags & flag;
}

static bool has_gap(rumor_exchange *x) {
    uint64_t changes = rumor_group_census(x->group).changes + 1;
    for (size_t i = 0; x->turn.scanned_changes != changes && i < x->plan.seats.count; i++) {
        const rumor_record *record =
            rumor_group_find(x->group, rumor_plan_seat_at(&x->plan, i)->id);
        x->turn.has_gap |= record && !rumor_record_is_live(record);
    }
    x->turn.scanned_changes = changes;
    return x->turn.has_gap;
}

/* The first site from `*index` on that is revoked, though the plan does not say so yet; or NULL. */
static const rumor_site *next_revoked(const rumor_exchange *x, size_t *index) {
    const rumor_table *sites = &x->plan.counters.sites;
    while (*index < sites->count) {
        const rumor_site *site = rumor_table_at(sites, (*index)++);
        if (!(site->flags & RUMOR_SITE_REVOKED) &&
            rumor_group_has_revoked(x->group, rumor_span_of(site->name)))
            return site;
    }
    return NULL;
}

static bool waits_for_the_revoked(const rumor_exchange *x) {
    const rumor_site *site;
    for (size_t i = 0; x->turn.attendance.away && (site = next_revoked(x, &i));)
        if (site->flags & RUMOR_SITE_AWAY)
            return true;
    return false;
}

/* Most kinds of round take place only when there is something to agree on. A wait for missing sites
 * may be long, so it must not count on an applicant that has since withdrawn. */
static bool is_called_for(rumor_exchange *x) {
    return (x->turn.attendance.away && x->turn.roster.any & RUMOR_SEAT_NEW) ||
           rumor_server_is_awaited(x) || (x->work.done && !has_flag(x, RUMOR_SEAT_DONE)) ||
           has_gap(x) || waits_for_the_revoked(x);
}

/* A member of another branch is about to merge with this one, and may want more members first. */
static bool may_begin(rumor_exchange *x) {
    rumor_has_waited(x, RUMOR_RESUME_PATIENCE_MS); /* Called only to schedule a wake-up. */
    if (!rumor_schedule_may_start(&x->plan, &x->turn.roster, x->waited_ms) ||
        !rumor_join_has_looked(x->group))
        return false;
    for (size_t i = 0, known = rumor_group_census(x->group).known; i < known; i++) {
        const rumor_record *record = rumor_group_at(x->group, i);
        if (rumor_record_is_live(record) && record->lineage &&
            record->wait_for > x->plan.seats.count + x->turn.attendance.revoked)
            return false;
    }
    return true;
}

static uint64_t steps_in_round(const rumor_exchange *x) {
    return rumor_is_loop(x) ? x->turn.loop_steps : x->turn.orders.steps;
}

static uint64_t samples_before_score(const rumor_exchange *x) {
    uint64_t next = rumor_schedule_next_score(&x->plan, &x->turn.roster);
    return rumor_min(rumor_excess(next, x->plan.counters.samples), RUMOR_MAX_COUNT);
}

static bool solo_is_over(rumor_exchange *x) {
    const rumor_counters *counters = &x->plan.counters;
    if (x->budget > counters->budget ||
        x->work.samples - x->counted.samples >= samples_before_score(x))
        return true;
    if (counters->unit == RUMOR_BUDGET_TIME)
        return x->clock_ms >= rumor_min(counters->budget, counters->elapsed_ms + SOLO_ROUND_MS);
    return x->work.samples - x->counted.samples >= rumor_counters_samples_left(counters);
}

static bool is_due(rumor_exchange *x) {
    const rumor_plan_head *head = &x->plan.head;
    uint64_t steps = x->work.steps - x->counted.steps;
    switch ((rumor_round_kind)head->kind) {
    case RUMOR_ROUND_WAITING:
        return !x->origin_serial && (is_called_for(x) || may_begin(x));
    case RUMOR_ROUND_PAUSED:
        return is_called_for(x) ||
               (!x->turn.attendance.is_minority && rumor_has_waited(x, RUMOR_SITE_PATIENCE_MS));
    case RUMOR_ROUND_SCORING:
        return true;
    case RUMOR_ROUND_SOLO:
        return is_called_for(x) || solo_is_over(x);
    case RUMOR_ROUND_GRADIENT:
        return !rumor_is_loop(x) || x->work.offers > x->offers_met || x->work.done ||
               steps >= UNOFFERED_STEPS;
    case RUMOR_ROUND_LOCAL:
        return steps >= steps_in_round(x) ||
               (rumor_is_loop(x) && (steps || x->work.done) && (head->is_last || is_called_for(x)));
    case RUMOR_ROUND_HELD:
        return is_called_for(x);
    case RUMOR_ROUND_ENDED:
        break;
    }
    return x->budget > x->plan.counters.budget;
}

/* A loop that has ended weighs nothing, or it would slow the rest. */
static bool has_values(const rumor_exchange *x) {
    const rumor_plan_head *head = &x->plan.head;
    if (head->kind == RUMOR_ROUND_GRADIENT)
        return !x->work.done;
    return head->kind == RUMOR_ROUND_LOCAL && (head->is_last || !has_flag(x, RUMOR_SEAT_DONE));
}

/* A loss that is not finite still has to be added up. It is worse than any other. */
static double sum_of(double loss, uint64_t count) {
    static const double worst = 1e30;
    return (loss < worst ? fmax(0, loss) : worst) * (double)count;
}

/* A site is reported unlike at the first sign of it, which may be chance. So when all its readings
 * are in, it withdraws that report or gives its full signature. */
static uint64_t skew_flags(rumor_exchange *x, const rumor_task *task) {
    const rumor_plan_head *head = &x->plan.head;
    bool is_known = has_flag(x, RUMOR_SEAT_UNLIKE);
    if (task->is_unlike && !is_known &&
        task->is_gradient) /* Or later readings are of another kind. */
        x->found_unlike_in = head->admitted_round;
    if (rumor_is_loop(x) || head->round != head->admitted_round + 1 + rumor_rule.skew_readings)
        return task->is_unlike && !is_known ? RUMOR_SEAT_UNLIKE : 0;
    if (task->is_unlike)
        return RUMOR_SEAT_UNLIKE;
    return is_known && x->found_unlike_in == head->admitted_round ? RUMOR_SEAT_ACQUITTED : 0;
}

void rumor_contribution_publish(rumor_exchange *x, rumor_task *task) {
    const rumor_work *work = task ? &task->work : &x->work;
    rumor_round_report report = rumor_report_empty();
    rumor_report_head *head = &report.head;
    head->nonce = rumor_group_random(x->group);
    head->samples = work->samples - x->counted.samples;
    head->budget = x->budget;
    head->elapsed_ms = x->clock_ms;
    head->waited_ms = rumor_plan_waits(&x->plan.head) ? x->waited_ms : 0;
    if (x->plan.head.is_scored && x->seat.held_out) {
        head->scored_rows = x->seat.rows;
        head->loss = sum_of(x->turn.loss, head->scored_rows);
        head->best_loss = sum_of(x->turn.best_loss, head->scored_rows);
    }
    if (task) {
        head->rows = x->seat.rows;
        head->compute_us = work->busy_us - x->counted.busy_us;
        head->slowest = x->seat.id;
        head->coding_us = x->last_coding_us = x->coding_us;
        head->exchange_ms = x->exchange_ms;
        head->steps = task->is_gradient ? 1 : work->steps - x->counted.steps;
        head->norm = task->norm;
        head->weights = task->fingerprint;
        x->coding_us = 0;
    }
    rumor_seat change = {.id = x->seat.id, .flags = task ? skew_flags(x, task) : 0};
    if (task)
        change.signature = task->signature;
    if (work->done && !has_flag(x, RUMOR_SEAT_DONE))
        change.flags |= RUMOR_SEAT_DONE;
    if (change.flags)
        rumor_report_amend(&report, change);
    const rumor_site *revoked;
    for (size_t i = 0; (revoked = next_revoked(x, &i));)
        rumor_report_amend(&report, (rumor_seat){.id = revoked->id, .flags = RUMOR_SEAT_REVOKED});
    rumor_server_admit_applicants(x, &report);
    x->turn.work = *work;
    x->turn.made_ms = rumor_now_ms(x->group);
    rumor_rounds_fill(x, 0, &report, task);
    rumor_delta *own = rumor_tree_own(&x->tree, 0)->delta;
    if (own)
        rumor_delta_sign(own, x->group, &x->plan);
}

void rumor_contribution_on_scored(rumor_exchange *x, const rumor_task *task) {
    x->turn.loss = task->loss;
    x->turn.best_loss = task->best_loss;
    if (!has_values(x))
        rumor_contribution_publish(x, NULL);
}

static void begin_scoring(rumor_exchange *x) {
    const rumor_counters *counters = &x->plan.counters;
    rumor_submit(x, (rumor_task){.kind = RUMOR_TASK_SCORE,
                                 .progress = rumor_counters_fraction(counters),
                                 .cluster_samples = counters->samples,
                                 .from_shared = rumor_plan_keeps_shared(&x->plan.head),
                                 .with_best = rumor_best_needs_rescoring(&counters->best,
                                                                         x->turn.roster.panel)});
}

void rumor_contribution_tick(rumor_exchange *x) {
    if (!x->tree.depth && x->budget > x->plan.counters.budget) /* It had only copied the result. */
        rumor_rounds_secede(x);
    if (!x->tree.depth || x->turn.is_begun || !is_due(x))
        return;
    x->turn.is_begun = true;
    const rumor_plan_head *head = &x->plan.head;
    bool scores = head->is_scored && x->seat.held_out;
    if (scores)
        begin_scoring(x);
    if (has_values(x))
        rumor_submit(x, (rumor_task){.kind = RUMOR_TASK_CONTRIBUTE,
                                     .is_gradient = head->kind == RUMOR_ROUND_GRADIENT,
                                     .restarts_skew = head->round <= head->admitted_round + 1,
                                     .orders = x->turn.orders});
    else if (!scores)
        rumor_contribution_publish(x, NULL);
}

/* Until it is known that the data are alike, a loop must not run far ahead of the rounds. */
static void pace_loop(const rumor_exchange *x, rumor_view *view) {
    if (x->turn.roster.any & RUMOR_SEAT_UNLIKE) {
        view->pause_at_steps = x->counted.steps + x->turn.loop_steps;
    } else if (!rumor_plan_knows_skew(&x->plan.head)) {
        view->pause_at_steps = x->counted.steps + 2 * x->turn.loop_steps;
        view->may_overrun = true;
    }
}

void rumor_contribution_fill_view(const rumor_exchange *x, rumor_view *view) {
    const rumor_orders *orders = &x->turn.orders;
    rumor_round_kind kind = (rumor_round_kind)x->plan.head.kind;
    uint64_t uncounted = x->work.samples - x->counted.samples;
    view->wants_gradients = kind == RUMOR_ROUND_GRADIENT;
    view->lr_scale = orders->lr_scale;
    if (kind != RUMOR_ROUND_SOLO && kind != RUMOR_ROUND_LOCAL)
        return;
    view->step_samples = orders->samples;
    if (view->unit == RUMOR_BUDGET_TIME) {
        view->spent = (double)x->clock_ms;
    } else {
        view->spent_per_sample = orders->multiple;
        view->spent += orders->multiple * (double)uncounted;
    }
    if (kind == RUMOR_ROUND_SOLO) {
        view->pause_at_samples =
            x->counted.samples +
            rumor_min(rumor_counters_samples_left(&x->plan.counters),
                      rumor_round_up(samples_before_score(x), orders->samples));
        return;
    }
    if (x->server.is_donating && !rumor_is_loop(x))
        view->step_samples = 0;
    bool is_made = x->tree.depth && x->tree.levels[0].parts[x->tree.levels[0].own].delta;
    if (!x->turn.is_begun)
        view->report_at_steps = x->counted.steps + steps_in_round(x);
    if (rumor_is_loop(x))
        pace_loop(x, view);
    else if (is_made)
        view->pause_at_steps = x->turn.work.steps + orders->next_steps;
    else
        view->pause_at_steps =
            x->counted.steps + orders->steps + (x->turn.is_begun ? orders->next_steps : 0);
}
