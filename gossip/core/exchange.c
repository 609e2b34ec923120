/* The pair delta. A offers a fragment of its weights to a random partner B. B computes half the
 * difference, adds it to its own weights and sends it back; A subtracts the same. Both train on
 * meanwhile, and keep the steps that they took. rounds.c says when, and with whom.
 *
 * B may have an offer of that fragment out itself, and two deltas from one snapshot would
 * overshoot. So it then goes only a quarter of the way, which is just right if the two have offered
 * to each other. Nobody ever waits for a lock, and an offer that has crossed the link is seldom
 * wasted. */
#include <math.h>
#include <stdlib.h>

#include "gossip/core/state.h"

enum {
    MOST_CROSSINGS = 2, /* Answers while an own offer is out. Then nothing can overshoot. */
    FIRST_OFFER_BITS = 8,
    FEWEST_OFFER_BITS = 4,
    DELTA_BITS = 4,
    NARROW_DELTA_BITS = 3,
    RARE_STEPS = 30, /* Exchanges so far apart are meant to save bytes, whatever the link. */
};

/* The cells of an offer's grid are about 5 / 2^bits of a typical weight. Drift correction needs
 * them half as wide, and no less than 4 bits in a delta. */
static const double CELLS = 5;

uint64_t rumor_exchange_count(const rumor_core *core) {
    return core->exchange.averaged / core->averaged_fragments;
}

double rumor_exchange_disagreement(const rumor_core *core) {
    const rumor_exchange *exchange = &core->exchange;
    return exchange->norm2 > 0 ? sqrt(exchange->distance2 / exchange->norm2) : NAN;
}

bool rumor_exchange_is_open(const rumor_core *core) {
    return rumor_has_weights(core) && !core->copy.active &&
           core->settle.stage <= RUMOR_SETTLE_AVERAGING;
}

/* Cells about as wide as the usual gap to a peer. Finer ones would cost more than they tell. So a
 * model that is being tuned, and hardly moves, gets many bits, and a narrow link needs few. */
static unsigned offer_bits(const rumor_core *core, const rumor_fragment *fragment, double cells) {
    const rumor_sighting *usual = rumor_trust_usual(core, fragment, 0);
    if (!usual || !(fragment->norm2 > 0))
        return FIRST_OFFER_BITS;
    /* A fragment that nobody changes is not worth every bit there is. */
    double gap =
        fmax(sqrtf(usual->distance2 / fragment->norm2), rumor_exchange_disagreement(core) / 4);
    return (unsigned)fmin(fmax(round(log2(cells / gap)), FEWEST_OFFER_BITS), RUMOR_MOST_BITS);
}

bool rumor_exchange_offer(rumor_core *core, uint64_t serial, size_t index, bool is_narrow) {
    is_narrow |= core->job.exchange_every >= RARE_STEPS;
    rumor_fragment *fragment = &core->exchange.fragments[index];
    size_t steered = rumor_drift_steered(core, index);
    rumor_deal deal = {.offer_bits = offer_bits(core, fragment, steered ? 2 * CELLS : CELLS),
                       .delta_bits = is_narrow && !steered ? NARROW_DELTA_BITS : DELTA_BITS,
                       .steered = steered};
    rumor_task *task = rumor_trainer_is_swamped(core)
                           ? NULL
                           : rumor_fragment_task(core, RUMOR_TASK_OFFER, index, deal);
    if (!task)
        return false;
    task->serial = serial;
    fragment->crossings = 0;
    core->exchange.unsent_bytes += task->size;
    rumor_submit(core, task);
    return true;
}

/* The steps in a fragment that are this node's alone. Each exchange passes about half of them on.
 */
static uint64_t fresh_steps(const rumor_core *core, uint64_t index) {
    return core->work.steps - core->exchange.fragments[index].shared_steps;
}

static void send_offer(rumor_core *core, const rumor_task *task) {
    core->exchange.fragments[task->fragment].norm2 = task->deal.norm2;
    const rumor_member *peer = rumor_rounds_sending(core, task->serial);
    if (!peer)
        return;
    rumor_message offer = {.type = RUMOR_MSG_OFFER,
                           .serial = task->serial,
                           .fragment = task->fragment,
                           .stamp_ms = core->now_ms,
                           .steps = fresh_steps(core, task->fragment),
                           .step_ms = rumor_step_ms(core),
                           .doubt = peer->last_doubt,
                           .offer_bits = task->deal.offer_bits,
                           .delta_bits = task->deal.delta_bits,
                           .payload = {task->payload, task->size}};
    rumor_drift_fill_offer(core, task, &offer);
    rumor_send(core, peer, RUMOR_LANE_BULK, offer);
}

/* A task for an offer or a delta, with its limit set. NULL if the message is malformed. */
static rumor_task *take_in(rumor_core *core, rumor_task_kind kind, const rumor_inbound *in) {
    const rumor_message *message = &in->message;
    rumor_deal deal = {.offer_bits = (unsigned)message->offer_bits,
                       .delta_bits = (unsigned)message->delta_bits};
    rumor_task *task = rumor_inbound_task(core, kind, in, deal);
    if (task) {
        task->steps = rumor_max(message->steps, fresh_steps(core, message->fragment));
        rumor_drift_agree(core, message, task);
        rumor_trust_set_limit(core, message, task);
        rumor_trust_hear_doubt(core, message->doubt);
        if (!rumor_copy_is_needed(core, message->depth))
            core->lineage.depth = rumor_max(core->lineage.depth, message->depth);
    }
    return task;
}

void rumor_exchange_on_offer(rumor_core *core, const rumor_inbound *in) {
    const rumor_message *offer = &in->message;
    bool crosses = rumor_rounds_crosses(core, offer);
    if ((crosses && core->exchange.fragments[offer->fragment].crossings == MOST_CROSSINGS) ||
        !rumor_exchange_is_open(core) || !offer->ready || !rumor_lineage_shared(core, offer) ||
        rumor_trainer_is_swamped(core)) {
        rumor_reply_busy(core, in);
        return;
    }
    rumor_task *task = take_in(core, RUMOR_TASK_ANSWER, in);
    if (task) {
        core->exchange.fragments[offer->fragment].crossings += crosses;
        rumor_tempo_hear_step(core, offer);
        task->deal.part = crosses ? 0.25f : 0.5f;
        rumor_submit(core, task);
    }
}

/* Tasks run in order, so the fragment is free for the next offer before this is applied. */
void rumor_exchange_on_delta(rumor_core *core, const rumor_inbound *in) {
    if (!rumor_rounds_take_answer(core, in))
        return;
    rumor_task *task = take_in(core, RUMOR_TASK_APPLY, in);
    if (task) {
        if (core->self.dial_out) /* It gets no offers. */
            rumor_tempo_hear_step(core, &in->message);
        task->deal.distance2 = (float)in->message.distance2;
        task->deal.norm2 = core->exchange.fragments[task->fragment].norm2;
        task->deal.share = rumor_deal_share(&task->deal);
        rumor_submit(core, task);
    }
}

static void count_averaged(rumor_core *core, const rumor_task *task) {
    rumor_exchange *exchange = &core->exchange;
    rumor_fragment *fragment = &exchange->fragments[task->fragment];
    fragment->shared_steps += (fresh_steps(core, task->fragment) + 1) / 2;
    fragment->norm2 = task->deal.norm2;
    rumor_drift_note(core, task);
    rumor_trust_note(core, task);
    /* About the last four exchanges count. */
    double kept = 1 - 0.25 / (double)core->averaged_fragments;
    exchange->distance2 = kept * exchange->distance2 + task->deal.share * task->deal.distance2;
    exchange->norm2 = kept * exchange->norm2 + task->deal.norm2;
    exchange->averaged++;
}

void rumor_exchange_task_done(rumor_core *core, const rumor_task *task) {
    rumor_tempo_count_cost(core, task);
    if (task->kind == RUMOR_TASK_OFFER) {
        core->exchange.unsent_bytes -= task->size;
        if (!task->diverged)
            send_offer(core, task);
    } else if (!task->diverged) {
        if (task->kind == RUMOR_TASK_ANSWER)
            rumor_reply_with_task(core, task,
                                  (rumor_message){.type = RUMOR_MSG_DELTA,
                                                  .steps = fresh_steps(core, task->fragment),
                                                  .step_ms = rumor_step_ms(core),
                                                  .doubt = 1 - task->deal.share,
                                                  .distance2 = task->deal.distance2,
                                                  .gain = task->gain,
                                                  .zeal = task->zeal,
                                                  .delta_bits = task->deal.delta_bits});
        count_averaged(core, task);
    }
}
