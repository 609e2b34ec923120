/* The pair delta. A offers a fragment of its weights to a random partner B. B computes half the
 * difference, adds it to its own weights and sends it back; A subtracts the same. Both train on
 * meanwhile, and keep the steps that they took.
 *
 * While A's offer is out, A refuses offers for that fragment: two deltas computed from one snapshot
 * would overshoot. Refusing rather than queueing means that nobody ever waits for a lock. */
#include <stdlib.h>

#include "gossip/core/state.h"

enum {
    LEAST_TIMED_INTERVAL = 10,
    NO_PARTNER_MS = 50,
    RESTING_MS = 500, /* Between the rounds of a node that takes no steps. */
};

uint64_t rumor_exchange_interval(const rumor_core *core) {
    if (!core->job.exchange_ms)
        return core->job.exchange_every;
    uint64_t steps = core->job.exchange_ms * core->work.steps / rumor_max(1, core->work.trained_ms);
    return rumor_clamp(steps, LEAST_TIMED_INTERVAL, core->job.exchange_every);
}

uint64_t rumor_exchange_count(const rumor_core *core) {
    return core->exchange.averaged / core->averaged_fragments;
}

/* Waking the core costs the trainer time, so the core sets its own alarm by the mean step. The
 * trainer reports only if it gets well ahead of that. */
uint64_t rumor_exchange_report_at(const rumor_core *core) {
    bool ahead = core->exchange.due_at_step > core->work.steps && core->members.live;
    return ahead ? core->exchange.due_at_step + rumor_exchange_interval(core) / 2 : RUMOR_NEVER;
}

static void expect_due_step(rumor_core *core) {
    const rumor_work *work = &core->work;
    uint64_t steps_left = core->exchange.due_at_step - work->steps;
    if (work->steps && rumor_core_phase(core) == RUMOR_PHASE_TRAINING)
        rumor_after(core, steps_left * work->trained_ms / work->steps);
}

static bool may_average(const rumor_core *core) {
    return rumor_has_weights(core) && !core->copy.active &&
           core->settle.stage <= RUMOR_SETTLE_AVERAGING;
}

void rumor_exchange_abandon(rumor_core *core) {
    rumor_transfer_close(core, &core->exchange.transfer);
}

void rumor_exchange_on_offer(rumor_core *core, const rumor_inbound *in) {
    const rumor_message *offer = &in->message;
    bool in_flight = offer->fragment < core->fragments &&
                     core->exchange.transfer.fragments[offer->fragment] == RUMOR_FRAGMENT_ASKED;
    if (in_flight || !may_average(core) || !offer->ready || !rumor_lineage_shared(core, offer) ||
        rumor_trainer_is_swamped(core) ||
        rumor_lineage_far_behind(core, offer->depth, core->lineage.depth) ||
        rumor_lineage_far_behind(core, core->lineage.depth, offer->depth)) {
        rumor_reply_busy(core, in);
        return;
    }
    rumor_task *task = rumor_inbound_task(core, RUMOR_TASK_ANSWER, in);
    if (task) {
        core->lineage.depth = rumor_max(core->lineage.depth, offer->depth);
        rumor_submit(core, task);
    }
}

/* Only the first answer to an offer of this round passes, so a delta applies at most once. */
static bool is_awaited(const rumor_core *core, const rumor_message *answer) {
    const rumor_transfer *transfer = &core->exchange.transfer;
    return answer->from == transfer->peer && answer->serial == transfer->serial &&
           answer->fragment < core->fragments &&
           transfer->fragments[answer->fragment] == RUMOR_FRAGMENT_ASKED;
}

void rumor_exchange_on_delta(rumor_core *core, const rumor_inbound *in) {
    if (!is_awaited(core, &in->message))
        return;
    rumor_task *task = rumor_inbound_task(core, RUMOR_TASK_APPLY, in);
    if (task) { /* Tasks run in order, so the fragment is free for the next one already. */
        core->lineage.depth = rumor_max(core->lineage.depth, in->message.depth);
        rumor_submit(core, task);
    }
    rumor_transfer_answered(core, &core->exchange.transfer, in->message.fragment,
                            RUMOR_FRAGMENT_IDLE);
}

void rumor_exchange_on_busy(rumor_core *core, const rumor_inbound *in) {
    rumor_exchange *exchange = &core->exchange;
    if (!is_awaited(core, &in->message))
        return;
    if (!exchange->refused) /* The next round takes up where this one was turned away. */
        exchange->cursor = in->message.fragment;
    exchange->refused = true;
    exchange->left = 0;
    rumor_transfer_answered(core, &exchange->transfer, in->message.fragment, RUMOR_FRAGMENT_IDLE);
}

void rumor_exchange_task_done(rumor_core *core, const rumor_task *task) {
    rumor_exchange *exchange = &core->exchange;
    if (task->kind == RUMOR_TASK_OFFER) {
        const rumor_member *peer = rumor_members_find(core, exchange->transfer.peer);
        if (!peer || task->serial != exchange->transfer.serial)
            return;
        exchange->transfer.moved_ms = core->now_ms;
        rumor_send(core, peer, RUMOR_LANE_BULK,
                   (rumor_message){.type = RUMOR_MSG_OFFER,
                                   .serial = task->serial,
                                   .fragment = task->fragment,
                                   .payload = {task->payload, task->size}});
        return;
    }
    if (task->kind == RUMOR_TASK_ANSWER)
        rumor_reply_with_task(core, task, RUMOR_MSG_DELTA);
    /* About the last four exchanges count. */
    double kept = 1 - 0.25 / (double)core->averaged_fragments;
    exchange->distance2 = kept * exchange->distance2 + task->distance2;
    exchange->norm2 = kept * exchange->norm2 + task->norm2;
    exchange->averaged++;
}

static bool round_is_due(rumor_core *core) {
    const rumor_exchange *exchange = &core->exchange;
    if (!core->members.ready || !may_average(core))
        return false;
    if (core->settle.stage == RUMOR_SETTLE_AVERAGING)
        return rumor_settle_wants_exchanges(core) && rumor_due(core, exchange->next_at_ms);
    if (core->work.steps >= exchange->due_at_step)
        return rumor_due(core, exchange->next_at_ms);
    if (rumor_pace_is_resting(core))
        return rumor_due(core, rumor_max(exchange->next_at_ms, exchange->started_ms + RESTING_MS));
    expect_due_step(core);
    return false;
}

static bool takes_an_offer(const rumor_core *core, const rumor_member *member) {
    return core->now_ms >= member->offer_at_ms && rumor_member_is_partner(core, member);
}

static void begin_round(rumor_core *core) {
    rumor_exchange *exchange = &core->exchange;
    const rumor_member *peer = rumor_members_pick(core, takes_an_offer);
    if (!peer || !rumor_route_ready(core, peer)) {
        exchange->next_at_ms = rumor_after(core, NO_PARTNER_MS);
        return;
    }
    rumor_transfer_open(core, &exchange->transfer, peer->record.id);
    exchange->transfer.serial = ++core->serial;
    exchange->left = core->averaged_fragments;
    exchange->refused = false;
    exchange->started_ms = core->now_ms;
    exchange->due_at_step = core->work.steps + rumor_exchange_interval(core);
}

/* A node rests about as long as its round took. That leaves it open to others' offers half the
 * time, and on a slow link it stretches the interval to fit. The partner then sits out while the
 * others could each have as long, so a slow one gets its share of our time and no more. */
static void end_round(rumor_core *core) {
    rumor_exchange *exchange = &core->exchange;
    uint64_t took_ms = core->now_ms - exchange->started_ms;
    rumor_member *peer = rumor_members_find(core, exchange->transfer.peer);
    if (peer)
        peer->offer_at_ms = core->now_ms + took_ms * rumor_excess(core->members.ready, 1);
    if (!exchange->transfer.in_flight) /* Or the time went on waiting for nothing. */
        exchange->next_at_ms = rumor_after(core, rumor_jitter(core, took_ms + 1));
    if (!exchange->transfer.in_flight && !exchange->refused)
        exchange->took_ms = took_ms;
    rumor_exchange_abandon(core);
    if (exchange->refused)
        exchange->due_at_step = core->work.steps;
}

static void offer_more(rumor_core *core) {
    rumor_exchange *exchange = &core->exchange;
    while (exchange->left && exchange->transfer.in_flight < exchange->transfer.window) {
        rumor_task *task = rumor_fragment_task(core, RUMOR_TASK_OFFER, exchange->cursor);
        if (!task || rumor_trainer_is_swamped(core)) {
            free(task);
            exchange->left = 0;
            return;
        }
        task->serial = exchange->transfer.serial;
        rumor_transfer_ask(&exchange->transfer, exchange->cursor);
        rumor_submit(core, task);
        exchange->cursor = (exchange->cursor + 1) % core->averaged_fragments;
        exchange->left--;
    }
}

void rumor_exchange_tick(rumor_core *core) {
    rumor_exchange *exchange = &core->exchange;
    bool complete = !exchange->left && !exchange->transfer.in_flight;
    if (exchange->transfer.peer && (complete || rumor_transfer_stalled(core, &exchange->transfer)))
        end_round(core);
    if (!exchange->transfer.peer && round_is_due(core))
        begin_round(core);
    if (exchange->transfer.peer)
        offer_more(core);
}
