#include "gossip/exchange/admission.h"

#include <stdlib.h>
#include <string.h>

#include "gossip/exchange/rounds.h"
#include "gossip/exchange/server.h"

enum {
    MOST_SWITCHES = 3, /* Of donor, before the node applies afresh. */
    REMARK_EVERY_MS = 5000,
};

/* ---- Whom to follow ---- */

/* Rows count for more than samples, so that a quick minority does not overwrite the rest; but
 * weights from long ago do not overwrite trained ones either. */
static double merit(const rumor_branch *branch) {
    return (double)branch->rows * (double)branch->rows * ((double)branch->samples + 1);
}

/* Members that wait have made nothing since, so they take a result that had about as many rows. */
static bool is_result_for(const rumor_branch *a, const rumor_branch *b) {
    return a->ended && b->waiting && a->lineage == b->lineage && a->samples >= b->samples &&
           5 * a->rows >= 4 * b->rows;
}

/* Merits change as branches train, so two may apply to each other. But a branch stands still once
 * it has admitted a member, so both come to see the same two numbers, and one withdraws. */
static bool is_better(const rumor_branch *a, const rumor_branch *b) {
    if (is_result_for(a, b) || is_result_for(b, a))
        return a->ended;
    if (!a->samples != !b->samples) /* No number of rows makes up for no training. */
        return a->samples;
    return merit(a) != merit(b) ? merit(a) > merit(b) : a->history > b->history;
}

static bool is_same_or_next(const rumor_branch *a, const rumor_branch *b) {
    return a->history == b->history || a->parent == b->history || a->history == b->parent;
}

bool rumor_admission_lacks_members(const rumor_exchange *x) {
    return !x->has_weights && !x->without_donor && !x->admission.stage &&
           rumor_group_census(x->group).live + 1 < x->job.wait_for;
}

static bool should_follow(const rumor_exchange *x, const rumor_message *message) {
    const rumor_branch *other = &message->branch;
    rumor_branch own = rumor_own_branch(x);
    if (!other->lineage || x->is_stuck)
        return false;
    if (!x->has_weights)
        return other->ended || (rumor_now_ms(x->group) >= x->admission.retry_at_ms &&
                                (other->waiting || !rumor_admission_lacks_members(x)));
    bool is_late_message = other->round < own.round && rumor_plan_seat(&x->plan, message->from);
    if (is_same_or_next(other, &own) || is_late_message || (own.ended && other->ended))
        return false;
    return is_better(other, &own) &&
           (other->lineage == own.lineage || !(own.ended || other->ended));
}

void rumor_admission_cancel(rumor_exchange *x) {
    rumor_admission *a = &x->admission;
    if (a->is_adopted)
        rumor_rounds_lose_weights(x, x->without_donor);
    rumor_download_end(&a->download);
    rumor_round_plan_free(&a->plan);
    *a = (rumor_admission){.retry_at_ms = a->retry_at_ms};
    x->changes++;
}

static void apply_to(rumor_exchange *x, uint64_t sponsor) {
    rumor_admission *a = &x->admission;
    rumor_admission_cancel(x);
    a->stage = RUMOR_APPLYING;
    a->sponsor = sponsor;
    a->serial = ++x->serial;
    rumor_download_begin(&a->download, x->group, sponsor, (rumor_item){.kind = RUMOR_ITEM_PLAN},
                         RUMOR_MAX_PLAN_BYTES);
}

void rumor_admission_copy_result(rumor_exchange *x, uint64_t holder) {
    apply_to(x, holder);
    x->admission.is_for_result = true;
}

/* A branch that has admitted this node waits for it, so it comes before one that has not yet. */
static bool is_worth_switching(const rumor_admission *a, const rumor_message *message) {
    return a->stage == RUMOR_APPLYING && !is_same_or_next(&message->branch, &a->target) &&
           message->type == RUMOR_MSG_WANT && message->want.item.is_new;
}

void rumor_admission_hear(rumor_exchange *x, const rumor_message *message) {
    rumor_admission *a = &x->admission;
    const rumor_branch *other = &message->branch;
    /* A member that has moved on will not ask for this node's delta, so the round must not wait for
     * that. */
    if (x->tree.depth && other->lineage && other->history != x->branch.history &&
        other->round >= x->branch.round && rumor_plan_seat(&x->plan, message->from))
        x->turn.has_gap = true;
    if (a->is_adopted || a->is_for_result)
        return;
    bool follows = should_follow(x, message);
    if (a->stage && message->from == a->sponsor && !follows)
        rumor_admission_cancel(x);
    else if (follows &&
             (!a->stage || (message->from != a->sponsor && is_worth_switching(a, message))))
        apply_to(x, message->from);
    if (message->from == a->sponsor)
        a->target = *other;
}

/* ---- The copy ---- */

static const rumor_round_plan *plan_of_copy(const rumor_exchange *x) {
    return x->admission.is_adopted ? &x->plan : &x->admission.plan;
}

static void adopt(rumor_exchange *x) {
    rumor_admission *a = &x->admission;
    a->is_adopted = true;
    a->had_weights = x->has_weights;
    if (x->has_weights && x->plan.head.lineage != a->plan.head.lineage)
        rumor_submit(x, (rumor_task){.kind = RUMOR_TASK_RETIRE});
    if (x->has_weights)
        rumor_rounds_lose_weights(x, RUMOR_PHASE_STRANDED);
    rumor_round_plan_free(&x->plan);
    x->plan = a->plan;
    a->plan = (rumor_round_plan){0};
    x->clock_ms = x->origin_serial = 0;
    rumor_rounds_open(x);
}

static void finish(rumor_exchange *x) {
    rumor_admission *a = &x->admission;
    const rumor_plan_head *head = &x->plan.head;
    const rumor_counters *counters = &x->plan.counters;
    x->copies++;
    x->spared += a->stage == RUMOR_COMPARING;
    if (!rumor_state_has_optimizer(head) && !(a->had_weights && head->kind == RUMOR_ROUND_ENDED))
        rumor_submit(x, (rumor_task){.kind = RUMOR_TASK_RESET,
                                     .progress = rumor_counters_fraction(counters)});
    if (counters->best.samples && !rumor_counters_has_older_best(counters) && !rumor_is_loop(x))
        rumor_submit(x, (rumor_task){.kind = RUMOR_TASK_KEEP});
    if (rumor_plan_keeps_shared(head))
        rumor_submit(x, (rumor_task){.kind = RUMOR_TASK_BRANCH});
    x->has_weights = true;
    x->without_donor = RUMOR_PHASE_JOINING;
    x->counted = x->work;
    x->offers_met = x->work.offers;
    a->is_adopted = false;
    rumor_admission_cancel(x);
}

/* Any member of the round holds the same state. One with the widest cap is drawn at random, so that
 * a crowd spreads out. A result may differ from member to member, so it comes from the sponsor. */
static uint64_t choose_donor(rumor_exchange *x, const rumor_round_plan *plan, uint64_t but) {
    uint64_t donor = x->admission.sponsor == but ? 0 : x->admission.sponsor, widest = 0, ties = 0;
    for (size_t i = 0; plan->head.kind != RUMOR_ROUND_ENDED && i < plan->seats.count; i++) {
        const rumor_seat *seat = rumor_plan_seat_at(plan, i);
        const rumor_record *record = rumor_group_find(x->group, seat->id);
        if (!record || record->state != RUMOR_ALIVE || seat->flags & RUMOR_SEAT_NEW ||
            seat->id == but || rumor_width(record) < widest)
            continue;
        ties = rumor_width(record) > widest ? 1 : ties + 1;
        widest = rumor_width(record);
        donor = rumor_group_random(x->group) % ties ? donor : seat->id;
    }
    return donor;
}

static void begin_copy(rumor_exchange *x) {
    rumor_admission *a = &x->admission;
    const rumor_plan_head *head = &a->plan.head;
    a->stage = RUMOR_COPYING;
    a->remark_at_ms = rumor_after(x->group, REMARK_EVERY_MS);
    rumor_download_begin(
        &a->download, x->group, choose_donor(x, &a->plan, 0),
        (rumor_item){.kind = RUMOR_ITEM_STATE, .history = head->history, .parent = head->parent},
        rumor_state_chunks(&x->job.traits, &a->plan));
}

/* Fixed values, such as the base under adapters, are sent only where they differ. */
static void prepare_copy(rumor_exchange *x) {
    rumor_admission *a = &x->admission;
    if (x->job.traits.fixed < RUMOR_FRAGMENT) {
        begin_copy(x);
        return;
    }
    a->stage = RUMOR_COMPARING;
    rumor_submit(x, (rumor_task){.kind = RUMOR_TASK_LIST_FIXED,
                                 .serial = a->serial,
                                 .count = rumor_state_chunks(&x->job.traits, &a->plan)});
}

static void take_plan(rumor_exchange *x, const rumor_inbound *in) {
    rumor_admission *a = &x->admission;
    a->plan = rumor_plan_empty(x->job.unit, 0);
    bool is_sound = rumor_plan_read(&a->plan, (rumor_span){a->download.bytes, a->download.size});
    bool has_ended = a->plan.head.kind == RUMOR_ROUND_ENDED;
    rumor_download_end(&a->download);
    if (!is_sound)
        rumor_warn_malformed(x->group, in->origin);
    if (!is_sound || !(has_ended || (!a->is_for_result && rumor_plan_seat(&a->plan, x->seat.id)))) {
        rumor_admission_cancel(x);
    } else if (a->plan.head.origin) { /* Its own first weights may be the very same. */
        a->stage = RUMOR_COMPARING;
        rumor_submit(x, (rumor_task){.kind = RUMOR_TASK_DIGEST, .serial = a->serial});
    } else {
        prepare_copy(x);
    }
}

static void take_fragment(rumor_exchange *x, const rumor_inbound *in) {
    rumor_admission *a = &x->admission;
    rumor_span bytes = in->message.chunk.bytes;
    rumor_task task = {.kind = RUMOR_TASK_WRITE, .serial = a->serial, .output_size = bytes.size};
    task.is_held = a->download.digests && in->message.chunk.item_size == RUMOR_CHUNK_IS_HELD;
    rumor_state_locate(&x->job.traits, plan_of_copy(x), in->message.chunk.index, &task);
    if (bytes.size &&
        (bytes.size != task.count * sizeof(float) || !(task.output = malloc(bytes.size)))) {
        rumor_warn_malformed(x->group, in->origin);
        rumor_admission_cancel(x);
        return;
    }
    if (bytes.size)
        memcpy(task.output, bytes.data, bytes.size);
    if (!a->is_adopted)
        adopt(x);
    a->unwritten++;
    rumor_submit(x, task);
}

void rumor_admission_take(rumor_exchange *x, const rumor_inbound *in) {
    rumor_admission *a = &x->admission;
    if (!rumor_download_take(&a->download, x->group, in))
        return;
    if (a->stage == RUMOR_COPYING)
        take_fragment(x, in);
    else if (rumor_download_is_complete(&a->download))
        take_plan(x, in);
}

void rumor_admission_on_task(rumor_exchange *x, rumor_task *task) {
    rumor_admission *a = &x->admission;
    if (!a->stage || task->serial != a->serial)
        return;
    if (task->kind == RUMOR_TASK_DIGEST && (task->failed || task->digest != a->plan.head.origin)) {
        prepare_copy(x);
    } else if (task->kind == RUMOR_TASK_LIST_FIXED && !task->failed) {
        begin_copy(x);
        a->download.digests = task->output;
        task->output = NULL;
    } else if (task->kind == RUMOR_TASK_DIGEST) {
        adopt(x);
        finish(x);
    } else if (task->failed || task->met_malformed) {
        rumor_admission_cancel(x);
    } else if (--a->unwritten == 0 && rumor_download_is_complete(&a->download)) {
        finish(x);
    }
}

static void remark_on_copy(rumor_exchange *x) {
    rumor_admission *a = &x->admission;
    double chunks = (double)a->download.chunks;
    a->remark_at_ms = rumor_after(x->group, REMARK_EVERY_MS);
    rumor_say(x->group, RUMOR_NOTICE_INFO, "copying the model from %s: %.0f%% of %.3g MB",
              rumor_group_name(x->group, a->download.source).text,
              100 * (double)a->download.received / chunks,
              chunks * RUMOR_FRAGMENT * sizeof(float) / 1e6);
}

void rumor_admission_tick(rumor_exchange *x) {
    rumor_admission *a = &x->admission;
    if (a->stage == RUMOR_COPYING && rumor_due(x->group, a->remark_at_ms))
        remark_on_copy(x);
    rumor_download_tick(&a->download, x->group, a->unwritten);
    if (!a->download.failed)
        return;
    uint64_t donor = a->stage == RUMOR_COPYING && a->switches++ < MOST_SWITCHES
                         ? choose_donor(x, plan_of_copy(x), a->download.source)
                         : 0;
    if (donor)
        rumor_download_switch(&a->download, x->group, donor);
    else
        rumor_admission_cancel(x);
}
