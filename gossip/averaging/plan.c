#include "gossip/averaging/plan.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/random.h"
#include "base/util.h"

rumor_round_plan rumor_plan_empty(rumor_budget_unit unit, uint64_t budget) {
    return (rumor_round_plan){.head.bits = rumor_rule.first_bits,
                              .seats = rumor_seats_empty(),
                              .counters = rumor_counters_empty(unit, budget)};
}

void rumor_round_plan_free(rumor_round_plan *plan) {
    rumor_table_clear(&plan->seats);
    rumor_counters_free(&plan->counters);
}

const rumor_seat *rumor_plan_seat(const rumor_round_plan *plan, uint64_t id) {
    return rumor_table_find(&plan->seats, id);
}

const rumor_seat *rumor_plan_seat_at(const rumor_round_plan *plan, size_t index) {
    return rumor_table_at(&plan->seats, index);
}

rumor_roster rumor_plan_roster(const rumor_round_plan *plan) {
    rumor_roster roster = {.all = UINT64_MAX, .least_rows = UINT64_MAX, .insisted = UINT64_MAX};
    double squares = 0;
    for (size_t i = 0; i < plan->seats.count; i++) {
        const rumor_seat *seat = rumor_plan_seat_at(plan, i);
        roster.rows += seat->rows;
        roster.proven_rows += seat->flags & RUMOR_SEAT_NEW ? 0 : seat->rows;
        roster.least_rows = rumor_min(roster.least_rows, seat->rows);
        roster.batches += seat->batch;
        roster.largest_batch = rumor_max(roster.largest_batch, seat->batch);
        roster.has_free_batch |= !seat->batch;
        roster.wait_for = rumor_max(roster.wait_for, seat->wait_for);
        if (seat->flags & RUMOR_SEAT_INSISTS)
            roster.insisted = rumor_min(roster.insisted, seat->wait_for);
        roster.held_out += seat->held_out;
        roster.panel += rumor_mix(seat->site + rumor_mix(seat->rows) + seat->held_out);
        roster.any |= seat->flags;
        roster.all &= seat->flags;
        squares += (double)seat->rows * (double)seat->rows;
    }
    roster.effective_members =
        squares > 0 ? (double)roster.rows * (double)roster.rows / squares : 0;
    return roster;
}

/* After the end, a branch counts the rows of the sites that were present then. */
rumor_branch rumor_plan_branch(const rumor_round_plan *plan) {
    const rumor_plan_head *head = &plan->head;
    bool has_ended = head->kind == RUMOR_ROUND_ENDED;
    return (rumor_branch){.lineage = head->lineage,
                          .round = head->round,
                          .history = head->history,
                          .parent = head->parent,
                          .rows = has_ended ? rumor_attendance_of(&plan->counters).present_rows
                                            : rumor_plan_roster(plan).proven_rows,
                          .samples = plan->counters.samples,
                          .waiting = rumor_plan_waits(head),
                          .ended = has_ended ? plan->counters.budget : 0};
}

bool rumor_plan_waits(const rumor_plan_head *head) {
    return head->kind == RUMOR_ROUND_WAITING || head->kind == RUMOR_ROUND_PAUSED;
}

/* Skew is reported in the round after its last reading. */
bool rumor_plan_knows_skew(const rumor_plan_head *head) {
    return head->round > head->admitted_round + 1 + rumor_rule.skew_readings;
}

bool rumor_plan_keeps_shared(const rumor_plan_head *head) {
    return head->is_local && head->kind >= RUMOR_ROUND_GRADIENT && head->kind <= RUMOR_ROUND_HELD;
}

/* ---- Seats and sites ---- */

static bool admit(rumor_round_plan *plan, rumor_seat seat) {
    rumor_seat *place = rumor_table_put(&plan->seats, seat.id);
    if (!place)
        return false;
    *place = seat;
    place->flags &= ~(uint64_t)(RUMOR_SEAT_ABSENT | RUMOR_SEAT_OUTLIER);
    rumor_site *site = rumor_table_find(&plan->counters.sites, seat.site);
    if (site && seat.rows > site->rows + site->rows / 10) { /* The model has yet to see those. */
        site->former_samples = site->samples;
        site->flags &= ~(uint64_t)RUMOR_SITE_ALIKE;
    }
    site = rumor_counters_enrol(&plan->counters, seat.site, seat.rows);
    if (site)
        memcpy(site->name, seat.name, sizeof site->name);
    if (site && site->flags & RUMOR_SITE_UNLIKE) { /* A trained model may no longer show it. */
        place->flags |= RUMOR_SEAT_UNLIKE;
        place->signature = site->signature;
    }
    plan->counters.best.spends_all |= (seat.flags & RUMOR_SEAT_SPENDS_ALL) != 0;
    plan->head.admitted_round = plan->head.round;
    plan->head.waited_ms = 0;
    return true;
}

/* True if a member has lost its seat. */
static bool change_seats(rumor_round_plan *plan, const rumor_table *changes) {
    uint64_t passing = RUMOR_SEAT_NEW | (rumor_plan_waits(&plan->head) ? 0 : RUMOR_SEAT_INSISTS);
    bool has_lost = false;
    for (size_t i = 0; i < plan->seats.count; i++)
        ((rumor_seat *)rumor_table_at(&plan->seats, i))->flags &= ~passing;
    for (size_t i = 0; i < changes->count; i++) {
        const rumor_seat *change = rumor_table_at(changes, i);
        rumor_seat *seat = rumor_table_find(&plan->seats, change->id);
        if (change->flags & RUMOR_SEAT_NEW) {
            admit(plan, *change);
        } else if (change->flags & RUMOR_SEAT_REVOKED) {
            rumor_site *site = rumor_table_find(&plan->counters.sites, change->id);
            if (site)
                site->flags |= RUMOR_SITE_REVOKED | RUMOR_SITE_EXCUSED;
        } else if (change->flags & (RUMOR_SEAT_ABSENT | RUMOR_SEAT_OUTLIER)) {
            rumor_table_remove(&plan->seats, change->id);
            has_lost = true;
        } else if (seat && change->flags & RUMOR_SEAT_ACQUITTED) {
            seat->flags &= ~(uint64_t)RUMOR_SEAT_UNLIKE;
        } else if (seat) {
            seat->flags |= change->flags;
            if (change->flags & RUMOR_SEAT_UNLIKE)
                seat->signature = change->signature;
        }
    }
    return has_lost;
}

/* The best weights may then be from before the model saw its rows. */
static bool joined_after_start(const rumor_round_plan *plan, const rumor_site *site) {
    double share = (double)site->rows / (double)rumor_plan_roster(plan).rows;
    return site->samples - site->former_samples < 0.9 * share * (double)plan->counters.samples;
}

/* Once the budget is spent, the sites stay as they were at that moment. */
static void take_attendance(rumor_round_plan *plan, uint64_t elapsed_ms) {
    rumor_counters *counters = &plan->counters;
    if (rumor_counters_is_spent(counters))
        return;
    for (size_t i = 0; i < counters->sites.count; i++) {
        rumor_site *site = rumor_table_at(&counters->sites, i);
        if (!(site->flags & RUMOR_SITE_AWAY))
            site->seen_ms = elapsed_ms;
        site->flags = (site->flags | RUMOR_SITE_AWAY) & ~(uint64_t)RUMOR_SITE_SERVED;
    }
    bool is_compared = rumor_plan_knows_skew(&plan->head) && plan->seats.count > 1;
    for (size_t i = 0; i < plan->seats.count; i++) {
        const rumor_seat *seat = rumor_plan_seat_at(plan, i);
        rumor_site *site = rumor_table_find(&counters->sites, seat->site);
        if (!site)
            continue;
        site->flags &= RUMOR_SITE_ALIKE | RUMOR_SITE_UNLIKE;
        if (seat->flags & RUMOR_SEAT_UNLIKE) {
            if (!(site->flags & RUMOR_SITE_UNLIKE) && joined_after_start(plan, site))
                rumor_best_forget(&counters->best);
            site->flags = RUMOR_SITE_UNLIKE;
            site->signature = seat->signature;
        } else if (is_compared) {
            site->flags = RUMOR_SITE_ALIKE;
        }
    }
}

/* A report has only the sum of its members' samples, but they go by rows. */
static void count_samples(rumor_round_plan *plan, uint64_t samples) {
    rumor_counters *counters = &plan->counters;
    double rows = (double)rumor_plan_roster(plan).proven_rows;
    counters->samples = rumor_min(counters->samples + samples, RUMOR_MAX_COUNT);
    for (size_t i = 0; i < plan->seats.count; i++) {
        const rumor_seat *seat = rumor_plan_seat_at(plan, i);
        rumor_site *site = rumor_table_find(&counters->sites, seat->site);
        if (site && !(seat->flags & RUMOR_SEAT_NEW))
            site->samples += (double)samples * (double)seat->rows / rows;
    }
}

bool rumor_plan_secede(rumor_round_plan *plan, rumor_seat seat, uint64_t random) {
    plan->seats.count = 0;
    plan->head.round++;
    plan->head.history = random;
    plan->head.parent = ~random;
    if (!admit(plan, seat))
        return false;
    take_attendance(plan, plan->counters.elapsed_ms);
    return true;
}

/* ---- A round's report ---- */

static void smooth(uint64_t *mean, double latest) {
    double weight = *mean ? rumor_rule.smoothing : 1;
    double next = (double)*mean + weight * (latest - (double)*mean);
    *mean = next < (double)RUMOR_MAX_COUNT ? 1 + (uint64_t)next : RUMOR_MAX_COUNT;
}

static void record_timings(rumor_plan_head *head, const rumor_report_head *report) {
    head->waited_ms = report->waited_ms;
    if (!report->rows || !report->samples)
        return;
    smooth(&head->sample_ns, 1e3 * (double)report->compute_us / (double)report->samples);
    smooth(&head->coding_us, (double)report->coding_us);
    /* One wait for a dead member is not a slow link. */
    double most_us = head->exchange_us ? 2 * (double)head->exchange_us + 1e3 : INFINITY;
    if (report->exchange_ms < RUMOR_MAX_COUNT)
        smooth(&head->exchange_us, fmin(1e3 * (double)report->exchange_ms, most_us));
}

/* False if any member has no held-out samples. */
static bool scores_speak_for_all(const rumor_round_plan *plan) {
    for (size_t i = 0; i < plan->seats.count; i++)
        if (!rumor_plan_seat_at(plan, i)->held_out)
            return false;
    return true;
}

/* Fills in the score's losses, and records it unless a member was lost in this round. */
static bool record_score(rumor_counters *counters, rumor_pooled_score score,
                         const rumor_report_head *report, bool is_whole) {
    rumor_best *best = &counters->best;
    best->scored_samples = score.samples;
    if (!is_whole || !report->scored_rows || !score.samples)
        return false;
    score.loss = report->loss / (double)report->scored_rows;
    score.best_loss = report->best_loss / (double)report->scored_rows;
    bool is_best = rumor_best_record(best, &score);
    if (!best->spends_all && !rumor_counters_is_spent(counters) &&
        rumor_best_shows_overfitting(best, rumor_counters_expected_samples(counters)))
        counters->closed_budget = best->overfitted_budget = counters->budget;
    return is_best;
}

rumor_round_outcome rumor_plan_record(rumor_round_plan *plan, const rumor_traits *traits,
                                      const rumor_round_report *report) {
    rumor_plan_head *head = &plan->head;
    rumor_counters *counters = &plan->counters;
    rumor_roster roster = rumor_plan_roster(plan);
    rumor_pooled_score score = {counters->samples, counters->elapsed_ms, .panel = roster.panel};
    if (traits->has_noisy_scores && roster.held_out)
        score.noise = 1 / sqrt((double)roster.held_out);
    head->round++;
    head->parent = head->history;
    head->history = rumor_mix(head->history + report->head.nonce);
    record_timings(head, &report->head);
    counters->budget = rumor_max(counters->budget, report->head.budget);
    bool has_lost = change_seats(plan, &report->changes);
    uint64_t elapsed_ms = rumor_max(counters->elapsed_ms, report->head.elapsed_ms);
    take_attendance(plan, elapsed_ms);
    counters->elapsed_ms = elapsed_ms;

    rumor_round_outcome outcome = {
        .counts = !has_lost || !rumor_attendance_is_short(rumor_attendance_of(counters))};
    if (outcome.counts)
        count_samples(plan, report->head.samples);
    if (head->kind == RUMOR_ROUND_SCORING) { /* It takes no step, so its weights are the last. */
        score.samples = counters->samples;
        score.is_final = rumor_counters_is_spent(counters);
    }
    if (head->is_scored && !scores_speak_for_all(plan))
        rumor_best_forget(&counters->best);
    if (head->is_scored)
        outcome.is_best = record_score(counters, score, &report->head, !has_lost);
    return outcome;
}

/* ---- As msgpack: [head, budget, closed_budget, samples, elapsed_ms, seats, sites, best] ---- */

enum { FIELDS = 8 };

char *rumor_plan_write(const rumor_round_plan *plan, size_t *size) {
    const rumor_counters *counters = &plan->counters;
    rumor_span seats = {plan->seats.items, plan->seats.count * sizeof(rumor_seat)};
    rumor_span sites = rumor_counters_sites(counters);
    rumor_writer out = {.capacity = 2 * sizeof *plan + seats.size + sites.size};
    if (!(out.data = malloc(out.capacity)))
        return NULL;
    rumor_write_array(&out, FIELDS);
    rumor_write_bytes(&out, (rumor_span){(const char *)&plan->head, sizeof plan->head});
    rumor_write_number(&out, counters->budget);
    rumor_write_number(&out, counters->closed_budget);
    rumor_write_number(&out, counters->samples);
    rumor_write_number(&out, counters->elapsed_ms);
    rumor_write_bytes(&out, seats);
    rumor_write_bytes(&out, sites);
    rumor_write_bytes(&out, (rumor_span){(const char *)&counters->best, sizeof counters->best});
    *size = out.size;
    return out.data;
}

static bool read_head(rumor_plan_head *head, rumor_span bytes) {
    if (bytes.size != sizeof *head)
        return false;
    memcpy(head, bytes.data, sizeof *head);
    return head->lineage && head->kind <= RUMOR_ROUND_ENDED && head->batch && head->steps &&
           head->bits >= rumor_rule.least_bits && head->bits <= rumor_rule.most_bits &&
           (head->round | head->batch | head->steps | head->sample_ns | head->coding_us |
            head->exchange_us | head->waited_ms) < 2 * RUMOR_MAX_COUNT;
}

bool rumor_plan_read(rumor_round_plan *plan, rumor_span bytes) {
    rumor_counters *counters = &plan->counters;
    rumor_reader in;
    rumor_reader_open(&in, bytes);
    in.failed |= rumor_read_array(&in, FIELDS) != FIELDS;
    bool sound = read_head(&plan->head, rumor_read_bytes(&in, sizeof plan->head));
    counters->budget = rumor_read_number(&in, RUMOR_MAX_COUNT);
    counters->closed_budget = rumor_read_number(&in, counters->budget);
    counters->samples = rumor_read_number(&in, RUMOR_MAX_COUNT);
    counters->elapsed_ms = rumor_read_number(&in, RUMOR_MAX_COUNT);
    sound &= rumor_seats_read(&plan->seats, rumor_read_bytes(&in, RUMOR_MAX_PLAN_BYTES));
    rumor_span sites = rumor_read_bytes(&in, RUMOR_MAX_PLAN_BYTES);
    sound &= rumor_counters_read(counters, sites, rumor_read_bytes(&in, sizeof counters->best));
    for (size_t i = 0; i < plan->seats.count; i++)
        sound &= rumor_plan_seat_at(plan, i)->rows > 0;
    return rumor_reader_close(&in) && sound && counters->budget && plan->seats.count;
}
