#include "gossip/sim/world.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/random.h"
#include "base/util.h"
#include "gossip/sim/agenda.h"
#include "gossip/sim/audit.h"

enum {
    CHECKPOINT_MS = 5000,
    LONGEST_QUEUE_MS = 20000, /* A link drops what would wait longer. */
    LOOK_EVERY_MS = 50,
    MOST_TASKS = 400,
};

enum { DELIVER, TICK, POLL };

typedef struct {
    rumor_route origin;
    size_t size;
    char frame[];
} packet;

typedef struct {
    rumor_world *world;
    uint32_t index;
    rumor_node_plan plan;
    rumor_node_state state;
    rumor_core *core; /* NULL unless it is running. */
    uint64_t process; /* Counts starts across the world, so it names one process. */
    bool has_offer, started;
    uint64_t tick_at_ms, paused_until_ms, link_free_ms[2];

    rumor_task_queue tasks;
    bool poll_planned;
    uint64_t stepping; /* Samples in the step under way. */

    float *saved_weights;
    rumor_span saved_memory;
    uint64_t save_at_ms;
} sim_node;

struct rumor_world {
    rumor_world_config config;
    rumor_world_state state;
    rumor_random random;
    rumor_agenda agenda;
    rumor_audit audit;
    uint64_t processes;
    size_t boundary;
    bool one_way;
    float *all_weights;
    sim_node nodes[];
};

static bool check(rumor_world *world, bool holds, const char *otherwise) {
    if (!holds && !world->state.broken)
        world->state.broken = otherwise;
    return holds;
}

static void plan(sim_node *node, uint32_t kind, uint64_t at_ms, uint64_t process, packet *load) {
    rumor_appointment entry = {
        .at_ms = at_ms, .node = node->index, .kind = kind, .process = process, .packet = load};
    if (!check(node->world, rumor_agenda_add(&node->world->agenda, entry), "out of memory"))
        free(load);
}

/* ---- The network ---- */

static void address_of(size_t index, char out[RUMOR_MAX_ADDRESS + 1]) {
    snprintf(out, RUMOR_MAX_ADDRESS + 1, "n%zu:1", index);
}

/* A caller is a process and the lane that it dialled, so replies die with that process. */
static uint64_t caller_of(const sim_node *node, rumor_lane lane) {
    return node->process << 32 | (uint64_t)node->index << 1 | lane;
}

static void deliver_later(sim_node *to, uint64_t process, rumor_route origin, rumor_span frame,
                          uint64_t at_ms) {
    packet *load = malloc(sizeof *load + frame.size);
    if (!check(to->world, load, "out of memory"))
        return;
    *load = (packet){origin, frame.size};
    memcpy(load->frame, frame.data, frame.size);
    plan(to, DELIVER, at_ms, process, load);
}

static void account(sim_node *from, rumor_span frame) {
    rumor_world_state *state = &from->world->state;
    char type = frame.data[2]; /* After the array's header and the version, a byte each. */
    *(type >= RUMOR_MSG_OFFER ? &from->state.weight_bytes : &from->state.control_bytes) +=
        frame.size;
    from->state.pieces_sent += type == RUMOR_MSG_PIECE;
    uint64_t tail = 0;
    memcpy(&tail, frame.data + rumor_excess(frame.size, sizeof tail),
           rumor_min(frame.size, sizeof tail));
    state->trace = rumor_mix(rumor_mix(state->trace + tail) + (state->now_ms << 32) +
                             (frame.size << 13) + from->index);
}

static void send_frame(void *context, const rumor_route *route, rumor_span frame) {
    sim_node *from = context;
    rumor_world *world = from->world;
    const rumor_world_config *config = &world->config;
    account(from, frame);
    rumor_lane lane = route->caller ? (rumor_lane)(route->caller & 1) : route->lane;
    size_t index =
        route->caller ? (uint32_t)route->caller >> 1 : strtoul(route->address + 1, NULL, 10);
    if (index >= config->nodes)
        return;
    sim_node *to = &world->nodes[index];
    bool from_low = from->index < world->boundary, to_low = index < world->boundary;
    uint64_t leaves_ms = rumor_max(from->link_free_ms[lane], world->state.now_ms);
    if ((from_low != to_low && (from_low || !world->one_way)) ||
        (!route->caller && (to->plan.no_listen || to->plan.firewalled)) ||
        rumor_random_uniform(&world->random) < config->loss ||
        leaves_ms > world->state.now_ms + LONGEST_QUEUE_MS)
        return;
    if (config->link_rate > 0)
        leaves_ms += (uint64_t)(1000 * (double)frame.size / config->link_rate);
    from->link_free_ms[lane] = leaves_ms;
    rumor_route origin = {.caller = route->caller ? 0 : caller_of(from, lane), .lane = lane};
    address_of(from->index, origin.address);
    deliver_later(to, route->caller >> 32, origin, frame,
                  leaves_ms + config->latency_ms +
                      rumor_random_below(&world->random, config->jitter_ms + 1));
}

void rumor_world_inject(rumor_world *world, size_t from, size_t to, rumor_span frame) {
    rumor_route origin = {.caller = caller_of(&world->nodes[from], RUMOR_LANE_CONTROL)};
    address_of(from, origin.address);
    deliver_later(&world->nodes[to], 0, origin, frame, world->state.now_ms);
}

void rumor_world_split(rumor_world *world, size_t boundary, bool one_way) {
    world->boundary = boundary;
    world->one_way = one_way;
}

void rumor_world_set_loss(rumor_world *world, double loss) {
    world->config.loss = loss;
}

/* ---- A node's process ---- */

static void say(const sim_node *node, const char *subject, const char *text) {
    if (node->world->config.log)
        fprintf(node->world->config.log, "%9.3f n%-3u %s%s\n",
                (double)node->world->state.now_ms / 1000, node->index, subject, text);
}

static void queue_task(void *context, rumor_task *task) {
    rumor_task_push(&((sim_node *)context)->tasks, task);
}

static void on_notice(void *context, const rumor_notice *notice) {
    static const char *const states[] = {" is alive", " is suspect", " is dead", " has left"};
    sim_node *node = context;
    rumor_world *world = node->world;
    node->has_offer |= notice->kind == RUMOR_NOTICE_JOB;
    node->state.warnings +=
        notice->kind == RUMOR_NOTICE_WARNING || notice->kind == RUMOR_NOTICE_OTHER_JOB;
    if (notice->text)
        say(node, "", notice->text);
    if (notice->kind != RUMOR_NOTICE_MEMBER)
        return;
    say(node, notice->name, states[notice->state]);
    for (size_t i = 0; notice->state == RUMOR_DEAD && i < world->config.nodes; i++)
        world->state.false_deaths +=
            world->nodes[i].core && world->nodes[i].state.sizes.id == notice->id;
}

static void save_checkpoint(sim_node *node) {
    size_t size, parameters = node->world->config.parameters;
    for (size_t i = 0; i < parameters; i++)
        if (!isfinite(node->state.weights[i]))
            return;
    char *memory = rumor_core_memory(node->core, &node->state.work, &size);
    if (!memory)
        return;
    free((char *)node->saved_memory.data);
    node->saved_memory = (rumor_span){memory, size};
    memcpy(node->saved_weights, node->state.weights, parameters * sizeof(float));
    node->save_at_ms = node->world->state.now_ms + CHECKPOINT_MS;
}

static void end_process(sim_node *node) {
    rumor_core_free(node->core);
    rumor_task_free_all(&node->tasks);
    node->core = NULL;
    node->state.running = false;
}

static void start_job(sim_node *node, rumor_start start) {
    const rumor_world_config *config = &node->world->config;
    rumor_error err;
    rumor_job job = {.description = rumor_span_of(node->plan.other_job ? "another job" : "the job"),
                     .parameters = config->parameters,
                     .unit = config->unit,
                     .budget = node->plan.budget ? node->plan.budget : config->budget,
                     .exchange_every = config->exchange_every,
                     .start = start,
                     .memory = node->saved_memory,
                     .site = node->index + 1,
                     .rows = node->plan.rows,
                     .wait_for = node->plan.wait_for,
                     .fragment = config->fragment};
    node->started = check(node->world, rumor_core_start(node->core, &job, &err) == RUMOR_OK,
                          "a node could not start");
}

static void step_core(sim_node *node, rumor_event event) {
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
    state->sizes = rumor_core_measure(node->core);
    check(world, wake_at_ms > event.now_ms, "a core asked to be woken in the past");
    bool lies = world->config.has_liars;
    check(world, lies || state->view.cluster_samples <= world->state.samples,
          "samples were counted twice");
    check(world, state->sizes.tasks <= MOST_TASKS, "the task queue outgrew its bound");
    check(world,
          lies || (state->sizes.members < world->processes &&
                   state->sizes.counters <= world->processes),
          "a table outgrew its bound");

    if (wake_at_ms < node->tick_at_ms) {
        node->tick_at_ms = wake_at_ms;
        plan(node, TICK, wake_at_ms, node->process, NULL);
    }
    bool has_work = node->tasks.first || rumor_phase_is_over(state->view.phase) ||
                    rumor_view_allowance(&state->view, &state->work, RUMOR_SIM_BATCH);
    if (has_work && !node->poll_planned) {
        node->poll_planned = true;
        plan(node, POLL, event.now_ms, node->process, NULL);
    }
}

static void finish_step(sim_node *node) {
    rumor_world *world = node->world;
    rumor_node_state *state = &node->state;
    float *weight = &state->weights[rumor_random_below(&world->random, world->config.parameters)];
    *weight += world->config.step_size * (float)(2 * rumor_random_uniform(&world->random) - 1);
    state->work.divergences += isfinite(*weight) ? 0 : 1;
    state->work.steps++;
    state->work.samples += node->stepping;
    state->work.trained_ms += node->plan.step_ms;
    world->state.samples += node->stepping;
    node->stepping = 0;
}

/* What a real trainer does between two steps. */
static void poll_trainer(sim_node *node) {
    static const char *const ends[] = {"finished", "unsettled", "stopped", "diverged"};
    rumor_world *world = node->world;
    rumor_node_state *state = &node->state;
    if (node->stepping)
        finish_step(node);
    for (rumor_task *task; (task = rumor_task_pop(&node->tasks));) {
        const char *fault = rumor_audit_run(&world->audit, state->sizes.id, task, state->weights);
        check(world, !fault || world->config.has_liars, fault);
        state->retirements += task->kind == RUMOR_TASK_RETIRE;
        step_core(node, (rumor_event){.kind = RUMOR_EVENT_TASK_DONE, .task = task});
    }
    if (rumor_view_wants_report(&state->view, &state->work))
        step_core(node, (rumor_event){.kind = RUMOR_EVENT_TICK});
    bool over = rumor_phase_is_over(state->view.phase);
    if (over ||
        (world->state.now_ms >= node->save_at_ms && state->view.phase != RUMOR_PHASE_COPYING))
        save_checkpoint(node);
    if (over) {
        say(node, "ends: ", ends[state->view.phase - RUMOR_PHASE_FINISHED]);
        end_process(node);
        return;
    }
    node->stepping = rumor_view_allowance(&state->view, &state->work, RUMOR_SIM_BATCH);
    node->poll_planned = node->stepping || node->tasks.first;
    if (node->poll_planned)
        plan(node, POLL, world->state.now_ms + (node->stepping ? node->plan.step_ms : 0),
             node->process, NULL);
}

void rumor_world_start(rumor_world *world, size_t index, rumor_node_plan how) {
    sim_node *node = &world->nodes[index];
    end_process(node);
    how.step_ms = how.step_ms ? how.step_ms : 100;
    how.rows = how.rows ? how.rows : 1000;
    *node = (sim_node){.world = world,
                       .index = (uint32_t)index,
                       .plan = how,
                       .process = ++world->processes,
                       .state = {.running = true, .weights = node->state.weights},
                       .tick_at_ms = UINT64_MAX,
                       .saved_weights = node->saved_weights,
                       .saved_memory = node->saved_memory};
    char name[32], address[RUMOR_MAX_ADDRESS + 1], seed[RUMOR_MAX_ADDRESS + 1];
    snprintf(name, sizeof name, "n%zu", index);
    address_of(index, address);
    address_of(how.seed, seed);
    node->core =
        rumor_core_new(&(rumor_core_config){.name = name,
                                            .addresses = how.no_listen ? "" : address,
                                            .seeds = (const char *[]){seed},
                                            .seed_count = how.seed != index,
                                            .outputs = {node, send_frame, queue_task, on_notice}},
                       rumor_random_next(&world->random));
    if (!check(world, node->core, "out of memory"))
        return;
    say(node, "", node->saved_memory.data ? "resumes" : how.founds ? "founds" : "joins");
    for (size_t i = 0; i < world->config.parameters; i++) /* A joiner's are junk until it copies. */
        node->state.weights[i] = node->saved_memory.data ? node->saved_weights[i]
                                 : how.founds ? (float)rumor_random_normal(&world->random)
                                              : NAN;
    if (node->saved_memory.data || how.founds)
        start_job(node, node->saved_memory.data ? RUMOR_START_RESUME : RUMOR_START_FOUND);
    step_core(node, (rumor_event){.kind = RUMOR_EVENT_TICK});
    save_checkpoint(node);
}

void rumor_world_crash(rumor_world *world, size_t index) {
    say(&world->nodes[index], "", "crashes");
    end_process(&world->nodes[index]);
}

void rumor_world_stop(rumor_world *world, size_t index) {
    if (world->nodes[index].core)
        step_core(&world->nodes[index], (rumor_event){.kind = RUMOR_EVENT_LEAVE});
}

void rumor_world_pause(rumor_world *world, size_t index, uint64_t duration_ms) {
    say(&world->nodes[index], "", "pauses");
    world->nodes[index].paused_until_ms = world->state.now_ms + duration_ms;
}

/* ---- The world ---- */

static void keep(rumor_world *world, const rumor_appointment *entry) {
    sim_node *node = &world->nodes[entry->node];
    packet *load = entry->packet;
    if (node->core && (!entry->process || entry->process == node->process)) {
        if (entry->at_ms < node->paused_until_ms) {
            plan(node, entry->kind, node->paused_until_ms, node->process, load);
            return;
        }
        if (entry->kind == POLL) {
            poll_trainer(node);
        } else if (entry->kind == DELIVER) {
            step_core(node, (rumor_event){.kind = RUMOR_EVENT_MESSAGE,
                                          .frame = {load->frame, load->size},
                                          .origin = &load->origin});
        } else if (entry->at_ms >= node->tick_at_ms) { /* Or an earlier one took its place. */
            node->tick_at_ms = UINT64_MAX;
            step_core(node, (rumor_event){.kind = RUMOR_EVENT_TICK});
        }
    }
    free(load);
}

bool rumor_world_run_until(rumor_world *world, rumor_world_condition *condition,
                           uint64_t limit_ms) {
    rumor_world_state *state = &world->state;
    for (uint64_t end_ms = state->now_ms + limit_ms; !state->broken;) {
        if (condition && condition(world))
            return true;
        if (state->now_ms == end_ms)
            break;
        uint64_t until_ms = rumor_min(state->now_ms + LOOK_EVERY_MS, end_ms);
        for (rumor_appointment entry;
             !state->broken && rumor_agenda_take(&world->agenda, until_ms, &entry);) {
            state->now_ms = entry.at_ms;
            keep(world, &entry);
        }
        state->now_ms = until_ms;
    }
    return false;
}

rumor_world *rumor_world_new(const rumor_world_config *config) {
    rumor_world *world = calloc(1, sizeof *world + config->nodes * sizeof(sim_node));
    float *weights = calloc(2 * config->nodes * config->parameters, sizeof *weights);
    if (!world || !weights) {
        free(world);
        free(weights);
        return NULL;
    }
    *world = (rumor_world){.config = *config,
                           .state.now_ms = 1,
                           .random = {config->random_seed},
                           .all_weights = weights};
    for (size_t i = 0; i < config->nodes; i++)
        world->nodes[i] = (sim_node){.world = world,
                                     .index = (uint32_t)i,
                                     .state.weights = weights + 2 * i * config->parameters,
                                     .saved_weights = weights + (2 * i + 1) * config->parameters};
    return world;
}

void rumor_world_free(rumor_world *world) {
    if (!world)
        return;
    for (size_t i = 0; i < world->config.nodes; i++) {
        end_process(&world->nodes[i]);
        free((char *)world->nodes[i].saved_memory.data);
    }
    rumor_agenda_free(&world->agenda);
    rumor_table_clear(&world->audit.debts);
    free(world->all_weights);
    free(world);
}

size_t rumor_world_size(const rumor_world *world) {
    return world->config.nodes;
}

rumor_world_state rumor_world_look(const rumor_world *world) {
    rumor_world_state state = world->state;
    state.unrepaid = world->audit.debts.count;
    state.net_change = world->audit.net;
    return state;
}

rumor_node_state rumor_world_node(const rumor_world *world, size_t index) {
    return world->nodes[index].state;
}

static size_t count_running(const rumor_world *world) {
    size_t running = 0;
    for (size_t i = 0; i < world->config.nodes; i++)
        running += world->nodes[i].state.running;
    return running;
}

bool rumor_world_all_see_all(const rumor_world *world) {
    size_t running = count_running(world);
    for (size_t i = 0; i < world->config.nodes; i++) {
        const rumor_node_state *state = &world->nodes[i].state;
        if (state->running && (state->view.members != running || !state->view.has_weights))
            return false;
    }
    return true;
}

bool rumor_world_all_ended(const rumor_world *world) {
    return count_running(world) == 0;
}

bool rumor_world_one_result(const rumor_world *world) {
    const float *result = NULL;
    for (size_t i = 0; i < world->config.nodes; i++) {
        const rumor_node_state *state = &world->nodes[i].state;
        if (state->view.phase == RUMOR_PHASE_UNSETTLED)
            return false;
        if (state->view.phase != RUMOR_PHASE_FINISHED)
            continue;
        if (result && memcmp((const char *)result, (const char *)state->weights,
                             world->config.parameters * sizeof *result) != 0)
            return false;
        result = state->weights;
    }
    return result != NULL;
}
