/* How often a node offers its weights.
 *
 * Each step earns a part of an exchange, which falls due a few fragments at a time, so traffic is
 * even. What a narrow link cannot carry is forgotten rather than caught up on: the interval then is
 * what the link allows. */
#include <math.h>

#include "gossip/core/state.h"

enum {
    SLICE_MS = 10,    /* Each slice wakes two threads on two nodes, so not more often than this. */
    RESTING_MS = 500, /* Between the exchanges of a node that takes no steps. */
    MOST_STRETCH = 20,
    URGENT_SHARES = 20,
    COSTS_KEPT = 16, /* Exchanges. */
};

double rumor_step_ms(const rumor_core *core) {
    return (double)core->work.trained_ms / (double)rumor_max(1, core->work.steps);
}

/* Fast members make more offers, and so count for more here. */
void rumor_tempo_hear_step(rumor_core *core, const rumor_message *message) {
    double *mean_ms = &core->tempo.others_step_ms, step_ms = message->step_ms;
    rumor_member *member = rumor_members_find(core, message->from);
    if (member)
        member->step_ms = step_ms;
    if (step_ms > 0)
        *mean_ms +=
            (step_ms - *mean_ms) / (*mean_ms > 0 ? 8 * (double)core->averaged_fragments : 1);
}

double rumor_tempo_slowness(const rumor_core *core) {
    double others_ms = core->tempo.others_step_ms;
    return others_ms > 0 && core->members.ready ? fmax(1, rumor_step_ms(core) / others_ms) : 1;
}

void rumor_tempo_count_cost(rumor_core *core, const rumor_task *task) {
    rumor_tempo *tempo = &core->tempo;
    double kept = 1 - 1 / (double)(COSTS_KEPT * core->averaged_fragments);
    tempo->cost_ms = kept * tempo->cost_ms + task->took_ms;
    tempo->cost_fragments = kept * tempo->cost_fragments + (task->kind != RUMOR_TASK_OFFER);
}

/* A node answers about as many exchanges as it offers, hence the 2. */
double rumor_tempo_interval(const rumor_core *core) {
    const rumor_tempo *tempo = &core->tempo;
    double wanted = (double)core->job.exchange_every;
    if (core->job.time_share == 0 || tempo->cost_fragments == 0 || !core->work.trained_ms)
        return wanted;
    double cost_ms = 2 * (double)core->averaged_fragments * tempo->cost_ms / tempo->cost_fragments;
    double share = core->job.time_share * (1 + (URGENT_SHARES - 1) * rumor_drift_urgency(core));
    double affordable = cost_ms / (share * rumor_step_ms(core));
    return fmin(fmax(wanted, affordable), MOST_STRETCH * wanted);
}

static double slice(const rumor_core *core) {
    double all = (double)core->averaged_fragments;
    double interval_ms = rumor_tempo_interval(core) * rumor_step_ms(core);
    return interval_ms > SLICE_MS ? ceil(all * SLICE_MS / interval_ms) : all;
}

static uint64_t steps_to_slice(const rumor_core *core) {
    double lacking = fmax(0, slice(core) - core->tempo.earned) / (double)core->averaged_fragments;
    return (uint64_t)ceil(lacking * rumor_tempo_interval(core));
}

/* Waking the core costs the trainer time, so the core sets its own alarm by the mean step. The
 * trainer reports only if it gets well ahead of that. */
uint64_t rumor_tempo_report_at(const rumor_core *core) {
    if (!core->members.live)
        return RUMOR_NEVER;
    return core->work.steps + rumor_max(1, steps_to_slice(core) * 3 / 2);
}

static void earn(rumor_core *core) {
    rumor_tempo *tempo = &core->tempo;
    double all = (double)core->averaged_fragments;
    tempo->earned +=
        all * (double)(core->work.steps - tempo->counted_steps) / rumor_tempo_interval(core);
    tempo->counted_steps = core->work.steps;
    if (tempo->earned >= slice(core)) {
        size_t whole = (size_t)fmin(tempo->earned, all);
        tempo->earned = fmin(tempo->earned - (double)whole, all / 2);
        tempo->is_held_up = 2 * tempo->due > core->averaged_fragments;
        tempo->due = rumor_min(tempo->due + whole, core->averaged_fragments);
    }
    if (core->work.steps && rumor_core_phase(core) == RUMOR_PHASE_TRAINING)
        rumor_after(core, (uint64_t)((double)steps_to_slice(core) * rumor_step_ms(core)));
}

/* Without steps, whole exchanges follow each other by the clock. */
static void repeat(rumor_core *core, uint64_t rest_ms) {
    rumor_tempo *tempo = &core->tempo;
    if (tempo->due || !rumor_rounds_are_idle(core) ||
        !rumor_due(core, core->rounds.answered_ms + rest_ms))
        return;
    tempo->due = core->averaged_fragments;
}

void rumor_tempo_tick(rumor_core *core) {
    bool settling = core->settle.stage == RUMOR_SETTLE_AVERAGING;
    if (!core->members.ready || !rumor_exchange_is_open(core) ||
        (settling && !rumor_settle_wants_exchanges(core))) {
        core->tempo.due = 0;
        core->tempo.counted_steps = core->work.steps;
    } else if (settling) {
        repeat(core, 1);
    } else if (rumor_pace_is_resting(core)) {
        repeat(core, RESTING_MS);
    } else {
        earn(core);
    }
}
