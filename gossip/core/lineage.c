/* Which weights this node holds, and when it gives them up.
 *
 * Networks from different initialisations cannot be averaged, so when two lineages of one job meet,
 * the less trained must yield. Live sample counts would not do for the comparison: both grow, and
 * two pairs of nodes could decide it opposite ways for ever. So at its first sight of a rival a
 * node freezes its count as a claim. The highest claim is a fixed number, and everyone comes to it.
 */
#include "gossip/core/state.h"

enum {
    CLAIM_LIFE_MS = 60000, /* After the last sight of a rival. */
    /* Weights are far behind if they lack both this many exchange intervals and this fraction of
     * the other's steps. Averaging would then set the other back, so they are replaced. */
    BEHIND_INTERVALS = 50,
    BEHIND_SHARE = 4,
    BEHIND_MS = 2000, /* With quick steps, a hiccup would be enough otherwise. */
};

bool rumor_has_weights(const rumor_core *core) {
    return core->self.lineage != 0;
}

bool rumor_lineage_shared(const rumor_core *core, const rumor_message *message) {
    return message->lineage && message->lineage == core->lineage.id;
}

bool rumor_lineage_far_behind(const rumor_core *core, uint64_t depth, uint64_t other_depth) {
    uint64_t gap = rumor_excess(other_depth, depth);
    return (double)gap > BEHIND_INTERVALS * rumor_tempo_interval(core) &&
           gap > other_depth / BEHIND_SHARE &&
           (!core->work.steps || (double)gap * rumor_step_ms(core) > BEHIND_MS);
}

static void lose_weights(rumor_core *core) {
    core->self.lineage = 0;
    core->self.result = (rumor_result){0};
    core->lineage.depth = 0;
    rumor_members_announce(core);
    rumor_copy_begin(core, 0);
}

void rumor_lineage_got_weights(rumor_core *core, uint64_t depth) {
    core->lineage.depth = depth;
    core->lineage.without_donor = RUMOR_PHASE_JOINING;
    if (!rumor_has_weights(core)) {
        core->self.lineage = core->lineage.id;
        rumor_members_announce(core);
    }
}

void rumor_lineage_diverged(rumor_core *core) {
    if (!rumor_has_weights(core))
        return;
    core->lineage.without_donor = RUMOR_PHASE_DIVERGED;
    lose_weights(core);
    if (core->members.ready)
        rumor_say(core, RUMOR_NOTICE_WARNING,
                  "this node's training diverged; recovering from a peer");
}

static void adopt(rumor_core *core, const rumor_message *message) {
    if (rumor_has_weights(core)) {
        rumor_task *retire = rumor_task_new(RUMOR_TASK_RETIRE, 0, 0, (rumor_deal){0});
        if (!retire)
            return;
        rumor_submit(core, retire);
        core->lineage.without_donor = RUMOR_PHASE_STRANDED;
    }
    core->lineage = (rumor_lineage){.id = message->lineage,
                                    .claim = message->claim,
                                    .without_donor = core->lineage.without_donor,
                                    .claim_expires_ms = core->now_ms + CLAIM_LIFE_MS};
    lose_weights(core);
    rumor_ledger_reset(core);
    rumor_pace_restart(core);
}

static void contest(rumor_core *core, const rumor_inbound *in) {
    rumor_lineage *lineage = &core->lineage;
    const rumor_message *rival = &in->message;
    bool first_sight =
        lineage->rival != rival->lineage || core->now_ms >= lineage->claim_expires_ms;
    if (first_sight)
        lineage->claim = rumor_max(lineage->claim, core->ledger.samples + 1);
    lineage->rival = rival->lineage;
    lineage->claim_expires_ms = core->now_ms + CLAIM_LIFE_MS;
    if (rival->claim > lineage->claim ||
        (rival->claim == lineage->claim && rival->lineage > lineage->id))
        adopt(core, rival);
    else if (first_sight) /* It needs to hear the claim. */
        rumor_reply(core, in, (rumor_message){.type = RUMOR_MSG_PING});
}

void rumor_lineage_heard(rumor_core *core, const rumor_inbound *in) {
    const rumor_message *message = &in->message;
    if (!message->ready || !message->lineage)
        return;
    if (rumor_lineage_shared(core, message)) {
        if (core->now_ms < core->lineage.claim_expires_ms)
            core->lineage.claim = rumor_max(core->lineage.claim, message->claim);
        const rumor_member *sender = rumor_members_find(core, message->from);
        if (sender && rumor_has_weights(core) && !core->copy.active &&
            core->settle.stage <= RUMOR_SETTLE_AVERAGING && rumor_member_is_kin(core, sender) &&
            rumor_copy_is_needed(core, message->depth))
            rumor_copy_catch_up(core, sender);
    } else if (!rumor_has_weights(core)) {
        if (!rumor_members_pick(core, rumor_member_is_kin)) /* Ours is not to be had. */
            adopt(core, message);
    } else if (!rumor_ledger_ended(core) && message->ended < message->budget) {
        contest(core, in);
    }
}
