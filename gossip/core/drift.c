/* Drift correction, for weights that are steered (see base/trade.h).
 *
 * A delta shows how far two sites' gradients have pulled them apart since they were last averaged.
 * So each side adds it to its pull, with opposite signs, and each divided by its rows. The pulls,
 * weighted by rows, then sum to zero; and once each matches its site's gradient, so do the
 * gradients. The cluster thus heads for the best model of all its rows, whichever site is faster.
 *
 * With frequent exchanges, the two also go past their mean, which spreads news sooner. All of this
 * fades as exchanges grow rare, since a delta then says little about the gradient as it is now. */
#include <math.h>

#include "gossip/core/state.h"

enum {
    FULL_SPACING = 6, /* Steps. Zeal is 1 up to here, and then falls in proportion. */
    SKEWS_KEPT = 32,  /* Exchanges. */
    FIRST_EXCHANGES = 64,
    FEW_MEMBERS = 4,
};

static const double MOST_STRETCH = 0.5;
static const double LEAST_GAIN = 0.1, MORE_GAIN = 0.4; /* Without zeal; and what it adds. */
/* Even shards of Fashion-MNIST give a skew of about 0.1, and skewed ones 0.5 to 1. */
static const double EVEN_SKEW = 0.2;

/* Own steps between a fragment's exchanges, in either role. A gain that took a long gap for the
 * usual short one would be far too large. */
static double spacing(const rumor_core *core, const rumor_fragment *fragment) {
    double usual = fragment->spacing > 0 ? fragment->spacing : rumor_tempo_interval(core) / 2;
    return fmax(usual, (double)(core->work.steps - fragment->averaged_at_step) / 2);
}

static double zeal_at(double steps) {
    return fmin(1, FULL_SPACING / steps);
}

/* How far a gradient moves this node between two exchanges, for each of its rows. */
static double mobility(const rumor_core *core, const rumor_fragment *fragment) {
    return fmax(spacing(core, fragment), 0.1) * core->work.lr / (double)core->self.rows;
}

size_t rumor_drift_steered(const rumor_core *core, uint64_t fragment) {
    if (core->settle.stage != RUMOR_SETTLE_OFF)
        return 0;
    return rumor_min(core->job.fragment,
                     rumor_excess(core->job.steered, fragment * core->job.fragment));
}

void rumor_drift_fill_offer(const rumor_core *core, const rumor_task *task, rumor_message *offer) {
    const rumor_fragment *fragment = &core->exchange.fragments[task->fragment];
    offer->spacing = spacing(core, fragment);
    offer->mobility = task->deal.steered ? mobility(core, fragment) : 0;
}

void rumor_drift_agree(const rumor_core *core, const rumor_message *message, rumor_task *task) {
    const rumor_fragment *fragment = &core->exchange.fragments[task->fragment];
    task->gain = message->gain;
    task->zeal = message->zeal;
    if (task->kind == RUMOR_TASK_ANSWER && rumor_drift_steered(core, task->fragment) &&
        message->mobility > 0) {
        task->zeal = zeal_at(fmax(message->spacing, spacing(core, fragment)));
        task->gain = fmin((LEAST_GAIN + MORE_GAIN * task->zeal) /
                              (message->mobility + mobility(core, fragment)),
                          1e30);
    }
    /* A node that has begun to settle still owes its half of a stretched delta. */
    task->deal.steered = rumor_min(task->count, rumor_excess(core->job.steered, task->offset));
    if (task->gain == 0)
        task->deal.steered = 0;
    task->deal.stretch = (float)(1 + MOST_STRETCH * task->zeal);
    task->deal.gain = (float)(task->gain / (double)core->self.rows);
}

void rumor_drift_note(rumor_core *core, const rumor_task *task) {
    rumor_fragment *fragment = &core->exchange.fragments[task->fragment];
    double steps = (double)(core->work.steps - fragment->averaged_at_step);
    fragment->spacing =
        (float)fmax(1e-3, spacing(core, fragment) + (steps - spacing(core, fragment)) / 10);
    fragment->averaged_at_step = core->work.steps;

    rumor_drift *drift = &core->drift;
    double kept = 1 - 1 / (double)(SKEWS_KEPT * core->averaged_fragments);
    drift->pull2 = kept * drift->pull2 + fragment->spacing * task->deal.pull2;
    drift->stiffness2 = kept * drift->stiffness2 + task->deal.stiffness2;
    drift->zeal += (zeal_at(fragment->spacing) - drift->zeal) / (double)core->averaged_fragments;
}

/* The pull, beside the size of a gradient, shows skew; but only once exchanges are frequent, so
 * they begin that way. A larger cluster needs them too: each node takes fewer steps, and news needs
 * more exchanges to get round. */
double rumor_drift_urgency(const rumor_core *core) {
    const rumor_drift *drift = &core->drift;
    if (!core->job.steered)
        return 0;
    if (rumor_exchange_count(core) < FIRST_EXCHANGES || !(drift->stiffness2 > 0))
        return 1;
    double skew = drift->pull2 / drift->stiffness2 / EVEN_SKEW - 1;
    double crowd = log2((double)(core->members.ready + 1) / FEW_MEMBERS);
    return fmin(1, fmax(0, fmax(skew, crowd)));
}
