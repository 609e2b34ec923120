/* From a spent budget to one result on every node.
 *
 * Nodes average for a few rounds without training. Then, of the sound ones that others can dial,
 * the one with the widest cap and then the lowest id freezes its weights and publishes their
 * digest, and the rest copy them from anyone who has them. Nobody is elected: if that node dies,
 * the next takes its place, and if two both take themselves for it, the lower author's result wins.
 * A node leaves once every live member has its result. Every wait is bounded. */
#include "gossip/core/state.h"

enum {
    /* Times the rounds that gossip needs. A budget's schedule has brought the nodes close already,
     * which someone else's loop may not have; so that gets a round more too. */
    EXCHANGES_PER_ROUND = 2,
    LOOPS_EXCHANGES_PER_ROUND = 5,
    AVERAGE_MS = 30000,  /* On a slow link, settle for fewer. */
    GIVE_UP_MS = 60000,  /* Without any sign of progress; more if members have been slow. */
    MOST_MISMATCHES = 5, /* Then it is this node that spoils what it copies. */
};

void rumor_settle_moved(rumor_core *core) {
    core->settle.moved_ms = core->now_ms;
}

/* Nobody can make offers to a dial-out node, so it goes on until the listeners have had enough. */
bool rumor_settle_wants_exchanges(const rumor_core *core) {
    bool enough =
        rumor_exchange_count(core) >= core->settle.enough_exchanges && !core->self.dial_out;
    return !enough && core->now_ms < core->settle.average_until_ms;
}

static bool beats(rumor_result a, rumor_result b) {
    return a.budget && (!b.budget || a.author < b.author);
}

/* A member behind a narrow cap has averaged least, and would be slow to hand its weights out. */
static bool goes_before(const rumor_record *a, const rumor_record *b) {
    if (a->sick != b->sick)
        return b->sick;
    return a->bandwidth == b->bandwidth ? a->id < b->id : rumor_width(a) > rumor_width(b);
}

static void scan_members(rumor_core *core) {
    rumor_settle *settle = &core->settle;
    settle->scanned_changes = core->members.changes;
    /* Nobody can copy from a dial-out node, so even its own result yields to any listener's. */
    settle->best = core->self.dial_out ? (rumor_result){0} : core->self.result;
    settle->best_lost = (rumor_result){0};
    settle->leads = settle->all_agree = true;
    for (size_t i = 0; i < core->members.table.count; i++) {
        const rumor_member *member = rumor_members_at(core, i);
        const rumor_record *record = &member->record;
        if (record->lineage && record->lineage != core->lineage.id)
            continue;
        rumor_result result =
            record->result.budget == settle->budget ? record->result : (rumor_result){0};
        if (record->state == RUMOR_LEFT && beats(result, settle->best_lost))
            settle->best_lost = result;
        if (!rumor_member_is_live(member))
            continue;
        settle->all_agree &= result.digest == core->self.result.digest;
        if (record->dial_out)
            continue;
        if (beats(result, settle->best))
            settle->best = result;
        if (record->lineage && (core->self.dial_out || goes_before(record, &core->self)))
            settle->leads = false;
    }
}

static void enter(rumor_core *core, rumor_settle_stage stage) {
    core->settle.stage = stage;
    core->settle.serial = ++core->serial;
    rumor_settle_moved(core);
    if (core->copy.digest)
        rumor_copy_cancel(core);
    if (core->self.result.budget) {
        core->self.result = (rumor_result){0};
        rumor_members_announce(core);
    }
    if (!rumor_has_weights(core) && !core->copy.active)
        rumor_copy_begin(core, 0);
}

static void begin(rumor_core *core) {
    rumor_settle *settle = &core->settle;
    enter(core, RUMOR_SETTLE_AVERAGING);
    settle->budget = core->ledger.budget;
    settle->mismatches = 0;
    uint64_t rounds = rumor_gossip_rounds(core);
    settle->enough_exchanges =
        rumor_exchange_count(core) + (core->job.unit == RUMOR_BUDGET_NONE
                                          ? LOOPS_EXCHANGES_PER_ROUND * (rounds + 1)
                                          : EXCHANGES_PER_ROUND * rounds);
    settle->average_until_ms = core->now_ms + AVERAGE_MS;
    scan_members(core);
}

static void hash_weights(rumor_core *core) {
    rumor_task *task = rumor_digest_task(core);
    enter(core, task ? RUMOR_SETTLE_HASHING : RUMOR_SETTLE_AVERAGING);
    if (task) {
        task->serial = core->settle.serial;
        rumor_submit(core, task);
    }
}

void rumor_settle_copied(rumor_core *core) {
    hash_weights(core);
}

void rumor_settle_task_done(rumor_core *core, const rumor_task *task) {
    rumor_settle *settle = &core->settle;
    if (settle->stage != RUMOR_SETTLE_HASHING || task->serial != settle->serial)
        return;
    if (settle->wanted.author == core->self.id)
        settle->wanted.digest = task->digest;
    if (task->digest != settle->wanted.digest) { /* A donor changed its result under us. */
        settle->mismatches++;
        enter(core, RUMOR_SETTLE_AVERAGING);
        return;
    }
    enter(core, RUMOR_SETTLE_SERVING);
    core->self.result = settle->wanted;
    rumor_members_announce(core);
}

static bool has_averaged_enough(rumor_core *core) {
    if (rumor_due(core, core->settle.average_until_ms))
        return true;
    if (!rumor_rounds_are_idle(core) || !rumor_join_has_looked(core))
        return false;
    return !rumor_settle_wants_exchanges(core) || !rumor_members_pick(core, rumor_member_is_kin);
}

static void finish(rumor_core *core) {
    const rumor_settle *settle = &core->settle;
    rumor_result own = core->self.result;
    bool outdone = settle->best_lost.budget && settle->best_lost.digest != own.digest;
    if (!settle->best_lost.budget && !core->members.live && rumor_join_knows_of_others(core))
        rumor_say(core, RUMOR_NOTICE_WARNING,
                  "finished with no other member in reach, so other nodes' models may differ");
    rumor_core_leave(core, own.budget && !outdone ? RUMOR_PHASE_FINISHED : RUMOR_PHASE_UNSETTLED);
}

void rumor_settle_tick(rumor_core *core) {
    rumor_settle *settle = &core->settle;
    if (!rumor_ledger_ended(core)) {
        if (settle->stage != RUMOR_SETTLE_OFF) /* The budget was extended. */
            enter(core, RUMOR_SETTLE_OFF);
        return;
    }
    bool lost_weights = settle->stage >= RUMOR_SETTLE_HASHING && !rumor_has_weights(core);
    if (settle->stage == RUMOR_SETTLE_OFF || settle->budget != core->ledger.budget || lost_weights)
        begin(core);
    if (settle->scanned_changes != core->members.changes)
        scan_members(core);
    settle->moved_ms += core->late_ms;

    uint64_t best = settle->best.digest;
    bool copying = settle->stage == RUMOR_SETTLE_COPYING;
    if (settle->stage == RUMOR_SETTLE_HASHING)
        return; /* The trainer is at it. */
    if (settle->mismatches >= MOST_MISMATCHES) {
        finish(core);
        return;
    }
    if (best && best != (copying ? core->copy.digest : core->self.result.digest)) {
        settle->wanted = settle->best;
        enter(core, RUMOR_SETTLE_COPYING);
        rumor_copy_begin(core, best);
    } else if (copying && !best && core->copy.received < core->fragments) {
        enter(core, RUMOR_SETTLE_AVERAGING); /* Its holders are gone. */
        rumor_after(core, 0);
    } else if (settle->stage == RUMOR_SETTLE_AVERAGING && settle->leads &&
               rumor_has_weights(core) && !core->copy.active && has_averaged_enough(core)) {
        settle->wanted = (rumor_result){.budget = settle->budget, .author = core->self.id};
        rumor_rounds_abandon(core);
        hash_weights(core);
    } else if ((settle->stage == RUMOR_SETTLE_SERVING && settle->all_agree) ||
               rumor_due(core, settle->moved_ms + GIVE_UP_MS + 3 * core->longest_wait_ms)) {
        finish(core);
    }
}
