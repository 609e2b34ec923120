/* A member publishes the digest of its weights, copies the best result if that is another, and
 * leaves once every live member has it. */
#include "gossip/exchange/ending.h"

#include "gossip/exchange/admission.h"

enum {
    VOTE_MS = 10000,    /* The longest wait for the others' digests before a copy. */
    GIVE_UP_MS = 60000, /* Without any sign of progress. */
    MOST_COPIES = 5,    /* Then it is this node that spoils what it copies. */
};

static void publish(rumor_exchange *x, rumor_result result) {
    rumor_group_self(x->group)->result = result;
    rumor_members_announce(x->group);
    x->ending.published_ms = x->ending.moved_ms = rumor_now_ms(x->group);
}

void rumor_ending_on_digest(rumor_exchange *x, const rumor_task *task) {
    if (task->serial == x->ending.serial && x->has_weights)
        publish(x, (rumor_result){x->plan.ledger.budget, x->turn.roster.rows, task->digest});
}

static void finish(rumor_exchange *x) {
    const rumor_tally *tally = &x->ending.tally;
    if (!tally->any_left && !rumor_group_census(x->group).live &&
        rumor_join_knows_of_others(x->group))
        rumor_say(x->group, RUMOR_NOTICE_WARNING,
                  "finished with no other member in reach, so other nodes' models may differ");
    x->outcome = tally->is_outdone || tally->holder ? RUMOR_PHASE_UNSETTLED : RUMOR_PHASE_FINISHED;
}

static void settle(rumor_exchange *x) {
    rumor_ending *ending = &x->ending;
    uint64_t changes = rumor_group_census(x->group).changes;
    if (ending->scanned_changes != changes) {
        ending->scanned_changes = changes;
        ending->tally = rumor_result_tally(x->group);
    }
    ending->moved_ms = rumor_max(ending->moved_ms + rumor_late_ms(x->group), x->server.served_ms);
    const rumor_tally *tally = &ending->tally;
    if (tally->holder && (!tally->silent || rumor_due(x->group, ending->published_ms + VOTE_MS))) {
        ending->scanned_changes = 0; /* If this copy fails, the next tries another holder. */
        if (ending->copies++ < MOST_COPIES)
            rumor_admission_copy_result(x, tally->holder);
        else
            finish(x);
    } else if ((tally->all_agree && rumor_join_has_looked(x->group)) ||
               rumor_due(x->group, ending->moved_ms + GIVE_UP_MS)) {
        finish(x);
    }
}

static void look_for_donor(rumor_exchange *x) {
    if (x->admission.stage || rumor_group_census(x->group).ready ||
        !rumor_join_has_looked(x->group))
        return;
    x->outcome =
        rumor_result_has_left(x->group, x->budget) && x->without_donor != RUMOR_PHASE_STRANDED
            ? RUMOR_PHASE_UNSETTLED
            : x->without_donor;
}

void rumor_ending_tick(rumor_exchange *x) {
    rumor_ending *ending = &x->ending;
    bool has_result = rumor_group_self(x->group)->result.budget;
    if (!x->has_weights || x->plan.head.kind != RUMOR_ROUND_ENDED ||
        x->budget > x->plan.ledger.budget) {
        ending->serial = 0;
        if (has_result)
            publish(x, (rumor_result){0});
        if (!x->has_weights)
            look_for_donor(x);
        else
            ending->copies = 0;
    } else if (!ending->serial) {
        ending->serial = ++x->serial;
        rumor_submit(x, (rumor_task){.kind = RUMOR_TASK_DIGEST, .serial = ending->serial});
    } else if (has_result && !x->admission.stage) {
        settle(x);
    }
}
