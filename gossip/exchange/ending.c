/* A member publishes the digest of its weights, copies the best result if that is another, and
 * leaves once every live member has it. */
#include "gossip/exchange/ending.h"

#include "gossip/exchange/absence.h"
#include "gossip/exchange/admission.h"

enum {
    VOTE_MS = 10000,    /* The longest wait for the others' digests before a copy. */
    GIVE_UP_MS = 60000, /* Without any sign of progress. */
    SERVE_MS = 90000,   /* A node that waits dials the members that it lost every minute. */
    MOST_COPIES = 5,    /* Then it is this node that spoils what it copies. */
};

static void publish(rumor_exchange *x, rumor_result result) {
    rumor_group_self(x->group)->result = result;
    rumor_members_announce(x->group);
    x->ending.published_ms = x->ending.moved_ms = rumor_now_ms(x->group);
}

void rumor_ending_on_digest(rumor_exchange *x, const rumor_task *task) {
    if (task->serial == x->ending.serial && x->has_weights)
        publish(x, (rumor_result){x->plan.counters.budget, x->branch.rows, task->digest});
}

/* Notes the sites that hold this node's result, and returns how many do not. */
static size_t count_unserved(rumor_exchange *x) {
    rumor_table *sites = &x->plan.counters.sites;
    const rumor_record *self = rumor_group_self(x->group);
    for (size_t i = 0, known = rumor_group_census(x->group).known; i <= known; i++) {
        const rumor_record *record = i < known ? rumor_group_at(x->group, i) : self;
        rumor_site *site = rumor_table_find(sites, record->site);
        if (site && record->result.digest == self->result.digest)
            site->flags |= RUMOR_SITE_SERVED;
    }
    size_t unserved = 0;
    for (size_t i = 0; i < sites->count; i++) {
        rumor_site *site = rumor_table_at(sites, i);
        if (site->flags & RUMOR_SITE_REVOKED) /* It is owed nothing. */
            site->flags |= RUMOR_SITE_SERVED;
        unserved += !(site->flags & RUMOR_SITE_SERVED);
    }
    return unserved;
}

static bool is_serving(rumor_exchange *x) {
    rumor_ending *ending = &x->ending;
    if (!x->job.serves_result || !ending->unserved)
        return false;
    if (!ending->serves_until_ms) {
        ending->serves_until_ms = rumor_after(x->group, SERVE_MS);
        rumor_say(x->group, RUMOR_NOTICE_INFO,
                  "the job is finished; staying for up to %d s, so that sites that were away can "
                  "take its model",
                  SERVE_MS / 1000);
        rumor_absence_on_result(x); /* It may be stopped before it finishes. */
    }
    return !rumor_due(x->group, ending->serves_until_ms);
}

static void finish(rumor_exchange *x) {
    const rumor_tally *tally = &x->ending.tally;
    if (rumor_counters_has_overfitted(&x->plan.counters))
        rumor_say(
            x->group, RUMOR_NOTICE_WARNING,
            "the model overfits, so the job ends early: its held-out loss has long been far above "
            "that at %.0f%% of the budget; a job that is started with a budget spends all of it",
            100 * rumor_counters_best_fraction(&x->plan.counters));
    if (!rumor_absence_on_result(x) && !tally->any_left && !rumor_group_census(x->group).live &&
        (x->plan.counters.sites.count > 1 ? x->ending.unserved
                                          : rumor_join_knows_of_others(x->group)))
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
        ending->unserved = count_unserved(x);
    }
    ending->moved_ms = rumor_max(ending->moved_ms + rumor_late_ms(x->group), x->server.served_ms);
    const rumor_tally *tally = &ending->tally;
    if (tally->holder && (!tally->silent || rumor_due(x->group, ending->published_ms + VOTE_MS))) {
        ending->scanned_changes = 0; /* If this copy fails, the next tries another holder. */
        if (ending->copies++ < MOST_COPIES)
            rumor_admission_copy_result(x, tally->holder);
        else
            finish(x);
    } else if (is_serving(x)) {
        ending->moved_ms = rumor_now_ms(x->group);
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
        x->budget > x->plan.counters.budget) {
        ending->serial = 0;
        if (has_result)
            publish(x, (rumor_result){0});
        if (!x->has_weights)
            look_for_donor(x);
        else
            ending->copies = 0;
    } else if (!ending->serial) {
        ending->serial = ++x->serial;
        rumor_submit(x,
                     (rumor_task){.kind = RUMOR_TASK_DIGEST,
                                  .serial = ending->serial,
                                  .with_best = !rumor_is_loop(x) &&
                                               rumor_counters_has_older_best(&x->plan.counters)});
    } else if (has_result && !x->admission.stage) {
        settle(x);
    }
}
