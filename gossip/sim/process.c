#include "gossip/sim/process.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "gossip/sim/links.h"
#include "gossip/sim/trainer.h"

enum { CHECKPOINT_MS = 5000, MOST_TASKS = 400 };

void rumor_sim_say(const rumor_sim_node *node, const char *subject, const char *text) {
    if (node->world->config.log)
        fprintf(node->world->config.log, "%9.3f n%-3u %s%s\n",
                (double)node->world->state.now_ms / 1000, node->index, subject, text);
}

static void queue_task(void *context, rumor_task *task) {
    rumor_task_push(&((rumor_sim_node *)context)->tasks, task);
}

static void on_notice(void *context, const rumor_notice *notice) {
    static const char *const states[] = {" is alive", " is suspect", " is dead", " has left"};
    rumor_sim_node *node = context;
    rumor_world *world = node->world;
    node->has_offer |= notice->kind == RUMOR_NOTICE_JOB;
    node->state.is_put_out |= notice->kind == RUMOR_NOTICE_PUT_OUT;
    bool is_warning = notice->kind == RUMOR_NOTICE_WARNING || notice->kind == RUMOR_NOTICE_DOUBT;
    node->state.warnings += is_warning || notice->kind == RUMOR_NOTICE_OTHER_JOB;
    if (is_warning)
        snprintf(node->state.last_warning, sizeof node->state.last_warning, "%s", notice->text);
    node->state.has_doubts |= notice->kind == RUMOR_NOTICE_DOUBT ||
                              (is_warning && node->state.view.phase == RUMOR_PHASE_SETTLING);
    if (notice->text)
        rumor_sim_say(node, "", notice->text);
    if (notice->kind != RUMOR_NOTICE_MEMBER)
        return;
    rumor_sim_say(node, notice->name, states[notice->state]);
    for (size_t i = 0; notice->state == RUMOR_DEAD && i < world->config.nodes; i++)
        world->state.false_deaths +=
            world->nodes[i].core && world->nodes[i].state.facts.id == notice->id;
}

static size_t state_size(const rumor_sim_node *node) {
    return 2 * node->model.count + rumor_sim_optimizer_size(node->model.count);
}

static void save_checkpoint(rumor_sim_node *node) {
    size_t size;
    for (size_t i = 0; i < state_size(node); i++)
        if (!isfinite(node->state.weights[i]))
            return;
    char *memory = rumor_core_memory(node->core, &node->state.work, &size);
    if (!memory)
        return;
    free((char *)node->saved_memory.data);
    node->saved_memory = (rumor_span){memory, size};
    memcpy(node->saved, node->state.weights, state_size(node) * sizeof(float));
    node->saved_sites = node->state.view.sites;
    node->save_at_ms = node->world->state.now_ms + CHECKPOINT_MS;
}

void rumor_sim_end(rumor_sim_node *node) {
    if (node->core) {
        free((char *)node->saved_revocations.data);
        node->saved_revocations = rumor_core_revocations(node->core);
    }
    rumor_core_free(node->core);
    rumor_task_free_all(&node->tasks);
    if (node->running)
        rumor_task_free(node->running);
    rumor_replica_free(node->replica);
    node->core = NULL;
    node->running = NULL;
    node->replica = NULL;
    node->state.running = false;
}

static void publish(rumor_sim_node *node) {
    rumor_summary summary = rumor_summary_blank();
    summary.step = node->state.work.steps;
    summary.samples = node->state.work.samples;
    summary.loss = node->index;
    rumor_core_publish(node->core, &summary);
    if (node->world->config.is_watched && !node->index)
        rumor_core_watch(node->core);
}

static void start_job(rumor_sim_node *node, rumor_start start) {
    const rumor_world_config *config = &node->world->config;
    rumor_error err;
    rumor_job job = {
        .description = rumor_span_of(node->setup.other_job ? "another job" : "the job"),
        .traits = {.regime = config->unit == RUMOR_BUDGET_NONE ? RUMOR_REGIME_LOOP : config->regime,
                   .parameters = config->parameters,
                   .trainable = config->parameters,
                   .optimizer = rumor_sim_optimizer_size(config->parameters),
                   .batch = RUMOR_SIM_BATCH,
                   .exchange_every = config->exchange_every},
        .unit = config->unit,
        .budget = node->setup.budget ? node->setup.budget : config->budget,
        .start = start,
        .memory = node->saved_memory,
        .site = node->index + 1,
        .rows = node->setup.rows,
        .wait_for = node->setup.wait_for,
        .batch = RUMOR_SIM_BATCH,
        .held_out = config->unit == RUMOR_BUDGET_NONE ? 0 : RUMOR_SIM_HELD_OUT,
        .has_gradients = true,
        .insists = node->setup.insists,
        .spends_all = !config->may_end_early,
        .serves_result = true};
    rumor_store store = rumor_sim_store(node);
    node->replica = rumor_replica_new(&job.traits, &store);
    node->started = rumor_sim_check(
        node->world, node->replica && rumor_core_start(node->core, &job, &err) == RUMOR_OK,
        "a node could not start");
}

void rumor_sim_step(rumor_sim_node *node, rumor_event event) {
    rumor_world *world = node->world;
    rumor_node_state *state = &node->state;
    event.now_ms = world->state.now_ms;
    event.work = state->work;
    uint64_t wake_at_ms = rumor_core_step(node->core, &event);
    if (node->has_offer && !node->started) {
        start_job(node, RUMOR_START_JOIN);
        wake_at_ms = event.now_ms + 1;
    }
    state->view = rumor_core_view(node->core);
    state->facts = rumor_core_measure(node->core);
    rumor_sim_check(world, wake_at_ms > event.now_ms, "a core asked to be woken in the past");
    bool lies = world->config.has_liars;
    rumor_sim_check(world, lies || state->view.cluster_samples <= world->state.samples,
                    "samples were counted twice");
    rumor_sim_check(world, state->facts.rounds.tasks <= MOST_TASKS,
                    "the task queue outgrew its bound");
    rumor_sim_check(world,
                    lies || (state->facts.members.known < world->processes &&
                             state->facts.rounds.seats <= world->processes),
                    "a table outgrew its bound");

    if (wake_at_ms < node->tick_at_ms) {
        node->tick_at_ms = wake_at_ms;
        rumor_sim_schedule(node, RUMOR_SIM_TICK, wake_at_ms, node->process, NULL);
    }
    if (!node->poll_planned) {
        node->poll_planned = true;
        rumor_sim_schedule(node, RUMOR_SIM_POLL, event.now_ms, node->process, NULL);
    }
}

static void save_model(rumor_sim_node *node) {
    rumor_roll *roll = rumor_core_roll(node->core);
    if (!rumor_sim_check(node->world, roll, "out of memory"))
        return;
    if (roll->prefers_best)
        memcpy(node->model.weights, node->model.best, node->model.count * sizeof(float));
    node->state.is_cut_short = roll->is_cut_short;
    node->state.kept_progress = roll->prefers_best ? roll->best_progress : roll->progress;
    free(roll);
}

static void end_process(rumor_sim_node *node) {
    static const char *const ends[] = {"finished", "unsettled", "stopped", "diverged", "stranded"};
    save_checkpoint(node);
    if (node->state.view.has_weights)
        save_model(node);
    rumor_sim_say(node, "ends: ", ends[node->state.view.phase - RUMOR_PHASE_FINISHED]);
    rumor_sim_end(node);
    node->setup.insists = false;
    if (node->state.view.phase == RUMOR_PHASE_STRANDED)
        rumor_sim_start(node->world, node->index, node->setup);
}

/* What a real trainer does next: a task, or else a step. */
void rumor_sim_poll(rumor_sim_node *node) {
    rumor_node_state *state = &node->state;
    uint64_t now_ms = node->world->state.now_ms;
    rumor_task *done = node->running;
    state->work = node->work;
    node->running = NULL;
    publish(node);
    if (done)
        rumor_sim_step(node, (rumor_event){.kind = RUMOR_EVENT_TASK_DONE, .task = done});
    else if (rumor_view_wants_report(&state->view, &state->work))
        rumor_sim_step(node, (rumor_event){.kind = RUMOR_EVENT_TICK});
    if ((node->running = rumor_task_pop(&node->tasks))) {
        rumor_replica_run(node->replica, node->running);
        node->running->work = node->work;
    } else if (rumor_phase_is_over(state->view.phase)) {
        end_process(node);
        return;
    } else if ((now_ms >= node->save_at_ms || state->view.sites > node->saved_sites) &&
               state->view.phase != RUMOR_PHASE_COPYING) {
        save_checkpoint(node);
    }
    node->poll_planned = node->running || rumor_sim_train(node);
    if (node->poll_planned)
        rumor_sim_schedule(node, RUMOR_SIM_POLL,
                           now_ms + (node->work.busy_us - state->work.busy_us) / 1000,
                           node->process, NULL);
}

rumor_identity rumor_sim_identity(size_t index) {
    unsigned char seed[RUMOR_SEED_BYTES] = {0};
    rumor_identity owner = rumor_identity_of_owner(seed);
    char name[32];
    snprintf(name, sizeof name, "n%zu", index);
    memcpy(seed, &index, sizeof index);
    return index ? rumor_identity_issue(&owner, name, seed) : owner;
}

void rumor_sim_start(rumor_world *world, size_t index, rumor_sim_node_config how) {
    rumor_sim_node *node = &world->nodes[index];
    rumor_sim_end(node);
    how.step_ms = how.step_ms ? how.step_ms : 100;
    how.rows = how.rows ? how.rows : 1000;
    *node = (rumor_sim_node){.world = world,
                             .index = (uint32_t)index,
                             .setup = how,
                             .process = ++world->processes,
                             .state = {.running = true, .weights = node->state.weights},
                             .tick_at_ms = UINT64_MAX,
                             .model = node->model,
                             .saved = node->saved,
                             .saved_memory = node->saved_memory,
                             .saved_revocations = node->saved_revocations};
    char name[32], address[RUMOR_MAX_ADDRESS + 1], seed[RUMOR_MAX_ADDRESS + 1],
        second_seed[RUMOR_MAX_ADDRESS + 1];
    snprintf(name, sizeof name, "n%zu", index);
    rumor_sim_address(index, address);
    rumor_sim_address(how.seed, seed);
    rumor_sim_address(how.second_seed, second_seed);
    rumor_identity identity =
        world->config.has_keys ? rumor_sim_identity(index) : (rumor_identity){0};
    node->core =
        rumor_core_new(&(rumor_group_config){.name = name,
                                             .addresses = how.no_listen ? "" : address,
                                             .seeds = (const char *[]){seed, second_seed},
                                             .seed_count = how.second_seed ? 2 : how.seed != index,
                                             .identity = world->config.has_keys ? &identity : NULL,
                                             .is_relay = how.is_relay,
                                             .only_joins = true,
                                             .bandwidth = how.bandwidth,
                                             .context = node,
                                             .send = rumor_sim_send,
                                             .notify = on_notice},
                       queue_task, rumor_random_next(&world->random));
    if (!rumor_sim_check(world, node->core, "out of memory"))
        return;
    rumor_sim_say(node, "", node->saved_memory.data ? "resumes" : how.founds ? "founds" : "joins");
    for (size_t i = 0; i < state_size(node); i++) /* A joiner's are junk until it copies. */
        node->state.weights[i] = node->saved_memory.data                ? node->saved[i]
                                 : how.founds || i >= node->model.count ? 0
                                                                        : NAN;
    if (how.founds && !node->saved_memory.data)
        rumor_sim_model_initialize(&node->model, rumor_random_next(&world->random));
    if (node->saved_memory.data || how.founds)
        start_job(node, node->saved_memory.data ? RUMOR_START_RESUME : RUMOR_START_FOUND);
    rumor_sim_step(
        node, (rumor_event){.kind = RUMOR_EVENT_RECALL_REVOKED, .frame = node->saved_revocations});
    save_checkpoint(node);
}
