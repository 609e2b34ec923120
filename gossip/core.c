/* The core's life cycle, and the dispatch of events to its mechanisms. */
#include <math.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "gossip/core/state.h"

enum {
    LATE_MS = 100, /* A step this late means that the node itself was held up. */
    WARN_EVERY_MS = 30000,
};

rumor_core *rumor_core_new(const rumor_core_config *config, uint64_t random_seed) {
    rumor_core *core = calloc(1, sizeof *core);
    if (!core)
        return NULL;
    core->outputs = config->outputs;
    core->random = (rumor_random){random_seed};
    core->wake_at_ms = RUMOR_NEVER;
    core->members.table = (rumor_table){.item_size = sizeof(rumor_member), //
                                        .limit = RUMOR_MAX_MEMBERS};
    core->suspicions = (rumor_table){.item_size = sizeof(rumor_suspicion), //
                                     .limit = RUMOR_MAX_MEMBERS};
    snprintf(core->name, sizeof core->name, "%s", config->name);
    snprintf(core->reach.addresses, sizeof core->reach.addresses, "%s", config->addresses);
    core->reach.wildcard_port = config->wildcard_port;
    core->self = (rumor_record){
        .id = rumor_max(1, rumor_random_next(&core->random)),
        .name = rumor_span_of(core->name),
        .addresses = rumor_span_of(core->reach.addresses),
        .dial_out = config->addresses[0] == '\0',
        .bandwidth = config->bandwidth,
    };
    core->probe.cursor = core->self.id;
    for (size_t i = 0; i < config->seed_count; i++)
        rumor_join_add_seed(core, config->seeds[i], true);
    return core;
}

void rumor_core_free(rumor_core *core) {
    if (!core)
        return;
    rumor_members_free(core);
    rumor_table_clear(&core->suspicions);
    rumor_table_clear(&core->ledger.counters);
    rumor_table_clear(&core->ledger.sites);
    rumor_throttle_free(core);
    free(core->stride.before);
    free(core->exchange.fragments);
    for (size_t i = 0; i < RUMOR_ROUNDS; i++)
        free(core->rounds.items[i].transfer.fragments);
    free(core->copy.transfer.fragments);
    free((char *)core->job.description.data);
    free(core);
}

static bool allocate_fragments(rumor_core *core) {
    core->exchange.fragments = calloc(core->fragments, sizeof(rumor_fragment));
    core->copy.transfer.fragments = calloc(core->fragments, 1);
    core->stride.before =
        calloc(rumor_min(core->job.fragment, core->job.parameters), sizeof(float));
    bool has_all = core->stride.before && core->exchange.fragments && core->copy.transfer.fragments;
    for (size_t i = 0; i < RUMOR_ROUNDS; i++) {
        core->rounds.items[i].transfer.fragments = calloc(core->fragments, 1);
        has_all &= core->rounds.items[i].transfer.fragments != NULL;
    }
    return has_all;
}

rumor_status rumor_core_start(rumor_core *core, const rumor_job *job, rumor_error *err) {
    if (job->description.size > RUMOR_MAX_PAYLOAD)
        return rumor_fail(err, RUMOR_BAD_INPUT,
                          "the job takes %zu bytes to describe; the limit is %d",
                          job->description.size, RUMOR_MAX_PAYLOAD);
    core->job = *job;
    core->job.memory = (rumor_span){0};
    core->job.fragment = job->fragment ? job->fragment : RUMOR_FRAGMENT;
    core->fragments = rumor_divide_up(job->parameters, core->job.fragment);
    core->averaged_fragments = rumor_divide_up(job->parameters - job->fixed, core->job.fragment);
    char *description = malloc(job->description.size);
    core->job.description.data = description;
    if (!description || !allocate_fragments(core))
        return rumor_out_of_memory(err);
    memcpy(description, job->description.data, job->description.size);

    core->self.site = job->site;
    core->self.rows = job->rows;
    core->self.waiting = job->wait_for > 1;
    core->ledger.budget = job->budget;
    rumor_ledger_reset(core);
    if (job->start == RUMOR_START_RESUME)
        RUMOR_TRY(rumor_memory_restore(core, job->memory, err));
    else if (job->start == RUMOR_START_FOUND)
        core->lineage.id = rumor_max(1, rumor_random_next(&core->random));
    else
        rumor_copy_begin(core, 0);
    core->self.lineage = core->lineage.id;
    /* Nodes that start together must not offer the same fragments at the same time. */
    core->rounds.turn = rumor_random_below(&core->random, core->averaged_fragments);
    core->tempo.earned = rumor_random_uniform(&core->random) * (double)core->averaged_fragments / 2;
    core->job_digest = rumor_digest(description, job->description.size);
    if (job->start == RUMOR_START_FOUND && core->self.waiting)
        rumor_origin_hash(core);
    rumor_join_restart(core);
    return RUMOR_OK;
}

bool rumor_due(rumor_core *core, uint64_t at_ms) {
    if (at_ms > core->now_ms)
        core->wake_at_ms = rumor_min(core->wake_at_ms, at_ms);
    return at_ms <= core->now_ms;
}

uint64_t rumor_after(rumor_core *core, uint64_t delay_ms) {
    uint64_t at_ms = core->now_ms + rumor_max(1, delay_ms);
    rumor_due(core, at_ms);
    return at_ms;
}

uint64_t rumor_jitter(rumor_core *core, uint64_t ms) {
    return ms - ms / 2 + rumor_random_below(&core->random, ms);
}

uint64_t rumor_gossip_rounds(const rumor_core *core) {
    uint64_t rounds = 0;
    for (uint64_t others = core->members.live; others; others /= 2)
        rounds++;
    return rounds;
}

void rumor_notify(rumor_core *core, rumor_notice notice) {
    core->outputs.notify(core->outputs.context, &notice);
}

void rumor_say(rumor_core *core, rumor_notice_kind kind, const char *format, ...) {
    char text[768];
    va_list args;
    va_start(args, format);
    vsnprintf(text, sizeof text, format, args);
    va_end(args);
    rumor_notify(core, (rumor_notice){.kind = kind, .text = text});
}

bool rumor_may_warn(rumor_core *core) {
    if (core->now_ms < core->warn_at_ms)
        return false;
    core->warn_at_ms = core->now_ms + WARN_EVERY_MS;
    return true;
}

void rumor_warn_malformed(rumor_core *core, const rumor_route *origin) {
    if (rumor_may_warn(core))
        rumor_say(core, RUMOR_NOTICE_WARNING, "ignored a malformed message from %s",
                  origin->address);
}

static void on_other_version(rumor_core *core, const rumor_inbound *in) {
    if (in->message.type != RUMOR_MSG_VERSION)
        rumor_reply(core, in, (rumor_message){.type = RUMOR_MSG_VERSION});
    char text[128];
    snprintf(text, sizeof text, "it speaks protocol version %u and this node speaks version %d",
             (unsigned)in->message.version, RUMOR_PROTOCOL_VERSION);
    if (!in->origin->caller)
        rumor_notify(core, (rumor_notice){.kind = RUMOR_NOTICE_REFUSED,
                                          .address = in->origin->address,
                                          .text = text});
    else if (rumor_may_warn(core))
        rumor_say(core, RUMOR_NOTICE_WARNING, "refused %s: %s", in->origin->address, text);
}

static void on_busy(rumor_core *core, const rumor_inbound *in) {
    rumor_rounds_take_answer(core, in); /* Serials are unique, so at most one of them takes it. */
    rumor_copy_on_busy(core, in);
}

static void (*const handlers[RUMOR_MSG_TYPES])(rumor_core *, const rumor_inbound *) = {
    [RUMOR_MSG_SYNC] = rumor_join_on_sync,
    [RUMOR_MSG_SYNCED] = rumor_join_on_synced,
    [RUMOR_MSG_PING] = rumor_probe_on_ping,
    [RUMOR_MSG_ACK] = rumor_probe_on_ack,
    [RUMOR_MSG_PROBE] = rumor_probe_on_probe,
    [RUMOR_MSG_PROBED] = rumor_probe_on_probed,
    [RUMOR_MSG_TALLY] = rumor_pace_on_tally,
    [RUMOR_MSG_TALLIED] = rumor_pace_on_tally,
    [RUMOR_MSG_OFFER] = rumor_exchange_on_offer,
    [RUMOR_MSG_DELTA] = rumor_exchange_on_delta,
    [RUMOR_MSG_FETCH] = rumor_copy_on_fetch,
    [RUMOR_MSG_PIECE] = rumor_copy_on_piece,
    [RUMOR_MSG_BUSY] = on_busy,
    [RUMOR_MSG_SWAP] = rumor_summaries_on_swap,
    [RUMOR_MSG_SWAPPED] = rumor_summaries_on_swap,
};

static void on_frame(rumor_core *core, rumor_span frame, const rumor_route *origin) {
    rumor_record records[RUMOR_MAX_RECORDS];
    rumor_inbound in = {.origin = origin};
    const rumor_message *message = &in.message;
    rumor_throttle_received(core, frame.size);
    rumor_wire_verdict verdict = rumor_wire_decode(frame, &in.message, records);
    if (verdict == RUMOR_WIRE_MALFORMED) {
        rumor_warn_malformed(core, origin);
    } else if (verdict == RUMOR_WIRE_OTHER_VERSION) {
        on_other_version(core, &in);
    } else if (message->to && message->to != core->self.id) {
        /* For an earlier process at this address, or for another host with the same one. */
    } else if (message->type == RUMOR_MSG_ASK_PICTURE) {
        rumor_summaries_on_ask_picture(core, &in);
    } else if (!core->job_digest || message->job != core->job_digest ||
               message->from == core->self.id) {
        rumor_join_on_stranger(core, &in);
    } else {
        for (size_t i = 0; i < message->record_count; i++)
            rumor_members_merge(core, &message->records[i]);
        rumor_members_heard(core, &in);
        rumor_lineage_heard(core, &in);
        rumor_origin_heard(core, message);
        rumor_ledger_heard(core, message);
        if (handlers[message->type])
            handlers[message->type](core, &in);
    }
}

static void on_task_done(rumor_core *core, const rumor_task *task) {
    if (task->diverged)
        rumor_lineage_diverged(core);
    if (rumor_task_is_trade(task->kind))
        rumor_exchange_task_done(core, task);
    else if (task->kind == RUMOR_TASK_DIGEST && task->serial == core->origin.serial)
        rumor_origin_task_done(core, task);
    else if (task->kind == RUMOR_TASK_READ && !task->peer)
        rumor_stride_task_done(core, task);
    else if (task->diverged || task->kind == RUMOR_TASK_RETIRE)
        return;
    else if (task->kind == RUMOR_TASK_DIGEST)
        rumor_settle_task_done(core, task);
    else
        rumor_copy_task_done(core, task);
}

void rumor_core_count_work(rumor_core *core, const rumor_work *work) {
    rumor_ledger_add_work(core, work);
    core->lineage.depth += work->steps - core->work.steps;
    core->work.steps = work->steps;
    core->work.samples = work->samples;
    core->work.trained_ms = work->trained_ms;
    core->work.lr = work->lr;
}

static void on_work(rumor_core *core, const rumor_work *work) {
    rumor_core_count_work(core, work);
    if (work->divergences != core->work.divergences)
        rumor_lineage_diverged(core);
    core->work.divergences = work->divergences;
    if (work->done && !core->work.done) {
        core->self.done = core->work.done = true;
        rumor_members_announce(core);
    }
}

/* Once enough members have been known, a node waits only for those still there to get weights.
 * While the weights are untrained it also waits as long as any other member does, or it could spend
 * the whole budget without them. */
static void end_wait(rumor_core *core) {
    const rumor_members *members = &core->members;
    uint64_t others = rumor_excess(core->job.wait_for, 1);
    if (core->self.waiting && members->live >= others) {
        core->self.waiting = false;
        rumor_members_announce(core);
    }
    if (core->released_ms || !rumor_join_has_looked(core) || core->self.waiting ||
        !rumor_has_weights(core) || members->ready < rumor_min(others, members->live))
        return;
    if (core->lineage.depth || !members->waiting)
        core->released_ms = core->now_ms;
    else if (!others && rumor_may_warn(core))
        rumor_say(core, RUMOR_NOTICE_INFO, "the cluster is waiting for more members");
}

/* Every mechanism looks at its own deadlines after every event, which is cheap and means that no
 * event has to know what it might set off. Later ones see what earlier ones decided. */
static void tick(rumor_core *core) {
    rumor_join_tick(core);
    if (!core->job_digest)
        return;
    end_wait(core);
    static void (*const ticks[])(rumor_core *) = {
        rumor_probe_tick,     rumor_suspicion_tick, rumor_members_tick, rumor_reach_tick,
        rumor_ledger_tick,    rumor_pace_tick,      rumor_settle_tick,  rumor_copy_tick,
        rumor_tempo_tick,     rumor_rounds_tick,    rumor_leash_tick,   rumor_news_tick,
        rumor_summaries_tick,
    };
    for (size_t i = 0; i < RUMOR_COUNT(ticks) && !rumor_phase_is_over(core->outcome); i++)
        ticks[i](core);
}

uint64_t rumor_core_step(rumor_core *core, const rumor_event *event) {
    uint64_t late_ms = rumor_excess(event->now_ms, core->wake_at_ms);
    core->late_ms = late_ms >= LATE_MS ? late_ms : 0;
    core->now_ms = event->now_ms;
    core->wake_at_ms = RUMOR_NEVER;
    if (!rumor_phase_is_over(core->outcome)) {
        on_work(core, &event->work);
        if (event->kind == RUMOR_EVENT_MESSAGE)
            on_frame(core, event->frame, event->origin);
        else if (event->kind == RUMOR_EVENT_TASK_DONE)
            on_task_done(core, event->task);
        else if (event->kind == RUMOR_EVENT_SEND)
            rumor_throttle_send(core, event->origin, event->frame, true);
        if (event->kind == RUMOR_EVENT_LEAVE)
            rumor_core_leave(core, RUMOR_PHASE_STOPPED);
        else
            tick(core);
        rumor_throttle_tick(core);
    }
    if (event->kind == RUMOR_EVENT_TASK_DONE) {
        core->tasks--;
        free(event->task);
    }
    return rumor_phase_is_over(core->outcome) ? RUMOR_NEVER : core->wake_at_ms;
}

void rumor_core_leave(rumor_core *core, rumor_phase outcome) {
    core->outcome = outcome;
    core->self.state = RUMOR_LEFT;
    core->self.incarnation++;
    if (outcome != RUMOR_PHASE_FINISHED) /* Or others would take it for the cluster's. */
        core->self.result = (rumor_result){0};
    if (core->job_digest)
        rumor_join_say_goodbye(core);
}

rumor_phase rumor_core_phase(const rumor_core *core) {
    if (rumor_phase_is_over(core->outcome) || !core->job_digest)
        return core->outcome;
    if (core->settle.stage != RUMOR_SETTLE_OFF)
        return RUMOR_PHASE_SETTLING;
    if (core->copy.active)
        return RUMOR_PHASE_COPYING;
    return core->released_ms ? RUMOR_PHASE_TRAINING : RUMOR_PHASE_WAITING;
}

rumor_view rumor_core_view(const rumor_core *core) {
    rumor_view view = {.phase = rumor_core_phase(core),
                       .members = core->members.live + 1,
                       .disagreement = NAN,
                       .pause_at_steps = RUMOR_NEVER,
                       .zeal = core->drift.zeal,
                       .slowness = rumor_tempo_slowness(core),
                       .seen = core->work};
    if (!core->job_digest)
        return view;
    view.has_weights = rumor_has_weights(core);
    view.copies = core->copy.completed;
    view.exchanges = rumor_exchange_count(core);
    view.disagreement = rumor_exchange_disagreement(core);
    view.unit = core->job.unit;
    view.budget = core->ledger.budget;
    view.goal = rumor_ledger_goal(core);
    view.cluster_samples = core->ledger.samples;
    view.elapsed_ms = core->ledger.elapsed_ms;
    view.report_at_steps = rumor_tempo_report_at(core);
    view.pause_at_steps = rumor_leash_pause_at(core);
    rumor_pace_fill_view(core, &view);
    return view;
}

rumor_core_sizes rumor_core_measure(const rumor_core *core) {
    const rumor_table *tables[] = {&core->members.table, &core->suspicions, &core->ledger.counters,
                                   &core->ledger.sites};
    rumor_core_sizes sizes = {.id = core->self.id,
                              .lineage = core->lineage.id,
                              .members = core->members.table.count,
                              .counters = core->ledger.counters.count,
                              .tasks = core->tasks};
    for (size_t i = 0; i < RUMOR_COUNT(tables); i++)
        sizes.table_bytes += tables[i]->capacity * tables[i]->item_size;
    return sizes;
}
