/* Fragments in flight to one peer, under a credit window, so that memory is bounded at any model
 * size. Exchanges and copies both move their fragments this way. */
#include <stdlib.h>
#include <string.h>

#include "gossip/core/state.h"

enum {
    FIRST_WINDOW = 8, /* It grows by one with each answer, so a slow link is not flooded at once. */
    MOST_WINDOW = 32,
    MOST_TASKS = 256,         /* Peers are told BUSY while this many wait for the trainer. */
    LEAST_PATIENCE_MS = 2000, /* And a probe period. */
    MOST_PATIENCE_MS = 600000,
};

/* How many of the weights a task of this kind may touch. */
static size_t reach_of(const rumor_core *core, rumor_task_kind kind) {
    bool copies = kind == RUMOR_TASK_READ || kind == RUMOR_TASK_WRITE;
    return core->job.parameters - (copies ? 0 : core->job.fixed);
}

rumor_task *rumor_fragment_task(const rumor_core *core, rumor_task_kind kind, uint64_t fragment) {
    size_t offset = fragment * core->job.fragment;
    size_t count = rumor_min(core->job.fragment, reach_of(core, kind) - offset);
    rumor_task *task = rumor_task_new(kind, offset, count);
    if (task) {
        task->fixed =
            rumor_min(count, rumor_excess(offset + count, reach_of(core, RUMOR_TASK_OFFER)));
        task->fragment = fragment;
        task->lineage = core->lineage.id;
    }
    return task;
}

rumor_task *rumor_inbound_task(rumor_core *core, rumor_task_kind kind, const rumor_inbound *in) {
    const rumor_message *message = &in->message;
    bool exists = message->fragment * core->job.fragment < reach_of(core, kind);
    rumor_task *task = exists ? rumor_fragment_task(core, kind, message->fragment) : NULL;
    if (!exists || (task && kind != RUMOR_TASK_READ && !rumor_task_load(task, message->payload))) {
        rumor_warn_malformed(core, in->origin);
        free(task);
        return NULL;
    }
    if (task) {
        task->peer = message->from;
        task->serial = message->serial;
        task->reply = *in->origin;
    }
    return task;
}

void rumor_submit(rumor_core *core, rumor_task *task) {
    core->tasks++;
    core->outputs.run(core->outputs.context, task);
}

bool rumor_trainer_is_swamped(const rumor_core *core) {
    return core->tasks >= MOST_TASKS;
}

void rumor_reply_busy(rumor_core *core, const rumor_inbound *in) {
    rumor_reply(core, in,
                (rumor_message){.type = RUMOR_MSG_BUSY,
                                .serial = in->message.serial,
                                .fragment = in->message.fragment});
}

void rumor_reply_with_task(rumor_core *core, const rumor_task *task, rumor_message_type type) {
    if (task->lineage != core->self.lineage) /* The header would mislabel these weights. */
        return;
    rumor_send_via(core, &task->reply, task->peer,
                   (rumor_message){.type = type,
                                   .serial = task->serial,
                                   .fragment = task->fragment,
                                   .payload = {task->payload, task->size}});
}

/* An answer waits for the link and for the end of the peer's step, so no round-trip time predicts
 * it; our own step is the first guess at theirs. Probes find dead peers. This only has to find lost
 * messages, and can be generous. */
static uint64_t patience_ms(const rumor_core *core, const rumor_member *peer) {
    uint64_t step_ms = core->work.trained_ms / rumor_max(1, core->work.steps);
    return rumor_min(LEAST_PATIENCE_MS + rumor_period_ms(core) +
                         3 * rumor_max(peer->reply_ms, step_ms),
                     MOST_PATIENCE_MS);
}

static void note_wait(rumor_core *core, rumor_member *peer, uint64_t wait_ms) {
    peer->reply_ms = rumor_max(peer->reply_ms, wait_ms);
    core->longest_wait_ms = rumor_max(core->longest_wait_ms, wait_ms);
}

void rumor_transfer_open(rumor_core *core, rumor_transfer *transfer, uint64_t peer) {
    transfer->peer = peer;
    transfer->window = FIRST_WINDOW;
    transfer->moved_ms = core->now_ms;
    transfer->doubted = transfer->answered = false;
    rumor_after(core, rumor_timeout_ms(core));
}

void rumor_transfer_ask(rumor_transfer *transfer, size_t fragment) {
    transfer->fragments[fragment] = RUMOR_FRAGMENT_ASKED;
    transfer->in_flight++;
}

void rumor_transfer_answered(rumor_core *core, rumor_transfer *transfer, size_t fragment,
                             rumor_fragment_state state) {
    if (transfer->fragments[fragment] == RUMOR_FRAGMENT_ASKED) {
        transfer->in_flight--;
        transfer->window = rumor_min(transfer->window + 1, MOST_WINDOW);
        rumor_member *peer = rumor_members_find(core, transfer->peer);
        if (peer && !transfer->answered) /* Earlier transfers count for half as much each time. */
            peer->reply_ms /= 2;
        if (peer)
            note_wait(core, peer, core->now_ms - transfer->moved_ms);
        transfer->answered = true;
    }
    transfer->fragments[fragment] = (uint8_t)state;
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
