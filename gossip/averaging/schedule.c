#include "gossip/averaging/schedule.h"

#include <math.h>

#include "base/util.h"

static uint64_t as_count(double value) {
    return (uint64_t)fmin(fmax(1, ceil(value)), (double)RUMOR_MAX_COUNT);
}

static double overhead_ms(const rumor_plan_head *head) {
    return (double)(head->exchange_us + head->coding_us) / 1e3;
}

static double compute_ms(const rumor_plan_head *head, uint64_t samples) {
    return (double)head->sample_ns * (double)samples / 1e6;
}

double rumor_schedule_rounds(const rumor_round_plan *plan) {
    return (double)rumor_counters_expected_samples(&plan->counters) /
           ((double)plan->head.batch * (double)plan->head.steps);
}

/* ---- Gradient rounds ---- */

/* The batch at which a round's overhead is no more than its computing, or is trivial in all. */
static uint64_t batch_for_link(const rumor_round_plan *plan) {
    const rumor_plan_head *head = &plan->head;
    double expected = (double)rumor_counters_expected_samples(&plan->counters);
    if (!head->sample_ns)
        return 1;
    return as_count(overhead_ms(head) *
                    fmin(1 / compute_ms(head, 1), expected / rumor_rule.trivial_ms));
}

/* The count of optimizer steps sets the quality, so that bounds the batch before any link does. */
static uint64_t gradient_batch(const rumor_round_plan *plan, const rumor_traits *traits,
                               const rumor_roster *roster) {
    uint64_t usual = roster->has_free_batch ? traits->batch : 0;
    uint64_t least = rumor_max(roster->largest_batch, usual);
    if (traits->exchange_every && plan->seats.count > 1)
        return as_count((double)traits->exchange_every *
                        (double)rumor_max(roster->batches, usual * plan->seats.count));
    uint64_t most = rumor_min(rumor_max(rumor_rule.most_batches * traits->batch, roster->batches),
                              rumor_counters_expected_samples(&plan->counters) /
                                  rumor_rule.regimes[traits->regime].fewest_rounds);
    uint64_t wanted = roster->has_free_batch  ? most
                      : plan->seats.count > 1 ? rumor_max(roster->batches, batch_for_link(plan))
                                              : least;
    return rumor_max(least, rumor_min(wanted, most));
}

/* One bit at a time, with a gap between the two thresholds so that it comes to rest. */
static uint64_t gradient_bits(const rumor_plan_head *head) {
    double exchange_ms = (double)head->exchange_us / 1e3;
    double bearable_ms = fmax(rumor_rule.patient_ms, compute_ms(head, head->batch));
    if (exchange_ms > bearable_ms)
        return rumor_max(head->bits - 1, rumor_rule.least_bits);
    if (head->exchange_us && exchange_ms < bearable_ms / 2)
        return rumor_min(head->bits + 1, rumor_rule.most_bits);
    return head->bits;
}

/* ---- Local rounds ---- */

static bool exchanges_are_costly(const rumor_round_plan *plan, const rumor_roster *roster) {
    const rumor_plan_head *head = &plan->head;
    double exchange_ms = (double)head->exchange_us / 1e3;
    double rounds =
        (double)rumor_counters_expected_samples(&plan->counters) / (double)roster->batches;
    return batch_for_link(plan) > roster->batches ||
           (exchange_ms > rumor_rule.exchange_share * compute_ms(head, roster->batches) &&
            exchange_ms * rounds > rumor_rule.trivial_ms);
}

/* Local steps keep the trainer busy on a slow link, but give a poor model from unlike data. */
static bool wants_local(const rumor_round_plan *plan, const rumor_traits *traits,
                        const rumor_roster *roster) {
    const rumor_plan_head *head = &plan->head;
    bool is_unlike = roster->any & RUMOR_SEAT_UNLIKE;
    if (traits->regime == RUMOR_REGIME_LOOP || traits->regime == RUMOR_REGIME_LARGE_BATCH)
        return traits->regime == RUMOR_REGIME_LOOP;
    if (traits->exchange_every)
        return !is_unlike || traits->regime == RUMOR_REGIME_PRETRAINING;
    bool has_small_site = (double)roster->least_rows * (double)plan->seats.count <
                          rumor_rule.least_site * (double)roster->rows;
    if (is_unlike || has_small_site)
        return false;
    if (head->is_local)
        return true;
    return rumor_plan_knows_skew(head) && plan->seats.count > 1 &&
           exchanges_are_costly(plan, roster);
}

static uint64_t local_steps(const rumor_round_plan *plan, const rumor_traits *traits) {
    const rumor_plan_head *head = &plan->head;
    if (traits->exchange_every)
        return traits->exchange_every;
    double round_ms = fmax(rumor_rule.link_margin * (double)head->exchange_us,
                           (double)head->coding_us / rumor_rule.coding_share) /
                      1e3;
    uint64_t wanted = as_count(round_ms / compute_ms(head, head->batch));
    uint64_t most = rumor_counters_expected_samples(&plan->counters) / head->batch /
                    rumor_rule.fewest_local_rounds;
    return rumor_clamp(rumor_max(wanted, rumor_rule.least_steps), 1, rumor_max(1, most));
}

/* Sparse deltas give a worse model, so they are for a link that the longest round cannot hide. */
static bool wants_sparse(const rumor_plan_head *head, const rumor_traits *traits) {
    double round_ms = compute_ms(head, head->batch) * (double)head->steps;
    return traits->regime == RUMOR_REGIME_PRETRAINING &&
           (traits->exchange_every || (double)head->exchange_us / 1e3 > round_ms);
}

uint64_t rumor_schedule_loop_steps(const rumor_round_plan *plan, const rumor_traits *traits,
                                   double step_us, double coding_us) {
    if (traits->exchange_every)
        return traits->exchange_every;
    if (rumor_plan_roster(plan).any & RUMOR_SEAT_UNLIKE)
        return 1;
    if (!rumor_plan_knows_skew(&plan->head) || !(step_us > 0))
        return rumor_rule.least_steps;
    return rumor_clamp(as_count(coding_us / rumor_rule.loop_coding_share / step_us),
                       rumor_rule.least_steps, rumor_rule.most_loop_steps);
}

/* ---- The kind of round ---- */

/* Loops cannot be paced, so where their data differs the first to end stops the model: the rest
 * would erase what it taught. */
static rumor_round_kind kind_for_loops(rumor_round_plan *plan, const rumor_traits *traits,
                                       const rumor_roster *roster) {
    rumor_plan_head *head = &plan->head;
    bool all_done = roster->all & RUMOR_SEAT_DONE, was_last = head->is_last;
    bool is_unlike = roster->any & RUMOR_SEAT_UNLIKE;
    head->is_last = false;
    if (all_done && (was_last || head->kind != RUMOR_ROUND_LOCAL) &&
        head->kind != RUMOR_ROUND_GRADIENT)
        return RUMOR_ROUND_ENDED;
    if (head->kind == RUMOR_ROUND_HELD || (was_last && is_unlike))
        return RUMOR_ROUND_HELD;
    if (plan->seats.count == 1)
        return RUMOR_ROUND_SOLO;
    head->is_last = all_done || (is_unlike && (roster->any & RUMOR_SEAT_DONE));
    bool shares_gradients = is_unlike && (roster->all & RUMOR_SEAT_GRADIENTS) && !head->is_last &&
                            !traits->exchange_every && !(roster->any & RUMOR_SEAT_NEW) &&
                            head->round % rumor_rule.weights_every;
    return shares_gradients ? RUMOR_ROUND_GRADIENT : RUMOR_ROUND_LOCAL;
}

bool rumor_schedule_may_start(const rumor_round_plan *plan, const rumor_roster *roster,
                              uint64_t waited_ms) {
    rumor_attendance attendance = rumor_attendance_of(&plan->counters);
    return plan->seats.count + attendance.revoked >= roster->wait_for &&
           (attendance.away == attendance.revoked || plan->seats.count >= roster->insisted ||
            (waited_ms >= RUMOR_RESUME_PATIENCE_MS && attendance.is_majority &&
             !attendance.needed));
}

uint64_t rumor_schedule_next_score(const rumor_round_plan *plan, const rumor_roster *roster) {
    return rumor_best_next_score(
        &plan->counters.best, rumor_counters_expected_samples(&plan->counters), roster->held_out);
}

static void excuse_those_away(rumor_counters *counters) {
    for (size_t i = 0; i < counters->sites.count; i++) {
        rumor_site *site = rumor_table_at(&counters->sites, i);
        if (site->flags & RUMOR_SITE_AWAY)
            site->flags |= RUMOR_SITE_EXCUSED;
    }
}

static rumor_round_kind choose_kind(rumor_round_plan *plan, const rumor_traits *traits,
                                    const rumor_roster *roster, bool is_score_due) {
    const rumor_plan_head *head = &plan->head;
    if (rumor_counters_is_spent(&plan->counters)) {
        bool is_scored = head->kind == RUMOR_ROUND_SCORING || head->kind == RUMOR_ROUND_ENDED;
        return roster->held_out && !is_scored ? RUMOR_ROUND_SCORING : RUMOR_ROUND_ENDED;
    }
    if (head->kind == RUMOR_ROUND_WAITING &&
        (roster->any & RUMOR_SEAT_NEW || !rumor_schedule_may_start(plan, roster, head->waited_ms)))
        return RUMOR_ROUND_WAITING;
    if (traits->regime == RUMOR_REGIME_LOOP)
        return kind_for_loops(plan, traits, roster);
    if (plan->seats.count >= roster->insisted)
        excuse_those_away(&plan->counters);
    rumor_attendance attendance = rumor_attendance_of(&plan->counters);
    if (rumor_attendance_is_short(attendance))
        return attendance.is_minority || head->waited_ms < RUMOR_SITE_PATIENCE_MS
                   ? RUMOR_ROUND_PAUSED
                   : RUMOR_ROUND_ENDED;
    if (plan->seats.count == 1)
        return is_score_due ? RUMOR_ROUND_SCORING : RUMOR_ROUND_SOLO;
    return head->is_local ? RUMOR_ROUND_LOCAL : RUMOR_ROUND_GRADIENT;
}

void rumor_schedule_round(rumor_round_plan *plan, const rumor_traits *traits) {
    rumor_plan_head *head = &plan->head;
    rumor_roster roster = rumor_plan_roster(plan);
    if (rumor_plan_waits(head))
        head->admitted_round = head->round;
    if (head->kind == RUMOR_ROUND_GRADIENT)
        head->bits = gradient_bits(head);
    bool is_score_due = plan->counters.samples >= rumor_schedule_next_score(plan, &roster);
    head->is_local = wants_local(plan, traits, &roster);
    head->kind = choose_kind(plan, traits, &roster, is_score_due);
    head->is_scored =
        head->kind == RUMOR_ROUND_SCORING ||
        (is_score_due && (head->kind == RUMOR_ROUND_GRADIENT || head->kind == RUMOR_ROUND_LOCAL));
    if (head->kind != RUMOR_ROUND_WAITING)
        head->origin = 0;
    bool is_local = head->kind == RUMOR_ROUND_LOCAL;
    head->batch =
        as_count((double)(is_local ? roster.batches : gradient_batch(plan, traits, &roster)));
    head->steps = is_local && traits->regime != RUMOR_REGIME_LOOP ? local_steps(plan, traits) : 1;
    head->is_sparse |= is_local && wants_sparse(head, traits);
}

/* ---- One member's part ---- */

/* Muon's steps have a set length, so the more of them a job has, the shorter they should be. */
static double lr_scale(const rumor_round_plan *plan, const rumor_traits *traits,
                       const rumor_roster *roster) {
    double fewest = (double)rumor_rule.regimes[traits->regime].fewest_rounds;
    double scale =
        traits->regime == RUMOR_REGIME_LARGE_BATCH
            ? pow(fewest / fmax(fewest, rumor_schedule_rounds(plan)), rumor_rule.rounds_exponent)
            : sqrt((double)plan->head.batch / (double)rumor_max(1, roster->largest_batch));
    return fmin(scale, rumor_rule.regimes[traits->regime].most_lr_scale);
}

static void order_local_round(const rumor_round_plan *plan, const rumor_traits *traits,
                              const rumor_roster *roster, rumor_orders *orders) {
    const rumor_plan_head *head = &plan->head;
    uint64_t left = rumor_min(rumor_counters_samples_left(&plan->counters), RUMOR_MAX_COUNT);
    uint64_t steps_left = rumor_divide_up(left, head->batch);
    orders->steps = rumor_min(head->steps, steps_left);
    orders->next_steps = rumor_min(head->steps, steps_left - orders->steps);
    orders->lr_scale = 1;
    orders->coding.bits = head->is_last ? rumor_rule.fine_bits : rumor_rule.local_bits;
    if (traits->regime != RUMOR_REGIME_PRETRAINING)
        return;
    /* The members' steps are mostly noise, which their mean cancels. So the steps are longer, or in
     * sparse rounds they are shorter and the mean is stretched. */
    orders->lr_scale = fmin(sqrt(roster->effective_members), rumor_rule.most_local_rate);
    if (!head->is_sparse)
        return;
    double rounds = rumor_schedule_rounds(plan);
    orders->is_sparse = true;
    orders->coding.density =
        rounds > 0 ? fmax(rumor_rule.density, rumor_rule.least_sends / rounds) : 1;
    orders->outer_rate = (float)fmin(rumor_rule.outer_rate * sqrt(roster->effective_members),
                                     rumor_rule.most_outer_rate);
    orders->lr_scale = rumor_rule.inner_rate;
    orders->lookahead = (float)rumor_rule.lookahead;
    orders->keep = (float)rumor_rule.keep;
}

static uint64_t samples_to_compare(const rumor_round_plan *plan, uint64_t samples, uint64_t rows) {
    double affordable = rumor_rule.comparing_share *
                        (double)rumor_counters_samples_left(&plan->counters) /
                        (double)(rumor_rule.skew_readings * plan->seats.count);
    uint64_t least = rumor_min(rumor_rule.least_samples, as_count(affordable));
    return rumor_min(rumor_max(samples, least), as_count(rumor_rule.most_overlap * (double)rows));
}

rumor_orders rumor_schedule_orders(const rumor_round_plan *plan, const rumor_traits *traits,
                                   uint64_t rows) {
    const rumor_plan_head *head = &plan->head;
    rumor_roster roster = rumor_plan_roster(plan);
    uint64_t batch = head->kind == RUMOR_ROUND_GRADIENT
                         ? rumor_min(head->batch, rumor_counters_samples_left(&plan->counters))
                         : head->batch;
    rumor_orders orders = {
        .samples = rumor_min(rows, as_count((double)batch * (double)rows / (double)roster.rows)),
        .multiple = (double)roster.rows / (double)rows,
        .lr_scale = lr_scale(plan, traits, &roster),
        .coding = {.bits = (unsigned)head->bits, .density = 1},
        .outer_rate = 1,
        .lookahead = 1,
        .keep = 1};
    if (head->kind == RUMOR_ROUND_LOCAL)
        order_local_round(plan, traits, &roster, &orders);
    else if (head->kind == RUMOR_ROUND_GRADIENT && !rumor_plan_knows_skew(head))
        orders.samples = samples_to_compare(plan, orders.samples, rows);
    if (traits->regime != RUMOR_REGIME_LOOP) /* Its rows, if given, count no epochs. */
        orders.overlap = fmin(rumor_rule.most_overlap,
                              (double)orders.samples * (double)head->steps / (double)rows);
    if (traits->trainable <= rumor_rule.tiny_model)
        orders.coding = (rumor_coding){rumor_rule.fine_bits, 1};
    orders.relay_coding = (rumor_coding){orders.coding.bits + rumor_rule.relay_bits, 1};
    return orders;
}
