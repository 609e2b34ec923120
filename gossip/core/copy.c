/* Exact weights from donors: for a newcomer, for a node that is far behind or has diverged, and for
 * the result at the end.
 *
 * Fragments may come from different donors and moments, since all are within one exchange of each
 * other (and a result is checked by its digest). So when a donor dies the copy goes on from where
 * it was. A donor serves only a few readers, and each finished reader is a donor too: a crowd of
 * joiners spreads out by itself. */
#include <string.h>

#include "gossip/core/state.h"

enum {
    RETRY_MS = 50,
    /* Over a slow link a copy is old when it arrives. So a node averages for this many times as
     * long as its last copy took, before it takes another just to catch up. */
    COPY_RESTS = 20,
    READER_LEASE_MS = 1000,
    DONORLESS_MS = 10000, /* This long without a donor is worth acting on. */
};

void rumor_copy_cancel(rumor_core *core) {
    rumor_transfer_close(core, &core->copy.transfer);
    core->copy.transfer.serial = ++core->serial; /* Late pieces are now strangers. */
    core->copy.active = false;
}

void rumor_copy_begin(rumor_core *core, uint64_t digest) {
    rumor_copy *copy = &core->copy;
    rumor_rounds_abandon(core);
    rumor_copy_cancel(core);
    memset(copy->transfer.fragments, RUMOR_FRAGMENT_IDLE, core->fragments);
    copy->active = true;
    copy->digest = digest;
    copy->received = copy->written = 0;
    copy->depth = copy->retry_at_ms = copy->donorless_since_ms = 0;
    copy->catching_up = false;
    copy->began_ms = core->now_ms;
}

bool rumor_copy_is_needed(const rumor_core *core, uint64_t other_depth) {
    return core->now_ms >= core->copy.catch_up_at_ms &&
           rumor_lineage_far_behind(core, core->lineage.depth, other_depth);
}

void rumor_copy_catch_up(rumor_core *core, const rumor_member *ahead) {
    if (core->now_ms < core->copy.retry_at_ms || rumor_member_is_sick(ahead) ||
        !rumor_route_ready(core, ahead))
        return;
    rumor_copy_begin(core, 0);
    core->copy.catching_up = true;
    core->copy.cursor = 0;
    rumor_transfer_open(core, &core->copy.transfer, ahead->record.id);
}

static struct rumor_copy_reader *reader_slot(rumor_core *core, uint64_t id) {
    struct rumor_copy_reader *vacant = NULL;
    for (size_t i = 0; i < RUMOR_READERS; i++) {
        struct rumor_copy_reader *reader = &core->copy.readers[i];
        if (reader->id == id)
            return reader;
        const rumor_member *member = rumor_members_find(core, reader->id);
        if (core->now_ms >= reader->until_ms || (member && !rumor_member_is_live(member)))
            vacant = reader;
    }
    return vacant;
}

void rumor_copy_on_fetch(rumor_core *core, const rumor_inbound *in) {
    const rumor_message *fetch = &in->message;
    struct rumor_copy_reader *reader = reader_slot(core, fetch->from);
    bool has_it =
        fetch->digest ? fetch->digest == core->self.result.digest : rumor_has_weights(core);
    if (has_it && fetch->digest)
        rumor_settle_moved(core);
    if (!has_it || !reader || !rumor_lineage_shared(core, fetch) ||
        rumor_trainer_is_swamped(core)) {
        rumor_reply_busy(core, in);
        return;
    }
    rumor_task *task = rumor_inbound_task(core, RUMOR_TASK_READ, in, (rumor_deal){0});
    if (!task)
        return;
    uint64_t lease_ms = READER_LEASE_MS + rumor_capped_queue_ms(core, &core->self);
    bool is_last = fetch->fragment + 1 == core->fragments;
    *reader = (struct rumor_copy_reader){fetch->from, is_last ? 0 : core->now_ms + lease_ms};
    rumor_submit(core, task);
}

/* A piece from a donor that we gave up on is as good as any. */
void rumor_copy_on_piece(rumor_core *core, const rumor_inbound *in) {
    rumor_copy *copy = &core->copy;
    const rumor_message *piece = &in->message;
    if (!copy->active || piece->serial != copy->transfer.serial ||
        !rumor_lineage_shared(core, piece) || piece->fragment >= core->fragments ||
        copy->transfer.fragments[piece->fragment] == RUMOR_FRAGMENT_DONE)
        return;
    rumor_task *task = rumor_inbound_task(core, RUMOR_TASK_WRITE, in, (rumor_deal){0});
    if (!task)
        return;
    rumor_transfer_answered(core, &copy->transfer, piece, RUMOR_FRAGMENT_DONE);
    copy->received++;
    copy->depth = rumor_max(copy->depth, piece->depth);
    rumor_settle_moved(core);
    rumor_submit(core, task);
}

void rumor_copy_on_busy(rumor_core *core, const rumor_inbound *in) {
    rumor_copy *copy = &core->copy;
    if (in->message.from != copy->transfer.peer || in->message.serial != copy->transfer.serial ||
        in->message.stamp_ms < copy->transfer.opened_ms) /* Or each refusal would breed more. */
        return;
    rumor_transfer_close(core, &copy->transfer);
    copy->retry_at_ms = core->now_ms + rumor_jitter(core, RETRY_MS);
    if (copy->digest) /* It is serving others, so our turn will come. */
        rumor_settle_moved(core);
}

void rumor_copy_task_done(rumor_core *core, const rumor_task *task) {
    rumor_copy *copy = &core->copy;
    if (task->kind == RUMOR_TASK_READ) {
        rumor_reply_with_task(core, task, (rumor_message){.type = RUMOR_MSG_PIECE});
    } else if (task->serial == copy->transfer.serial && ++copy->written == core->fragments) {
        rumor_copy_cancel(core);
        copy->completed++;
        copy->catch_up_at_ms = core->now_ms + COPY_RESTS * (core->now_ms - copy->began_ms);
        if (copy->catching_up)
            rumor_say(core, RUMOR_NOTICE_INFO, "was far behind, so copied the cluster's weights");
        rumor_lineage_got_weights(core, copy->depth);
        if (copy->digest)
            rumor_settle_copied(core);
    }
}

static bool can_donate(const rumor_core *core, const rumor_member *member) {
    return rumor_member_is_partner(core, member) &&
           (core->copy.digest ? member->record.result.digest == core->copy.digest
                              : !rumor_member_is_sick(member));
}

static bool is_worth_asking(const rumor_core *core, const rumor_member *member) {
    return can_donate(core, member) && rumor_width(&member->record) >= core->copy.least_width;
}

/* Any that is at least half as quick as the best. */
static const rumor_member *pick_donor(rumor_core *core) {
    uint64_t widest = 0;
    for (size_t i = 0; i < core->members.table.count; i++)
        if (can_donate(core, rumor_members_at(core, i)))
            widest = rumor_max(widest, rumor_width(&rumor_members_at(core, i)->record));
    core->copy.least_width = rumor_min(widest, rumor_width(&core->self)) / 2;
    return rumor_members_pick(core, is_worth_asking);
}

static void go_without_donor(rumor_core *core) {
    rumor_copy *copy = &core->copy;
    if (!copy->donorless_since_ms)
        copy->donorless_since_ms = core->now_ms;
    bool for_long = core->now_ms >= copy->donorless_since_ms + DONORLESS_MS;
    if (copy->digest) /* settle.c has its own deadlines. */
        return;
    rumor_phase outcome = core->lineage.without_donor;
    if (rumor_phase_is_over(outcome) && (for_long || !core->members.live))
        rumor_core_leave(core, outcome);
    else if (for_long && rumor_may_warn(core))
        rumor_say(core, RUMOR_NOTICE_WARNING, "no member in reach has weights; waiting");
}

static void find_donor(rumor_core *core) {
    rumor_copy *copy = &core->copy;
    const rumor_member *donor = pick_donor(core);
    if (!donor &&
        !copy->digest) /* As a last resort, back along a dial-out node's own connection. */
        donor = rumor_members_pick(core, rumor_member_is_kin);
    if (donor && rumor_route_ready(core, donor)) {
        rumor_transfer_open(core, &copy->transfer, donor->record.id);
        copy->cursor = copy->donorless_since_ms = 0;
        return;
    }
    copy->retry_at_ms = rumor_after(core, RETRY_MS);
    if (!donor)
        go_without_donor(core);
}

void rumor_copy_tick(rumor_core *core) {
    rumor_copy *copy = &core->copy;
    rumor_transfer *transfer = &copy->transfer;
    if (!copy->active || copy->received == core->fragments || core->origin.is_hashing)
        return;
    if (transfer->peer && rumor_transfer_stalled(core, transfer))
        rumor_transfer_close(core, transfer);
    if (!transfer->peer && copy->catching_up)
        rumor_copy_cancel(core);
    else if (!transfer->peer && rumor_due(core, copy->retry_at_ms))
        find_donor(core);
    const rumor_member *donor = transfer->peer ? rumor_members_find(core, transfer->peer) : NULL;
    for (; donor && copy->cursor < core->fragments && rumor_transfer_has_room(core, transfer);
         copy->cursor++) {
        if (transfer->fragments[copy->cursor] != RUMOR_FRAGMENT_IDLE)
            continue;
        rumor_transfer_ask(core, transfer, copy->cursor);
        rumor_send(core, donor, RUMOR_LANE_BULK,
                   (rumor_message){.type = RUMOR_MSG_FETCH,
                                   .serial = transfer->serial,
                                   .fragment = copy->cursor,
                                   .stamp_ms = core->now_ms,
                                   .digest = copy->digest});
    }
}
