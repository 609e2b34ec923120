#include "gossip/averaging/plan.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/random.h"
#include "base/util.h"

rumor_round_plan rumor_plan_empty(rumor_budget_unit unit, uint64_t budget) {
    return (rumor_round_plan){.head.bits = rumor_rule.first_bits,
                              .seats = rumor_seats_empty(),
                              .ledger = rumor_ledger_empty(unit, budget)};
}

void rumor_round_plan_free(rumor_round_plan *plan) {
    rumor_table_clear(&plan->seats);
    rumor_ledger_free(&plan->ledger);
}

const rumor_seat *rumor_plan_seat(const rumor_round_plan *plan, uint64_t id) {
    return rumor_table_find(&plan->seats, id);
}

const rumor_seat *rumor_plan_seat_at(const rumor_round_plan *plan, size_t index) {
    return rumor_table_at(&plan->seats, index);
}

rumor_roster rumor_plan_roster(const rumor_round_plan *plan) {
    rumor_roster roster = {.all = UINT64_MAX, .least_rows = UINT64_MAX};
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
        roster.any |= seat->flags;
        roster.all &= seat->flags;
        squares += (double)seat->rows * (double)seat->rows;
    }
    roster.effective_members =
        squares > 0 ? (double)roster.rows * (double)roster.rows / squares : 0;
    return roster;
}

rumor_branch rumor_plan_branch(const rumor_round_plan *plan) {
    const rumor_plan_head *head = &plan->head;
    return (rumor_branch){.lineage = head->lineage,
                          .round = head->round,
                          .history = head->history,
                          .parent = head->parent,
                          .rows = rumor_plan_roster(plan).proven_rows,
                          .samples = plan->ledger.samples,
                          .waiting = head->kind == RUMOR_ROUND_WAITING,
                          .ended = head->kind == RUMOR_ROUND_ENDED ? plan->ledger.budget : 0};
}

bool rumor_plan_keeps_shared(const rumor_plan_head *head) {
    return head->is_local && head->kind >= RUMOR_ROUND_GRADIENT && head->kind <= RUMOR_ROUND_HELD;
}

static bool admit(rumor_round_plan *plan, rumor_seat seat) {
    rumor_seat *place = rumor_table_put(&plan->seats, seat.id);
    if (!place)
        return false;
    *place = seat;
    place->flags &= ~(uint64_t)(RUMOR_SEAT_ABSENT | RUMOR_SEAT_OUTLIER);
    rumor_ledger_enrol(&plan->ledger, (rumor_site_rows){seat.site, seat.rows});
    plan->head.admitted_round = plan->head.round;
    return true;
}

bool rumor_plan_secede(rumor_round_plan *plan, rumor_seat seat, uint64_t random) {
    plan->seats.count = 0;
    plan->head.round++;
    plan->head.history = random;
    plan->head.parent = ~random;
    return admit(plan, seat);
}

static void smooth(uint64_t *mean, double latest) {
    double weight = *mean ? rumor_rule.smoothing : 1;
    double next = (double)*mean + weight * (latest - (double)*mean);
    *mean = next < (double)RUMOR_MAX_COUNT ? 1 + (uint64_t)next : RUMOR_MAX_COUNT;
}

static void record_timings(rumor_plan_head *head, const rumor_report_head *report) {
    if (!report->rows || !report->samples)
        return;
    smooth(&head->sample_ns, 1e3 * (double)report->compute_us / (double)report->samples);
    smooth(&head->coding_us, (double)report->coding_us);
    /* One wait for a dead member is not a slow link. */
    double most_us = head->exchange_us ? 2 * (double)head->exchange_us + 1e3 : INFINITY;
    if (report->exchange_ms < RUMOR_MAX_COUNT)
        smooth(&head->exchange_us, fmin(1e3 * (double)report->exchange_ms, most_us));
}

void rumor_plan_record(rumor_round_plan *plan, const rumor_round_report *report) {
    rumor_plan_head *head = &plan->head;
    rumor_ledger *ledger = &plan->ledger;
    head->round++;
    head->parent = head->history;
    head->history = rumor_mix(head->history + report->head.checksum);
    record_timings(head, &report->head);
    ledger->samples = rumor_min(ledger->samples + report->head.samples, RUMOR_MAX_COUNT);
    ledger->budget = rumor_max(ledger->budget, report->head.budget);
    ledger->elapsed_ms = rumor_max(ledger->elapsed_ms, report->head.elapsed_ms);

    for (size_t i = 0; i < plan->seats.count; i++)
        ((rumor_seat *)rumor_table_at(&plan->seats, i))->flags &= ~(uint64_t)RUMOR_SEAT_NEW;
    for (size_t i = 0; i < report->changes.count; i++) {
        const rumor_seat *change = rumor_table_at(&report->changes, i);
        rumor_seat *seat = rumor_table_find(&plan->seats, change->id);
        if (change->flags & RUMOR_SEAT_NEW)
            admit(plan, *change);
        else if (change->flags & (RUMOR_SEAT_ABSENT | RUMOR_SEAT_OUTLIER))
            rumor_table_remove(&plan->seats, change->id);
        else if (seat)
            seat->flags |= change->flags;
    }
}

/* ---- As msgpack: [head, budget, samples, elapsed_ms, seats, sites] ---- */

enum { FIELDS = 6 };

static rumor_span bytes_of(const rumor_table *table) {
    return (rumor_span){table->items, table->count * table->item_size};
}

char *rumor_plan_write(const rumor_round_plan *plan, size_t *size) {
    const rumor_ledger *ledger = &plan->ledger;
    rumor_span seats = bytes_of(&plan->seats), sites = bytes_of(&ledger->sites);
    rumor_writer out = {.capacity = 2 * sizeof plan->head + seats.size + sites.size};
    if (!(out.data = malloc(out.capacity)))
        return NULL;
    rumor_write_array(&out, FIELDS);
    rumor_write_bytes(&out, (rumor_span){(const char *)&plan->head, sizeof plan->head});
    rumor_write_number(&out, ledger->budget);
    rumor_write_number(&out, ledger->samples);
    rumor_write_number(&out, ledger->elapsed_ms);
    rumor_write_bytes(&out, seats);
    rumor_write_bytes(&out, sites);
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
            head->exchange_us) < 2 * RUMOR_MAX_COUNT;
}

static bool read_sites(rumor_ledger *ledger, rumor_span bytes) {
    for (size_t at = 0; at + sizeof(rumor_site_rows) <= bytes.size; at += sizeof(rumor_site_rows)) {
        rumor_site_rows site;
        memcpy(&site, bytes.data + at, sizeof site);
        if (site.rows > RUMOR_MAX_COUNT)
            return false;
        rumor_ledger_enrol(ledger, site);
    }
    return bytes.size % sizeof(rumor_site_rows) == 0 && ledger->rows;
}

bool rumor_plan_read(rumor_round_plan *plan, rumor_span bytes) {
    rumor_ledger *ledger = &plan->ledger;
    rumor_reader in;
    rumor_reader_open(&in, bytes);
    in.failed |= rumor_read_array(&in, FIELDS) != FIELDS;
    bool sound = read_head(&plan->head, rumor_read_bytes(&in, sizeof plan->head));
    ledger->budget = rumor_read_number(&in, RUMOR_MAX_COUNT);
    ledger->samples = rumor_read_number(&in, RUMOR_MAX_COUNT);
    ledger->elapsed_ms = rumor_read_number(&in, RUMOR_MAX_COUNT);
    sound &= rumor_seats_read(&plan->seats, rumor_read_bytes(&in, RUMOR_MAX_PLAN_BYTES));
    sound &= read_sites(ledger, rumor_read_bytes(&in, RUMOR_MAX_PLAN_BYTES));
    for (size_t i = 0; i < plan->seats.count; i++)
        sound &= rumor_plan_seat_at(plan, i)->rows > 0;
    return rumor_reader_close(&in) && sound && ledger->budget && plan->seats.count;
}
