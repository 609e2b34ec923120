/* The cluster's progress: one grow-only counter per process start, merged by taking the larger. So
 * tallies may be lost, repeated or reordered, and no sample is ever counted twice. */
#include <math.h>
#include <string.h>

#include "gossip/core/state.h"

typedef struct {
    uint64_t site, rows;
} site_entry;

uint64_t rumor_ledger_goal(const rumor_core *core) {
    const rumor_ledger *ledger = &core->ledger;
    if (core->job.unit == RUMOR_BUDGET_NONE)
        return RUMOR_NEVER;
    if (core->job.unit != RUMOR_BUDGET_EPOCHS)
        return ledger->budget;
    double samples = ceil((double)ledger->budget * (double)ledger->rows / 1000);
    return (uint64_t)fmin(samples, (double)RUMOR_MAX_COUNT);
}

/* Sticky, so that a site that joins late cannot reopen a job that others are settling. */
bool rumor_ledger_ended(const rumor_core *core) {
    return core->ledger.ended >= core->ledger.budget;
}

static void merge_counter(rumor_core *core, const rumor_counter *heard) {
    rumor_ledger *ledger = &core->ledger;
    size_t before = ledger->counters.count;
    rumor_counter *counter = rumor_table_put(&ledger->counters, heard->id);
    if (!counter) {
        if (rumor_may_warn(core))
            rumor_say(core, RUMOR_NOTICE_WARNING,
                      "this job has seen %d process starts; the work of later ones is not counted",
                      RUMOR_MAX_COUNTERS);
        return;
    }
    if (ledger->counters.count > before) {
        counter->site = heard->site;
        counter->rows = heard->rows;
        site_entry *site = rumor_table_put(&ledger->sites, heard->site);
        if (site && heard->rows > site->rows) {
            ledger->rows += heard->rows - site->rows;
            site->rows = heard->rows;
        }
    }
    ledger->samples += rumor_excess(heard->samples, counter->samples);
    counter->samples = rumor_max(counter->samples, heard->samples);
}

void rumor_ledger_enrol(rumor_core *core, const rumor_record *record) {
    merge_counter(core, &(rumor_counter){record->id, record->site, record->rows, 0});
}

void rumor_ledger_reset(rumor_core *core) {
    rumor_ledger *ledger = &core->ledger;
    rumor_table_clear(&ledger->counters);
    rumor_table_clear(&ledger->sites);
    *ledger = (rumor_ledger){
        .counters = {.item_size = sizeof(rumor_counter), .limit = RUMOR_MAX_COUNTERS},
        .sites = {.item_size = sizeof(site_entry), .limit = RUMOR_MAX_COUNTERS},
        .budget = ledger->budget,
    };
    rumor_ledger_enrol(core, &core->self);
    for (size_t i = 0; i < core->members.table.count; i++)
        if (rumor_member_is_live(rumor_members_at(core, i)))
            rumor_ledger_enrol(core, &rumor_members_at(core, i)->record);
}

/* Each node's clock starts from the longest training time that it has heard of, and runs while it
 * trains. So the cluster's time goes on when the oldest member dies. */
void rumor_ledger_add_work(rumor_core *core, const rumor_work *work) {
    rumor_ledger *ledger = &core->ledger;
    if (work->steps == core->work.steps)
        return;
    rumor_counter *own = rumor_table_find(&ledger->counters, core->self.id);
    if (own) {
        rumor_counter grown = *own;
        grown.samples =
            rumor_min(own->samples + work->samples - core->work.samples, RUMOR_MAX_COUNT);
        merge_counter(core, &grown);
    }
    ledger->clock_ms += work->trained_ms - core->work.trained_ms;
    ledger->elapsed_ms = rumor_max(ledger->elapsed_ms, ledger->clock_ms);
}

static rumor_counter counter_at(rumor_span counters, size_t index) {
    rumor_counter counter;
    memcpy(&counter, counters.data + index * sizeof counter, sizeof counter);
    return counter;
}

bool rumor_ledger_merge(rumor_core *core, rumor_span counters) {
    size_t count = counters.size / sizeof(rumor_counter);
    bool sound = counters.size % sizeof(rumor_counter) == 0;
    for (size_t i = 0; i < count; i++)
        sound &= rumor_max(counter_at(counters, i).rows, counter_at(counters, i).samples) <=
                 RUMOR_MAX_COUNT;
    for (size_t i = 0; sound && i < count; i++) {
        rumor_counter counter = counter_at(counters, i);
        merge_counter(core, &counter);
    }
    return sound;
}

static void end_budget(rumor_core *core, uint64_t budget) {
    if (budget <= core->ledger.ended)
        return;
    core->ledger.ended = budget;
    rumor_pace_tally_soon(core);         /* So that the last log lines have the whole count. */
    rumor_news_add(core, core->self.id); /* Sets off pings, whose headers spread the word. */
}

void rumor_ledger_heard(rumor_core *core, const rumor_message *message) {
    rumor_ledger *ledger = &core->ledger;
    if (message->budget > ledger->budget) {
        ledger->budget = message->budget;
        rumor_news_add(core, core->self.id);
        if (core->job.unit != RUMOR_BUDGET_NONE)
            rumor_say(core, RUMOR_NOTICE_INFO, "a member has extended the job's budget");
    }
    if (!rumor_lineage_shared(core, message))
        return;
    ledger->elapsed_ms = rumor_max(ledger->elapsed_ms, message->elapsed_ms);
    end_budget(core, rumor_min(message->ended, message->budget));
}

/* Others may end such a job before they have heard of this node, or while they take it for dead.
 * Its caller's loop goes on regardless, so it calls them back. */
static void end_when_all_are_done(rumor_core *core) {
    rumor_ledger *ledger = &core->ledger;
    if (!core->self.done && rumor_ledger_ended(core)) {
        ledger->budget = rumor_min(ledger->ended + 1, RUMOR_MAX_COUNT);
        rumor_members_announce(core);
    } else if (core->self.done && core->members.done == core->members.live) {
        end_budget(core, ledger->budget);
    }
}

void rumor_ledger_tick(rumor_core *core) {
    rumor_ledger *ledger = &core->ledger;
    if (core->job.unit == RUMOR_BUDGET_NONE)
        end_when_all_are_done(core);
    if (rumor_core_phase(core) != RUMOR_PHASE_TRAINING || rumor_pace_is_resting(core))
        ledger->clock_ms = ledger->elapsed_ms;
    uint64_t spent = core->job.unit == RUMOR_BUDGET_TIME ? ledger->elapsed_ms : ledger->samples;
    if (spent >= rumor_ledger_goal(core))
        end_budget(core, ledger->budget);
}
