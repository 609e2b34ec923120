#include "gossip/exchange/exchange.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "gossip/exchange/absence.h"
#include "gossip/exchange/admission.h"
#include "gossip/exchange/contribution.h"
#include "gossip/exchange/ending.h"
#include "gossip/exchange/remarks.h"
#include "gossip/exchange/rounds.h"
#include "gossip/exchange/server.h"
#include "gossip/progress/memory.h"

enum {
    /* A trainer is stuck if it keeps others waiting this long, and ten times longer than ever. */
    STUCK_MS = 60000,
    STUCK_TIMES = 10,
};

static rumor_status begin_alone(rumor_exchange *x, rumor_error *err) {
    rumor_round_plan *plan = &x->plan;
    rumor_memory memory = {.lineage = rumor_max(1, rumor_group_random(x->group))};
    if (x->job.start == RUMOR_START_RESUME)
        RUMOR_TRY(rumor_memory_read(x->job.memory, &memory, &plan->counters, x->group, err));
    plan->head.lineage = memory.lineage;
    plan->head.round = memory.rounds;
    if (plan->counters.closed_budget == plan->counters.budget)
        plan->head.kind = RUMOR_ROUND_ENDED;
    if (!rumor_plan_secede(plan, x->seat, rumor_group_random(x->group)))
        return rumor_out_of_memory(err);
    rumor_schedule_round(plan, &x->job.traits);
    /* Even a lone member first waits, for its seeds. */
    if (!rumor_counters_is_spent(&plan->counters)) {
        plan->head.kind = RUMOR_ROUND_WAITING;
        plan->head.is_scored = false;
    }
    x->has_weights = true;
    rumor_rounds_open(x);
    if (x->job.start == RUMOR_START_FOUND && x->job.wait_for > 1) {
        x->origin_serial = ++x->serial;
        rumor_submit(x, (rumor_task){.kind = RUMOR_TASK_DIGEST, .serial = x->origin_serial});
    }
    return RUMOR_OK;
}

static void update_header(rumor_exchange *x) {
    rumor_branch branch = rumor_own_branch(x);
    rumor_group_set_header(x->group, x->budget, &branch);
}

rumor_status rumor_exchange_new(rumor_group *group, const rumor_job *job, rumor_task_runner *run,
                                void *context, rumor_exchange **out, rumor_error *err) {
    rumor_exchange *x = *out = malloc(sizeof *x);
    if (!x)
        return rumor_out_of_memory(err);
    rumor_record *self = rumor_group_self(group);
    self->site = job->site;
    self->rows = job->rows;
    self->batch = job->batch;
    self->wait_for = job->wait_for;
    self->held_out = job->held_out;
    self->seat = (job->has_gradients ? RUMOR_SEAT_GRADIENTS : 0) |
                 (job->insists ? RUMOR_SEAT_INSISTS : 0) |
                 (job->spends_all ? RUMOR_SEAT_SPENDS_ALL : 0);
    *x = (rumor_exchange){.group = group,
                          .run = run,
                          .context = context,
                          .job = *job,
                          .seat = rumor_seat_of(self),
                          .budget = job->budget,
                          .plan = rumor_plan_empty(job->unit, job->budget),
                          .exchange_ms = RUMOR_MAX_COUNT,
                          .disagreement = NAN,
                          .server = rumor_server_empty()};
    if (job->start != RUMOR_START_JOIN && begin_alone(x, err) != RUMOR_OK) {
        rumor_exchange_free(x);
        *out = NULL;
        return err->status;
    }
    x->job.serves_result &= x->plan.head.kind == RUMOR_ROUND_ENDED;
    x->job.description = x->job.memory = (rumor_span){0};
    update_header(x);
    return RUMOR_OK;
}

void rumor_exchange_free(rumor_exchange *x) {
    if (!x)
        return;
    rumor_admission_cancel(x);
    rumor_tree_close(&x->tree);
    rumor_tree_close(&x->last_tree);
    rumor_round_plan_free(&x->plan);
    rumor_table_clear(&x->server.requests);
    free(x);
}

static rumor_phase phase_of(const rumor_exchange *x) {
    const rumor_admission *admission = &x->admission;
    if (rumor_phase_is_over(x->outcome))
        return x->outcome;
    if (rumor_takes_part(x) || admission->is_for_result)
        return rumor_plan_waits(&x->plan.head)          ? RUMOR_PHASE_WAITING
               : x->plan.head.kind == RUMOR_ROUND_ENDED ? RUMOR_PHASE_SETTLING
                                                        : RUMOR_PHASE_TRAINING;
    return rumor_admission_lacks_members(x) ? RUMOR_PHASE_WAITING : RUMOR_PHASE_COPYING;
}

/* ---- The trainer ---- */

static void diverge(rumor_exchange *x) {
    if (!x->has_weights)
        return;
    rumor_rounds_lose_weights(x, RUMOR_PHASE_DIVERGED);
    if (rumor_group_census(x->group).ready)
        rumor_say(x->group, RUMOR_NOTICE_WARNING,
                  "this node's training diverged; recovering from a peer");
}

static void note_sign_of_life(rumor_exchange *x) {
    uint64_t now_ms = rumor_now_ms(x->group);
    x->longest_rest_ms = rumor_max(x->longest_rest_ms, rumor_excess(now_ms, x->stirred_ms));
    x->stirred_ms = now_ms;
    x->is_stuck = false;
}

/* The loop's thread answers probes whatever the trainer does, so nobody else can tell. */
static void watch_trainer(rumor_exchange *x) {
    bool holds_others_up = rumor_takes_part(x) && x->plan.seats.count > 1 && x->tree.depth &&
                           x->plan.head.kind != RUMOR_ROUND_ENDED &&
                           (x->tasks || (!x->turn.is_begun && rumor_server_is_awaited(x)));
    /* Nothing says how long a first step may take. */
    uint64_t usual_ms = x->work.samples || rumor_is_loop(x) ? x->longest_rest_ms : STUCK_MS;
    uint64_t limit_ms = rumor_max(STUCK_MS, STUCK_TIMES * usual_ms);
    x->stirred_ms =
        holds_others_up ? x->stirred_ms + rumor_late_ms(x->group) : rumor_now_ms(x->group);
    if (!holds_others_up || !rumor_due(x->group, x->stirred_ms + limit_ms))
        return;
    rumor_say(
        x->group, RUMOR_NOTICE_WARNING,
        "this node has taken no step for %.0f s, so the others go on without it until it does",
        (double)limit_ms / 1000);
    x->is_stuck = true;
    rumor_rounds_secede(x);
}

void rumor_exchange_on_work(rumor_exchange *x, const rumor_work *work) {
    uint64_t now_ms = rumor_now_ms(x->group);
    uint64_t passed_ms =
        x->clock_read_ms ? rumor_excess(now_ms - x->clock_read_ms, rumor_late_ms(x->group)) : 0;
    /* What comes before the first step must not use up a budget of time, nor must a pause. */
    if (phase_of(x) == RUMOR_PHASE_TRAINING && x->work.samples)
        x->clock_ms += passed_ms;
    if (rumor_plan_waits(&x->plan.head))
        x->waited_ms += passed_ms;
    x->clock_read_ms = now_ms;
    if (!x->stirred_ms)
        x->stirred_ms = now_ms;
    if (work->steps != x->work.steps || work->done != x->work.done)
        note_sign_of_life(x);
    if (work->divergences != x->work.divergences)
        diverge(x);
    x->work = *work;
}

void rumor_exchange_on_task(rumor_exchange *x, rumor_task *task) {
    x->tasks--;
    note_sign_of_life(x);
    /* A task from before a copy says nothing of the weights since. */
    bool is_current = task->copies == x->copies && x->has_weights;
    bool is_of_round = is_current && task->history == x->tree.history;
    if (task->kind <= RUMOR_TASK_APPLY)
        x->coding_us += task->coding_us;
    if (task->met_malformed && rumor_may_warn(x->group))
        rumor_say(x->group, RUMOR_NOTICE_WARNING, "ignored malformed weights from a member");
    if (task->kind == RUMOR_TASK_READ)
        rumor_server_on_read(x, task);
    else
        rumor_admission_on_task(x, task);

    if (task->failed && is_current) {
        diverge(x);
    } else if (task->kind == RUMOR_TASK_CONTRIBUTE && is_of_round) {
        rumor_contribution_publish(x, task);
    } else if (task->kind == RUMOR_TASK_SCORE && is_of_round) {
        rumor_contribution_on_scored(x, task);
    } else if (task->kind == RUMOR_TASK_MERGE && is_of_round) {
        rumor_rounds_on_merged(x, task);
    } else if (task->kind == RUMOR_TASK_DIGEST && task->serial == x->origin_serial) {
        x->plan.head.origin = task->digest;
        x->origin_serial = 0;
    } else if (task->kind == RUMOR_TASK_DIGEST) {
        rumor_ending_on_digest(x, task);
    }
}

/* ---- Members ---- */

/* Others may end a job of loops before they have heard of this node, or while they take it for
 * dead. Its caller's loop goes on regardless, so it calls them back. */
static void hear_budget(rumor_exchange *x, const rumor_message *message) {
    if (message->budget > x->budget && !rumor_is_loop(x))
        rumor_say(x->group, RUMOR_NOTICE_INFO, "a member has extended the job's budget, says %s",
                  rumor_group_name(x->group, message->from).text);
    x->budget = rumor_max(x->budget, message->budget);
    if (rumor_is_loop(x) && !x->work.done && message->branch.ended >= x->budget)
        x->budget = rumor_min(message->branch.ended + 1, RUMOR_MAX_COUNT);
}

void rumor_exchange_on_message(rumor_exchange *x, const rumor_inbound *in) {
    uint64_t type = in->message.type;
    hear_budget(x, &in->message);
    rumor_admission_hear(x, &in->message);
    update_header(x);
    if (type == RUMOR_MSG_WANT) {
        rumor_server_on_want(x, in);
    } else if (type == RUMOR_MSG_CHUNK || type == RUMOR_MSG_STATUS) {
        x->changes += rumor_tree_take(&x->tree, x->group, in);
        rumor_admission_take(x, in);
    }
}

void rumor_exchange_tick(rumor_exchange *x) {
    watch_trainer(x);
    rumor_remarks_tick(x);
    for (bool advanced = true; advanced && !x->outcome;) {
        update_header(x);
        rumor_server_tick(x);
        advanced = false;
        if (rumor_takes_part(x)) {
            rumor_contribution_tick(x);
            rumor_server_tick(x);
            advanced = rumor_rounds_tick(x);
        }
    }
    if (!x->outcome)
        rumor_ending_tick(x);
    rumor_admission_tick(x);
    rumor_absence_tick(x);
    update_header(x);
    rumor_server_tick(x);
}

/* ---- What others see ---- */

rumor_view rumor_exchange_view(const rumor_exchange *x) {
    const rumor_counters *counters = &x->plan.counters;
    rumor_view view = {.phase = phase_of(x),
                       .has_weights = x->has_weights,
                       .misses_sites = x->absences.has_warned,
                       .copies = x->copies - x->spared,
                       .sites = x->plan.counters.sites.count,
                       .exchanges = x->exchanges,
                       .disagreement = x->disagreement,
                       .unit = counters->unit,
                       .budget = x->budget,
                       .goal = rumor_counters_goal(counters),
                       .seen = x->work,
                       .cluster_samples =
                           counters->samples +
                           (x->has_weights ? x->work.samples - x->counted.samples : 0),
                       .spent = (double)(counters->unit == RUMOR_BUDGET_TIME ? counters->elapsed_ms
                                                                             : counters->samples),
                       .pause_at_samples = RUMOR_NEVER,
                       .pause_at_steps = RUMOR_NEVER,
                       .report_at_steps = RUMOR_NEVER,
                       .offers_met = x->offers_met};
    if (view.phase == RUMOR_PHASE_TRAINING)
        rumor_contribution_fill_view(x, &view);
    return view;
}

char *rumor_exchange_memory(const rumor_exchange *x, const rumor_work *work, size_t *size) {
    if (!x->has_weights)
        return NULL;
    const rumor_plan_head *head = &x->plan.head;
    rumor_counters counters = x->plan.counters;
    if (head->kind != RUMOR_ROUND_GRADIENT) /* A gradient counts once it has been applied. */
        counters.samples += work->samples - x->counted.samples;
    counters.elapsed_ms = x->clock_ms;
    counters.budget = x->budget;
    if (head->kind == RUMOR_ROUND_ENDED && rumor_counters_is_spent(&x->plan.counters))
        counters.closed_budget = x->plan.counters.budget;
    return rumor_memory_write((rumor_memory){head->lineage, head->round}, &counters, x->group,
                              size);
}

rumor_roll *rumor_exchange_roll(const rumor_exchange *x) {
    const rumor_counters *counters = &x->plan.counters;
    rumor_span sites = rumor_counters_sites(counters);
    rumor_roll *roll = malloc(sizeof *roll + sites.size);
    if (!roll)
        return NULL;
    bool has_ended = x->plan.head.kind == RUMOR_ROUND_ENDED;
    *roll = (rumor_roll){.has_ended = has_ended,
                         .is_cut_short = has_ended && !rumor_counters_is_spent(counters),
                         .has_overfitted = has_ended && rumor_counters_has_overfitted(counters),
                         .prefers_best = counters->best.is_result,
                         .progress = rumor_counters_fraction(counters),
                         .best_progress = rumor_counters_best_fraction(counters),
                         .count = counters->sites.count};
    if (sites.size)
        memcpy(roll->sites, sites.data, sites.size);
    return roll;
}

rumor_exchange_facts rumor_exchange_measure(const rumor_exchange *x) {
    const rumor_table *tables[] = {&x->plan.seats, &x->plan.counters.sites, &x->server.requests};
    rumor_exchange_facts facts = {.branch = rumor_own_branch(x),
                                  .seats = x->plan.seats.count,
                                  .tasks = x->tasks,
                                  .kind = (rumor_round_kind)x->plan.head.kind,
                                  .is_unlike = x->turn.roster.any & RUMOR_SEAT_UNLIKE};
    for (size_t i = 0; i < RUMOR_COUNT(tables); i++)
        facts.table_bytes += tables[i]->capacity * tables[i]->item_size;
    return facts;
}
