/* How often counters are traded, and how far a node may train on old ones.
 *
 * A node knows the others' counts only as they were a few rounds of gossip ago. To keep the cluster
 * from overshooting, each trade of counters grants it a share of what is left, small enough that
 * everyone's unreported work fits in the rest of the budget and a little slack. It trades again
 * a quarter into the grant, so it waits only in a job that lasts a few hundred round trips or
 * less. No clocks or speeds are involved. */
#include "gossip/core/state.h"

enum {
    SLACK_SHARE = 25, /* The slack is this fraction of the budget: 4%. */
    TALLY_MS = 1000,  /* Between trades when the grant is long, for the log and the schedule... */
    TALLY_MS_PER_COUNTER = 8, /* ...stretched so that a node sends about 8 kB/s of them at most. */
    PAGE = 4096,
    MOST_MISSES = 3, /* Then the node counts as cut off, and grants itself more. */
    /* A site this many times smaller than the mean rests part of the time. At full speed it would
     * spend the cluster's budget on learning its few rows by heart. */
    SMALL_SITE = 8,
    /* For this long after it starts, a node takes no more of the budget than its rows' share. A job
     * that lasts milliseconds would otherwise go to whoever was quickest off the mark. */
    FAIR_START_MS = 1000,
};

static bool is_bound_by_grants(const rumor_core *core) {
    return core->job.unit != RUMOR_BUDGET_TIME && core->job.unit != RUMOR_BUDGET_NONE &&
           core->members.live > 0;
}

static void renew(rumor_core *core) {
    uint64_t goal = rumor_ledger_goal(core);
    uint64_t room = rumor_excess(goal, core->ledger.samples) + goal / SLACK_SHARE;
    uint64_t unheard_grants = (core->members.live + 1) * (3 * rumor_gossip_rounds(core) + 2) / 2;
    core->pace.grant = rumor_max(1, room / unheard_grants);
    core->pace.granted_at = core->work.samples;
    core->pace.misses = 0;
}

void rumor_pace_restart(rumor_core *core) {
    core->pace = (rumor_pace){.granted_at = core->work.samples};
}

void rumor_pace_tally_soon(rumor_core *core) {
    core->pace.tally_at_ms = 0;
}

bool rumor_pace_is_resting(const rumor_core *core) {
    if (core->self.done)
        return true;
    double rows = (double)core->self.rows, share = rows / ((double)core->members.ready_rows + rows);
    if (is_bound_by_grants(core) && core->now_ms < core->released_ms + FAIR_START_MS &&
        (double)core->work.samples >= share * (double)rumor_ledger_goal(core))
        return true;
    double most = share * SMALL_SITE * (double)(core->members.ready + 1);
    const rumor_counter *own =
        most < 1 ? rumor_table_find(&core->ledger.counters, core->self.id) : NULL;
    return own && (double)own->samples >= most * (double)core->ledger.samples + rows;
}

void rumor_pace_fill_view(const rumor_core *core, rumor_view *view) {
    const rumor_pace *pace = &core->pace;
    view->pause_at_samples = view->largest_step = view->report_at_samples = RUMOR_NEVER;
    if (is_bound_by_grants(core)) {
        view->pause_at_samples = pace->granted_at + pace->grant;
        view->largest_step = rumor_max(1, pace->grant);
        if (!pace->asked)
            view->report_at_samples = pace->granted_at + pace->grant * 3 / 8;
    }
    view->resting = rumor_pace_is_resting(core);
}

static rumor_message counters_message(rumor_core *core, rumor_message_type type) {
    const rumor_table *counters = &core->ledger.counters;
    size_t count = rumor_min(counters->count, PAGE), first = 0;
    if (counters->count > PAGE) /* Whole pages, so that every counter is sent about as often. */
        first = rumor_min(rumor_random_below(&core->random, counters->count) / PAGE * PAGE,
                          counters->count - PAGE);
    return (rumor_message){
        .type = type, .payload = {rumor_table_at(counters, first), count * sizeof(rumor_counter)}};
}

void rumor_pace_send_counters(rumor_core *core, const rumor_member *member) {
    rumor_send(core, member, RUMOR_LANE_CONTROL, counters_message(core, RUMOR_MSG_TALLIED));
}

void rumor_pace_on_tally(rumor_core *core, const rumor_inbound *in) {
    if (rumor_lineage_shared(core, &in->message)) {
        if (!rumor_ledger_merge(core, in->message.payload))
            rumor_warn_malformed(core, in->origin);
        else if (in->message.type == RUMOR_MSG_TALLIED)
            renew(core);
    }
    if (in->message.type == RUMOR_MSG_TALLY)
        rumor_reply(core, in, counters_message(core, RUMOR_MSG_TALLIED));
    else if (in->message.from == core->pace.asked && rumor_lineage_shared(core, &in->message))
        core->pace.asked = 0;
}

void rumor_pace_tick(rumor_core *core) {
    rumor_pace *pace = &core->pace;
    if (!core->members.live || !core->lineage.id) {
        rumor_pace_restart(core);
        return;
    }
    rumor_due(core, core->released_ms + FAIR_START_MS);
    if (pace->asked) {
        if (!rumor_due(core, pace->deadline_ms))
            return;
        rumor_members_went_silent(core, pace->asked);
        rumor_probe_doubt(core, pace->asked);
        pace->asked = 0;
        if (++pace->misses == MOST_MISSES)
            renew(core);
    }
    uint64_t used = core->work.samples - pace->granted_at;
    bool runs_low =
        is_bound_by_grants(core) && !rumor_ledger_ended(core) && 4 * used >= pace->grant;
    if (!runs_low && !rumor_due(core, pace->tally_at_ms))
        return;
    uint64_t interval_ms = rumor_max(TALLY_MS, TALLY_MS_PER_COUNTER * core->ledger.counters.count);
    pace->tally_at_ms = rumor_after(core, rumor_jitter(core, interval_ms));
    const rumor_member *peer = rumor_members_pick(core, rumor_member_is_kin);
    if (!peer) {
        renew(core);
        return;
    }
    pace->asked = peer->record.id;
    pace->deadline_ms = rumor_after(core, rumor_timeout_ms(core));
    rumor_send(core, peer, RUMOR_LANE_CONTROL, counters_message(core, RUMOR_MSG_TALLY));
}
