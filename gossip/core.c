/* Composes membership and the exchange, and gives each its events. */
#include "gossip/core.h"

#include <math.h>
#include <stdlib.h>

struct rumor_core {
    rumor_group *group;
    rumor_exchange *exchange; /* NULL until the start. */
    rumor_task_runner *run;
    void *context;
    rumor_phase outcome; /* JOINING until the node has left. */
};

rumor_core *rumor_core_new(const rumor_group_config *config, rumor_task_runner *run,
                           uint64_t random_seed) {
    rumor_core *core = malloc(sizeof *core);
    if (!core)
        return NULL;
    *core =
        (rumor_core){rumor_group_new(config, random_seed), .run = run, .context = config->context};
    if (core->group)
        return core;
    free(core);
    return NULL;
}

void rumor_core_free(rumor_core *core) {
    if (!core)
        return;
    rumor_exchange_free(core->exchange);
    rumor_group_free(core->group);
    free(core);
}

rumor_status rumor_core_start(rumor_core *core, const rumor_job *job, rumor_error *err) {
    RUMOR_TRY(rumor_exchange_new(core->group, job, core->run, core->context, &core->exchange, err));
    return rumor_group_start(core->group, job->description, err);
}

rumor_view rumor_core_view(const rumor_core *core) {
    rumor_view view =
        core->exchange ? rumor_exchange_view(core->exchange) : (rumor_view){.disagreement = NAN};
    view.members = rumor_group_census(core->group).live + 1;
    if (rumor_phase_is_over(core->outcome))
        view.phase = core->outcome;
    return view;
}

static void deliver(rumor_core *core, const rumor_event *event) {
    rumor_group *group = core->group;
    rumor_record records[RUMOR_MAX_RECORDS];
    rumor_inbound in;
    switch (event->kind) {
    case RUMOR_EVENT_MESSAGE:
        if (rumor_group_receive(group, event->frame, event->origin, &in, records) && core->exchange)
            rumor_exchange_on_message(core->exchange, &in);
        break;
    case RUMOR_EVENT_TASK_DONE:
        rumor_exchange_on_task(core->exchange, event->task);
        break;
    case RUMOR_EVENT_SEND:
        rumor_send_via(group, event->origin, event->reply->to, *event->reply);
        break;
    case RUMOR_EVENT_LINK_LOST:
        rumor_reach_link_lost(group);
        break;
    case RUMOR_EVENT_MAPPED:
        rumor_reach_set_mapped(group, event->address);
        break;
    case RUMOR_EVENT_INVITEES_SEED:
        rumor_join_add_seed(group, event->address, RUMOR_SEED_OF_INVITEES);
        break;
    case RUMOR_EVENT_REVOKE:
    case RUMOR_EVENT_RECALL_REVOKED:
        rumor_group_revoke(group, event->frame, event->kind == RUMOR_EVENT_REVOKE);
        break;
    case RUMOR_EVENT_GATHER:
        rumor_group_gather(group, event->frame);
        break;
    case RUMOR_EVENT_ANSWER:
        rumor_group_answer(group, event->frame);
        break;
    case RUMOR_EVENT_TICK:
    case RUMOR_EVENT_LEAVE:
        break;
    }
}

static void handle(rumor_core *core, const rumor_event *event) {
    if (core->exchange)
        rumor_exchange_on_work(core->exchange, &event->work);
    deliver(core, event);
    if (event->kind == RUMOR_EVENT_LEAVE || rumor_group_is_revoked(core->group)) {
        core->outcome = RUMOR_PHASE_STOPPED;
        return;
    }
    rumor_group_tick(core->group);
    if (core->exchange)
        rumor_exchange_tick(core->exchange);
}

static void conclude(rumor_core *core) {
    rumor_view view = rumor_core_view(core);
    rumor_group_set_figures(
        core->group,
        (rumor_live_figures){view.phase, view.exchanges, view.cluster_samples, view.disagreement});
    if (!rumor_phase_is_over(view.phase))
        return;
    core->outcome = view.phase;
    if (view.phase != RUMOR_PHASE_FINISHED) /* Or others would take it for the cluster's. */
        rumor_group_self(core->group)->result = (rumor_result){0};
    rumor_group_leave(core->group);
}

uint64_t rumor_core_step(rumor_core *core, const rumor_event *event) {
    rumor_group_begin_step(core->group, event->now_ms);
    if (!rumor_phase_is_over(core->outcome)) {
        handle(core, event);
        conclude(core);
    }
    if (event->kind == RUMOR_EVENT_TASK_DONE)
        rumor_task_free(event->task);
    return rumor_group_end_step(core->group);
}

void rumor_core_publish(rumor_core *core, const rumor_summary *summary) {
    rumor_group_publish(core->group, summary);
}

void rumor_core_watch(rumor_core *core) {
    rumor_group_watch(core->group);
}

rumor_span rumor_core_revocations(const rumor_core *core) {
    return rumor_group_revocations(core->group);
}

rumor_cluster_snapshot *rumor_core_snapshot(rumor_core *core) {
    return rumor_group_snapshot(core->group);
}

char *rumor_core_memory(const rumor_core *core, const rumor_work *work, size_t *size) {
    return core->exchange ? rumor_exchange_memory(core->exchange, work, size) : NULL;
}

rumor_roll *rumor_core_roll(const rumor_core *core) {
    return rumor_exchange_roll(core->exchange);
}

rumor_core_facts rumor_core_measure(const rumor_core *core) {
    rumor_core_facts facts = {.id = rumor_group_self(core->group)->id,
                              .members = rumor_group_census(core->group)};
    if (core->exchange)
        facts.rounds = rumor_exchange_measure(core->exchange);
    return facts;
}
