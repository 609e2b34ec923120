/* Fragments in flight to one peer, under a credit window, so that memory is bounded at any model
 * size. Exchanges and copies both move their fragments this way. */
#include <stdlib.h>
#include <string.h>

#include "gossip/core/state.h"

enum {
    LEAST_WINDOW = 2,
    FIRST_WINDOW = 8,
    /* A window reaches a quarter of the model, since with long steps that is all that moves in one;
     * but these are its bounds. */
    SMALL_WINDOW = 32,
    LARGE_WINDOW = RUMOR_MOST_IN_FLIGHT,
    QUEUE_MS = 100,           /* And a step: the longest that a fragment should queue on the way. */
    FEW_TASKS = 256,          /* The trainer's queue may always hold this many. */
    LEAST_PATIENCE_MS = 2000, /* And a probe period. */
    MOST_PATIENCE_MS = 600000,
    CAPPED_QUEUE_PIECES = 2 * FIRST_WINDOW,
};

/* How many of the weights a task of this kind may touch. */
static size_t reach_of(const rumor_core *core, rumor_task_kind kind) {
    bool copies = kind == RUMOR_TASK_READ || kind == RUMOR_TASK_WRITE;
    return core->job.parameters - (copies ? 0 : core->job.fixed);
}

rumor_task *rumor_fragment_task(const rumor_core *core, rumor_task_kind kind, uint64_t fragment,
                                rumor_deal deal) {
    size_t offset = fragment * core->job.fragment;
    size_t count = rumor_min(core->job.fragment, reach_of(core, kind) - offset);
    rumor_task *task = rumor_task_new(kind, offset, count, deal);
    if (task) {
        task->fixed =
            rumor_min(count, rumor_excess(offset + count, reach_of(core, RUMOR_TASK_OFFER)));
        task->fragment = fragment;
        task->lineage = core->lineage.id;
    }
    return task;
}

rumor_task *rumor_digest_task(const rumor_core *core) {
    rumor_task *task = rumor_task_new(RUMOR_TASK_DIGEST, 0, core->job.parameters, (rumor_deal){0});
    if (task)
        task->fixed = core->job.fixed;
    return task;
}

rumor_task *rumor_inbound_task(rumor_core *core, rumor_task_kind kind, const rumor_inbound *in,
                               rumor_deal deal) {
    const rumor_message *message = &in->message;
    bool exists = message->fragment * core->job.fragment < reach_of(core, kind);
    rumor_task *task = exists ? rumor_fragment_task(core, kind, message->fragment, deal) : NULL;
    if (!exists || (task && kind != RUMOR_TASK_READ && !rumor_task_load(task, message->payload))) {
        rumor_warn_malformed(core, in->origin);
        free(task);
        return NULL;
    }
    if (task) {
        task->peer = message->from;
        task->serial = message->serial;
        task->reply = *in->origin;
        task->stamp_ms = message->stamp_ms;
        task->came_ms = core->now_ms;
    }
    return task;
}

void rumor_submit(rumor_core *core, rumor_task *task) {
    core->tasks++;
    core->outputs.run(core->outputs.context, task);
    rumor_stride_on_submit(core, task);
}

size_t rumor_most_window(const rumor_core *core) {
    return rumor_clamp(core->fragments / 4, SMALL_WINDOW, LARGE_WINDOW);
}

bool rumor_trainer_is_swamped(const rumor_core *core) {
    return core->tasks >= rumor_max(FEW_TASKS, 3 * rumor_most_window(core));
}

void rumor_reply_busy(rumor_core *core, const rumor_inbound *in) {
    rumor_reply(core, in,
                (rumor_message){.type = RUMOR_MSG_BUSY,
                                .serial = in->message.serial,
                                .fragment = in->message.fragment,
                                .stamp_ms = in->message.stamp_ms});
}

/* The stamp goes back later by the wait for the trainer, which leaves the time on the link. */
void rumor_reply_with_task(rumor_core *core, const rumor_task *task, rumor_message message) {
    if (task->lineage != core->self.lineage) /* The header would mislabel these weights. */
        return;
    message.serial = task->serial;
    message.fragment = task->fragment;
    message.stamp_ms = rumor_min(task->stamp_ms + core->now_ms - task->came_ms, RUMOR_MAX_COUNT);
    message.payload = (rumor_span){task->payload, task->size};
    rumor_send_via(core, &task->reply, task->peer, message);
}

uint64_t rumor_capped_queue_ms(const rumor_core *core, const rumor_record *record) {
    size_t piece = rumor_min(core->job.fragment, core->job.parameters) * sizeof(float);
    return record->bandwidth ? 1000 * piece * CAPPED_QUEUE_PIECES / record->bandwidth : 0;
}

/* An answer waits for the link and for the end of the peer's step, so no round-trip time predicts
 * it; our own step is the first guess at theirs. Probes find dead peers. This only has to find lost
 * messages, and can be generous. */
static uint64_t patience_ms(const rumor_core *core, const rumor_member *peer) {
    return rumor_min(LEAST_PATIENCE_MS + rumor_period_ms(core) +
                         3 * rumor_max(peer->reply_ms, (uint64_t)rumor_step_ms(core)) +
                         rumor_max(rumor_capped_queue_ms(core, &core->self),
                                   rumor_capped_queue_ms(core, &peer->record)),
                     MOST_PATIENCE_MS);
}

static void note_wait(rumor_core *core, rumor_member *peer, uint64_t wait_ms) {
    peer->reply_ms = rumor_max(peer->reply_ms, wait_ms);
    core->longest_wait_ms = rumor_max(core->longest_wait_ms, wait_ms);
}

void rumor_transfer_open(rumor_core *core, rumor_transfer *transfer, uint64_t peer) {
    transfer->peer = peer;
    transfer->opened_ms = transfer->moved_ms = core->now_ms;
    transfer->doubted = transfer->answered = transfer->filled = false;
}

static size_t window_of(const rumor_core *core, const rumor_member *peer) {
    if (peer->window)
        return peer->window;
    return core->self.bandwidth || peer->record.bandwidth ? LEAST_WINDOW : FIRST_WINDOW;
}

bool rumor_transfer_has_room(const rumor_core *core, const rumor_transfer *transfer) {
    const rumor_member *peer = rumor_members_find(core, transfer->peer);
    return peer && transfer->in_flight < window_of(core, peer);
}

void rumor_transfer_ask(rumor_core *core, rumor_transfer *transfer, size_t fragment) {
    if (!transfer->in_flight++) {
        transfer->moved_ms = core->now_ms;
        transfer->doubted = false;
        rumor_after(core, rumor_timeout_ms(core));
    }
    transfer->fragments[fragment] = RUMOR_FRAGMENT_ASKED;
    transfer->filled |= !rumor_transfer_has_room(core, transfer);
}

void rumor_transfer_sent(rumor_core *core, rumor_transfer *transfer) {
    transfer->moved_ms = core->now_ms;
}

/* A window that was used up grows until fragments begin to queue, and shrinks while they do. */
static void adjust_window(rumor_core *core, rumor_member *peer, bool filled, uint64_t link_ms) {
    size_t window = window_of(core, peer);
    if (!peer->window || link_ms < peer->quickest_ms)
        peer->quickest_ms = link_ms;
    uint64_t queued_ms = link_ms - peer->quickest_ms;
    if (queued_ms <= QUEUE_MS + (uint64_t)rumor_step_ms(core))
        window += filled ? 2 : 0;
    else if (window > LEAST_WINDOW)
        window--;
    else /* The link itself may have become slower. */
        peer->quickest_ms += queued_ms / 16;
    peer->window = rumor_min(window, rumor_most_window(core));
}

void rumor_transfer_answered(rumor_core *core, rumor_transfer *transfer,
                             const rumor_message *answer, rumor_fragment_state state) {
    if (transfer->fragments[answer->fragment] == RUMOR_FRAGMENT_ASKED) {
        transfer->in_flight--;
        rumor_member *peer = rumor_members_find(core, transfer->peer);
        if (peer && !transfer->answered) /* Earlier transfers count for half as much each time. */
            peer->reply_ms /= 2;
        if (peer)
            note_wait(core, peer, core->now_ms - transfer->moved_ms);
        if (peer && answer->type != RUMOR_MSG_BUSY)
            adjust_window(core, peer, transfer->filled,
                          rumor_excess(core->now_ms, answer->stamp_ms));
        transfer->answered = true;
    }
    transfer->fragments[answer->fragment] = (uint8_t)state;
    transfer->moved_ms = core->now_ms;
}

void rumor_transfer_close(const rumor_core *core, rumor_transfer *transfer) {
    for (size_t i = 0; transfer->in_flight && i < core->fragments; i++) {
        if (transfer->fragments[i] == RUMOR_FRAGMENT_ASKED) {
            transfer->fragments[i] = RUMOR_FRAGMENT_IDLE;
            transfer->in_flight--;
        }
    }
    transfer->peer = 0;
}

bool rumor_transfer_stalled(rumor_core *core, rumor_transfer *transfer) {
    rumor_member *peer = rumor_members_find(core, transfer->peer);
    if (!peer || !rumor_member_is_live(peer))
        return true;
    transfer->moved_ms = rumor_min(transfer->moved_ms + core->late_ms, core->now_ms);
    if (!rumor_due(core, transfer->moved_ms + rumor_timeout_ms(core)))
        return false;
    if (peer->record.state == RUMOR_SUSPECT)
        return true;
    if (!transfer->doubted)
        rumor_probe_doubt(core, transfer->peer);
    transfer->doubted = true;
    if (!rumor_due(core, transfer->moved_ms + patience_ms(core, peer)))
        return false;
    if (!transfer->answered) { /* It may just be slow; after an answer, a gap is a lost message. */
        note_wait(core, peer, patience_ms(core, peer) / 2);
        rumor_members_went_silent(core, transfer->peer);
    }
    return true;
}
