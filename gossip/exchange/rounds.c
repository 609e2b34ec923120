#include "gossip/exchange/rounds.h"

#include <math.h>

#include "gossip/exchange/absence.h"
#include "gossip/exchange/remarks.h"

enum { FIRST_BAN_MS = 1000, LONGEST_BAN_DOUBLINGS = 8 };

static void submit_plain(rumor_exchange *x, rumor_task_kind kind) {
    rumor_submit(
        x, (rumor_task){.kind = kind, .progress = rumor_counters_fraction(&x->plan.counters)});
}

/* A user insists on going on without those who are away now, and not those who may be later. */
static void stop_insisting(rumor_exchange *x) {
    x->seat.flags &= ~(uint64_t)RUMOR_SEAT_INSISTS;
    rumor_group_self(x->group)->seat = x->seat.flags;
    rumor_members_announce(x->group);
}

void rumor_rounds_open(rumor_exchange *x) {
    const rumor_round_plan *plan = &x->plan;
    rumor_tree_close(&x->last_tree);
    if (x->tree.history == plan->head.parent)
        x->last_tree = x->tree;
    else
        rumor_tree_close(&x->tree);
    x->tree = (rumor_tree){0};
    if (rumor_plan_seat(plan, x->seat.id) &&
        !rumor_tree_open(&x->tree, plan, x->seat.id, x->job.traits.parameters))
        x->outcome = RUMOR_PHASE_STRANDED;

    double step_us = x->work.steps ? (double)x->work.busy_us / (double)x->work.steps : 0;
    x->turn = (rumor_turn){.orders = rumor_schedule_orders(plan, &x->job.traits, x->seat.rows),
                           .roster = rumor_plan_roster(plan),
                           .attendance = rumor_attendance_of(&plan->counters),
                           .loop_steps = rumor_schedule_loop_steps(plan, &x->job.traits, step_us,
                                                                   (double)x->last_coding_us)};
    x->branch = rumor_plan_branch(plan);
    x->budget = rumor_max(x->budget, plan->counters.budget);
    x->clock_ms = rumor_max(x->clock_ms, plan->counters.elapsed_ms);
    if (plan->head.kind != RUMOR_ROUND_GRADIENT)
        x->offers_met = x->work.offers;
    x->waited_ms = plan->head.waited_ms;
    if (x->seat.flags & RUMOR_SEAT_INSISTS && !rumor_plan_waits(&plan->head))
        stop_insisting(x);
    rumor_absence_on_plan(x);
    x->changes++;
}

/* A lone member goes on from its own weights. Otherwise local rounds end on the shared ones. */
static void enter(rumor_exchange *x, const rumor_plan_head *before) {
    const rumor_plan_head *after = &x->plan.head;
    bool kept = rumor_plan_keeps_shared(before), keeps = rumor_plan_keeps_shared(after);
    if (keeps && !kept)
        submit_plain(x, RUMOR_TASK_BRANCH);
    if (kept && !keeps && after->kind != RUMOR_ROUND_SOLO)
        submit_plain(x, RUMOR_TASK_RETURN);
    if (before->is_local && !after->is_local)
        submit_plain(x, RUMOR_TASK_RESET);
    rumor_rounds_open(x);
    rumor_remark_on_plan(x, before);
}

void rumor_rounds_secede(rumor_exchange *x) {
    rumor_plan_head before = x->plan.head;
    if (!rumor_plan_secede(&x->plan, x->seat, rumor_group_random(x->group)))
        x->outcome = RUMOR_PHASE_STRANDED;
    rumor_schedule_round(&x->plan, &x->job.traits);
    enter(x, &before);
}

void rumor_rounds_lose_weights(rumor_exchange *x, rumor_phase without_donor) {
    x->has_weights = false;
    x->without_donor = without_donor;
    rumor_tree_close(&x->tree);
    x->changes++;
}

/* Each return stops the cluster for a copy, so a member that keeps failing waits ever longer. */
static void accept_expulsion(rumor_exchange *x) {
    rumor_say(x->group, RUMOR_NOTICE_WARNING,
              "the other members ignore this node's weights, which are far from theirs, so it will "
              "copy those; if this recurs, check its device and its memory");
    rumor_rounds_lose_weights(x, RUMOR_PHASE_DIVERGED);
    x->admission.retry_at_ms =
        rumor_now_ms(x->group) +
        ((uint64_t)FIRST_BAN_MS << rumor_min(x->expulsions++, LONGEST_BAN_DOUBLINGS));
}

/* ---- Merging ---- */

static void rule_on_members(const rumor_exchange *x, rumor_ruling *rulings) {
    const rumor_level *level = &x->tree.levels[0];
    const rumor_report_head *reports[RUMOR_MOST_DELTAS];
    for (size_t i = 0; i < level->count; i++)
        reports[i] = level->parts[i].delta ? &level->parts[i].delta->report.head : NULL;
    bool is_gradient = x->plan.head.kind == RUMOR_ROUND_GRADIENT;
    rumor_outliers_rule(reports, level->count, !x->plan.head.is_local, is_gradient, rulings);
}

/* Returns a complete level's report, and gives `task` the inputs of its mean. */
static rumor_round_report weigh(const rumor_exchange *x, size_t index, rumor_task *task) {
    const rumor_level *level = &x->tree.levels[index];
    rumor_ruling rulings[RUMOR_MOST_DELTAS];
    if (index == 0)
        rule_on_members(x, rulings);
    rumor_round_report report = rumor_report_empty();
    double weights[RUMOR_MOST_DELTAS];
    for (size_t i = 0; i < level->count; i++) {
        const rumor_part *part = &level->parts[i];
        rumor_ruling ruling = index ? (rumor_ruling){.share = 1} : rulings[i];
        uint64_t flags = !part->delta        ? RUMOR_SEAT_ABSENT
                         : ruling.is_outlier ? RUMOR_SEAT_OUTLIER
                                             : 0;
        for (size_t place = part->low; flags && place < part->high; place++)
            rumor_report_amend(&report, (rumor_seat){.id = x->tree.order[place], .flags = flags});
        if (flags)
            continue;
        rumor_report_merge(&report, &part->delta->report);
        if (part->delta->report.head.rows) {
            weights[task->input_count] = ruling.share * (double)part->delta->report.head.rows;
            task->inputs[task->input_count++] = part->delta;
        }
    }
    for (size_t i = 0; i < task->input_count; i++)
        task->weights[i] = (float)(weights[i] / (double)report.head.rows);
    task->is_gradient = x->plan.head.kind == RUMOR_ROUND_GRADIENT;
    task->orders = x->turn.orders;
    return report;
}

void rumor_rounds_fill(rumor_exchange *x, size_t level, rumor_round_report *report,
                       rumor_task *task) {
    rumor_part *own = rumor_tree_own(&x->tree, level);
    own->delta = rumor_delta_make(report, task ? task->output : NULL, task ? task->output_size : 0);
    if (task)
        task->output = NULL;
    if (!own->delta)
        x->outcome = RUMOR_PHASE_STRANDED;
    x->changes++;
}

void rumor_rounds_on_merged(rumor_exchange *x, rumor_task *task) {
    rumor_round_report report = weigh(x, task->chunk, &(rumor_task){0});
    rumor_rounds_fill(x, task->chunk + 1, &report, task);
}

/* Members that are out of step take turns to wait, one twice as long and the other hardly at all,
 * so a reading covers two rounds. */
static void time_exchange(rumor_exchange *x) {
    uint64_t waited_ms = rumor_now_ms(x->group) - x->turn.made_ms;
    bool is_first = x->exchange_ms == RUMOR_MAX_COUNT;
    x->exchange_ms = is_first ? waited_ms : (x->last_wait_ms + waited_ms) / 2;
    x->last_wait_ms = waited_ms;
}

static void advance(rumor_exchange *x, const rumor_round_report *report, rumor_task apply) {
    rumor_delta *own = rumor_tree_own(&x->tree, 0)->delta;
    rumor_plan_head before = x->plan.head;
    apply.progress = rumor_counters_fraction(&x->plan.counters);
    rumor_remark_on_report(x, report);
    rumor_round_outcome outcome = rumor_plan_record(&x->plan, &x->job.traits, report);
    if (outcome.is_best)
        rumor_submit(x, (rumor_task){.kind = RUMOR_TASK_KEEP,
                                     .from_shared = rumor_plan_keeps_shared(&before)});
    if (apply.input_count && outcome.counts) {
        apply.kind = RUMOR_TASK_APPLY;
        apply.own = own->report.head.rows ? own : NULL;
        rumor_submit(x, apply);
        x->exchanges += report->head.rows > own->report.head.rows;
        time_exchange(x);
    }
    x->counted = x->turn.work;
    x->offers_met = x->counted.offers;
    if (!rumor_plan_seat(&x->plan, x->seat.id)) {
        rumor_tree_close(&x->last_tree); /* The others may still need this round's deltas. */
        x->last_tree = x->tree;
        x->tree = (rumor_tree){0};
        const rumor_seat *change = rumor_table_find(&report->changes, x->seat.id);
        if (change->flags & RUMOR_SEAT_OUTLIER)
            accept_expulsion(x);
        else
            rumor_rounds_lose_weights(x, RUMOR_PHASE_STRANDED);
        return;
    }
    rumor_schedule_round(&x->plan, &x->job.traits);
    enter(x, &before);
}

static void note_rulings(rumor_exchange *x) {
    rumor_ruling rulings[RUMOR_MOST_DELTAS];
    rule_on_members(x, rulings);
    rumor_remark_on_rulings(x, rulings);
    if (!isnan(rulings[x->tree.levels[0].own].distance))
        x->disagreement = rulings[x->tree.levels[0].own].distance;
}

bool rumor_rounds_tick(rumor_exchange *x) {
    rumor_tree *tree = &x->tree;
    /* A request also asks a member to make its delta, which only a gradient round needs at once. */
    if (x->turn.is_begun || (x->plan.head.kind == RUMOR_ROUND_GRADIENT && !rumor_is_loop(x)))
        x->changes += rumor_tree_gather(tree, &x->plan, x->group);
    while (x->turn.merged < tree->depth && rumor_level_is_complete(&tree->levels[x->turn.merged])) {
        size_t level = x->turn.merged++;
        if (level == 0)
            note_rulings(x);
        rumor_task task = {.kind = RUMOR_TASK_MERGE, .chunk = level};
        rumor_round_report report = weigh(x, level, &task);
        bool is_top = x->turn.merged == tree->depth;
        if (is_top)
            advance(x, &report, task);
        else if (task.input_count)
            rumor_submit(x, task);
        else
            rumor_rounds_fill(x, level + 1, &report, NULL);
        rumor_table_clear(&report.changes);
        if (is_top)
            return true;
    }
    return false;
}
