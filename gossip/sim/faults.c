/* A fault schedule. Nodes start in any order; then come crashes, restarts, pauses, partitions, loss
 * and divergence; then the faults stop, and the cluster must mend itself and finish with one
 * result. Some schedules kill or stop nodes while it settles. A fifth are calm, and must keep the
 * promises that faults excuse: no false death, and a budget overshot by 5% at most. In half of all
 * schedules each site lacks most classes. A node that finishes must have a model about as good as
 * the same cluster gets without faults, or else say that it is in doubt. */
#include <inttypes.h>
#include <math.h>

#include "base/random.h"
#include "gossip/sim/scenarios.h"

enum {
    MOST_NODES = 12,
    STORM_MS = 60000,
    MEND_MS = 120000,
    JOB_MS =
        200000, /* If every node trained throughout; so it outlasts the storm and the mending. */
    END_MS = 7200000,
};

static const double LEAST_ACCURACY = 0.85, MOST_SILENT_LOSS = 0.03;

typedef struct {
    rumor_world *world;
    rumor_random random;
    rumor_world_config config;
    rumor_sim_node_config setups[MOST_NODES];
    bool calm, is_skewed;
} schedule;

static uint64_t draw(schedule *s, uint64_t bound) {
    return rumor_random_below(&s->random, bound);
}

static void draw_cluster(schedule *s) {
    rumor_world_config *config = &s->config;
    s->calm = draw(s, 5) == 0;
    config->nodes = 2 + draw(s, MOST_NODES - 1);
    config->latency_ms = 1 + draw(s, draw(s, 2) ? 5 : 150);
    config->jitter_ms = draw(s, 2 + config->latency_ms);
    config->link_rate = draw(s, 3) ? 0 : 20000 + (double)draw(s, 100000);
    bool is_skewed = s->is_skewed = draw(s, 2);
    config->exchange_every = is_skewed || draw(s, 2) ? 0 : 1 + draw(s, 20);
    config->unit = RUMOR_BUDGET_SAMPLES;
    uint64_t job_ms = s->calm ? 60000 + draw(s, 30000) : JOB_MS;
    for (size_t i = 0; i < config->nodes; i++) {
        rumor_sim_node_config *setup = &s->setups[i];
        /* Seeds form a tree of listeners, so a way between any two nodes always exists. */
        setup->seed = draw(s, i);
        while (s->setups[setup->seed].no_listen || s->setups[setup->seed].firewalled)
            setup->seed--;
        setup->founds = i == 0 || (!s->calm && draw(s, 8) == 0);
        setup->no_listen = i > 0 && draw(s, 8) == 0;
        setup->firewalled = i > 0 && !s->calm && draw(s, 12) == 0;
        setup->step_ms = 100 + draw(s, draw(s, 8) ? 300 : 1000);
        setup->rows = !i || is_skewed || draw(s, 10) ? 1000 : 10;
        for (size_t class = i % RUMOR_SIM_CLASSES; is_skewed && class < RUMOR_SIM_CLASSES;
             class += config->nodes)
            setup->classes |= 1U << class;
        setup->bandwidth = draw(s, 5) ? 0 : 12500 + draw(s, 50000);
        setup->wait_for = s->calm || is_skewed ? config->nodes : 1;
        config->budget += 1 + RUMOR_SIM_BATCH * job_ms / setup->step_ms;
    }
}

/* Its world is NULL without memory. */
static schedule draw_schedule(uint64_t random_seed, FILE *log) {
    schedule s = {.random = {rumor_mix(random_seed)},
                  .config = {.random_seed = random_seed, .log = log}};
    draw_cluster(&s);
    s.world = rumor_world_new(&s.config);
    return s;
}

static void start_in_any_order(schedule *s) {
    size_t first = draw(s, s->config.nodes);
    for (size_t i = 0; i < s->config.nodes; i++) {
        size_t index = (first + i) % s->config.nodes;
        rumor_world_start(s->world, index, s->setups[index]);
        rumor_world_run_until(s->world, NULL, draw(s, 2) ? 0 : draw(s, 1000));
    }
}

/* Once training has begun, a user who restarts a node leaves its waiting to the node. */
static void restart(schedule *s, size_t index) {
    if (rumor_world_look(s->world).samples)
        s->setups[index].wait_for = 1;
    rumor_world_start(s->world, index, s->setups[index]);
}

static void inflict_a_fault(schedule *s) {
    size_t index = draw(s, s->config.nodes);
    rumor_node_state node = rumor_world_node(s->world, index);
    uint64_t fault = draw(s, 8);
    if (!node.running)
        restart(s, index);
    else if (fault < 2)
        rumor_world_crash(s->world, index);
    else if (fault == 2)
        rumor_world_stop(s->world, index);
    else if (fault == 3)
        (draw(s, 3) ? rumor_world_pause : rumor_world_hang)(s->world, index, draw(s, 30000));
    else if (fault == 4)
        rumor_world_set_loss(s->world, (double)draw(s, 4) / 10);
    else if (fault == 5 && node.view.phase == RUMOR_PHASE_TRAINING)
        node.weights[draw(s, RUMOR_SIM_WEIGHTS)] = draw(s, 2) ? NAN : INFINITY;
    else
        rumor_world_split(s->world, draw(s, 3) ? index : 0, draw(s, 4) == 0);
}

/* Seeds come back, or some nodes could never be found. Others may be gone for good. */
static void revive(schedule *s) {
    for (size_t i = 0; i < s->config.nodes; i++) {
        bool returns = draw(s, 2);
        for (size_t other = 0; other < s->config.nodes; other++)
            returns |= s->setups[other].seed == i;
        if (returns && !rumor_world_node(s->world, i).running)
            restart(s, i);
    }
}

static size_t find_waiting(const rumor_world *world) {
    for (size_t i = 0; i < rumor_world_size(world); i++) {
        rumor_node_state node = rumor_world_node(world, i);
        if (node.running && node.view.phase == RUMOR_PHASE_WAITING)
            return i;
    }
    return SIZE_MAX;
}

static void bring_back_the_awaited(schedule *s) {
    if (find_waiting(s->world) != SIZE_MAX)
        for (size_t i = 0; i < s->config.nodes; i++)
            if (!rumor_world_node(s->world, i).running)
                restart(s, i);
}

/* A user lets the wait run out, or insists on going on, or at last brings every site back. */
static void answer_a_wait(schedule *s) {
    size_t index = find_waiting(s->world);
    uint64_t answer = draw(s, 3);
    if (index != SIZE_MAX && answer == 0) {
        rumor_world_run_until(s->world, NULL, RUMOR_SITE_PATIENCE_MS + 30000);
    } else if (index != SIZE_MAX && answer == 1) {
        rumor_sim_node_config setup = s->setups[index];
        setup.insists = true;
        setup.wait_for = 1;
        rumor_world_stop(s->world, index);
        rumor_world_run_until(s->world, NULL, 5000);
        rumor_world_start(s->world, index, setup);
        rumor_world_run_until(s->world, NULL, 30000);
    }
    bring_back_the_awaited(s);
}

/* A node with nobody to exchange with may not have come across its bad weight yet. */
static void remove_unnoticed_poison(schedule *s) {
    for (size_t i = 0; i < s->config.nodes; i++) {
        rumor_node_state node = rumor_world_node(s->world, i);
        for (size_t k = 0; node.view.has_weights && k < RUMOR_SIM_WEIGHTS; k++)
            node.weights[k] = isfinite(node.weights[k]) ? node.weights[k] : 0;
    }
}

static bool all_train_together(const rumor_world *world) {
    for (size_t i = 0; i < rumor_world_size(world); i++) {
        rumor_node_state node = rumor_world_node(world, i);
        if (node.running && node.view.phase < RUMOR_PHASE_SETTLING &&
            (!node.view.has_weights || node.facts.rounds.seats != node.view.members))
            return false;
    }
    return true;
}

static bool one_is_settling(const rumor_world *world) {
    for (size_t i = 0; i < rumor_world_size(world); i++) {
        rumor_phase phase = rumor_world_node(world, i).view.phase;
        if (phase == RUMOR_PHASE_SETTLING || phase == RUMOR_PHASE_FINISHED)
            return true;
    }
    return false;
}

static const char *weather_the_storm(schedule *s) {
    rumor_world *world = s->world;
    while (rumor_world_look(world).now_ms < STORM_MS && !rumor_world_look(world).broken) {
        inflict_a_fault(s);
        rumor_world_run_until(world, NULL, draw(s, 2) ? draw(s, 8000) : draw(s, 200));
    }
    rumor_world_split(world, 0, false);
    rumor_world_set_loss(world, 0);
    remove_unnoticed_poison(s);
    revive(s);
    rumor_world_run_until(world, NULL, 45000); /* Outlasts every pause. */
    revive(s);
    if (!rumor_world_run_until(world, rumor_world_all_see_all, MEND_MS))
        return "membership did not converge";
    rumor_world_run_until(world, all_train_together, MEND_MS);
    answer_a_wait(s);
    if (!rumor_world_run_until(world, all_train_together, MEND_MS))
        return "the nodes did not come to train together";
    rumor_world_run_until(world, one_is_settling, END_MS);
    for (uint64_t kills = draw(s, 3); kills > 0; kills--) { /* Node 0 is spared, as a listener. */
        rumor_world_run_until(world, NULL, draw(s, 100 * s->config.latency_ms));
        (draw(s, 2) ? rumor_world_crash : rumor_world_stop)(world,
                                                            1 + draw(s, s->config.nodes - 1));
    }
    rumor_world_run_until(world, rumor_world_all_ended, MEND_MS);
    bring_back_the_awaited(s);
    return NULL;
}

static const char *check_calm(const schedule *s) {
    rumor_world_state state = rumor_world_look(s->world);
    if (state.false_deaths)
        return "a live node was declared dead";
    if (state.samples < s->config.budget)
        return "the job ended early";
    if ((double)state.samples >
        1.05 * (double)s->config.budget + (double)(s->config.nodes * RUMOR_SIM_BATCH))
        return "the budget was overshot by more than 5%";
    return NULL;
}

static double undisturbed_accuracy(uint64_t random_seed) {
    schedule s = draw_schedule(random_seed, NULL);
    if (!s.world)
        return NAN;
    for (size_t i = 0; i < s.config.nodes; i++)
        rumor_world_start(s.world, i, s.setups[i]);
    rumor_world_run_until(s.world, rumor_world_all_ended, END_MS);
    double accuracy = rumor_sim_accuracy(rumor_world_node(s.world, 0).weights, 0);
    rumor_world_free(s.world);
    return accuracy;
}

/* The nodes that have finished hold one model. */
static const char *check_model(const schedule *s) {
    double accuracy = NAN;
    bool is_vouched_for = false;
    for (size_t i = 0; i < s->config.nodes; i++) {
        rumor_node_state node = rumor_world_node(s->world, i);
        if (node.view.phase == RUMOR_PHASE_FINISHED) {
            accuracy = rumor_sim_accuracy(node.weights, 0);
            is_vouched_for |= !node.has_doubts;
        }
    }
    if (accuracy < LEAST_ACCURACY &&
        (is_vouched_for || !(s->is_skewed || s->config.exchange_every)))
        return "the model did not learn";
    if (is_vouched_for && !s->calm && accuracy + MOST_SILENT_LOSS < 1 &&
        !(accuracy + MOST_SILENT_LOSS >= undisturbed_accuracy(s->config.random_seed)))
        return "a node finished with a poor model, and did not warn";
    return NULL;
}

static void log_nodes(const rumor_world *world, FILE *log) {
    for (size_t i = 0; i < rumor_world_size(world); i++) {
        rumor_node_state node = rumor_world_node(world, i);
        const rumor_branch *branch = &node.facts.rounds.branch;
        fprintf(log,
                "n%-3zu %s, round %" PRIu64 " of branch %016" PRIx64 ", %zu seats, %" PRIu64
                " members, %" PRIu64 " copies, accuracy %.3f\n",
                i, node.running ? "running" : "ended", branch->round, branch->history,
                node.facts.rounds.seats, node.view.members, node.view.copies,
                rumor_sim_accuracy(node.weights, 0));
    }
}

rumor_world_state rumor_sim_faults(uint64_t random_seed, FILE *log) {
    schedule s = draw_schedule(random_seed, log);
    if (!s.world)
        return (rumor_world_state){.broken = "out of memory"};
    start_in_any_order(&s);
    const char *broken = s.calm ? NULL : weather_the_storm(&s);
    if (!broken && !rumor_world_run_until(s.world, rumor_world_all_ended, END_MS))
        broken = "the job did not end";
    if (!broken && !rumor_world_one_result(s.world))
        broken = "the nodes ended with different weights";
    if (!broken)
        broken = check_model(&s);
    if (!broken && s.calm)
        broken = check_calm(&s);
    if (log)
        log_nodes(s.world, log);
    rumor_world_state state = rumor_world_look(s.world);
    state.broken = state.broken ? state.broken : broken;
    rumor_world_free(s.world);
    return state;
}
