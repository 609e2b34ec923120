/* Who gets the offers that are due.
 *
 * The fragments go out in turn. A round gives them to one random partner, until the turn has come
 * round once. When that partner's window is full, a second round takes the next ones, so a slow
 * partner gets what it can carry and holds up nothing else. A small model fits in one window, so
 * the fragments of a round that is long overdue go to others as well. */
#include <math.h>

#include "gossip/core/state.h"

enum {
    NO_PARTNER_MS = 50,
    SLOW = 4,
    RESTS = 4, /* Times its wait, for each other member. */
    LEAST_OVERDUE_MS = 500,
};

/* One at most: two half gaps from one snapshot reach the partners' mean, and three overshoot. */
static const rumor_round *overdue_round(const rumor_core *core) {
    double wait_ms =
        fmax(LEAST_OVERDUE_MS, SLOW * fmax(core->rounds.usual_wait_ms, rumor_step_ms(core)));
    const rumor_round *oldest = NULL;
    for (const rumor_round *round = core->rounds.items; round < core->rounds.items + RUMOR_ROUNDS;
         round++)
        if (round->transfer.in_flight &&
            (!oldest || round->transfer.moved_ms < oldest->transfer.moved_ms))
            oldest = round;
    return oldest && (double)(core->now_ms - oldest->transfer.moved_ms) > wait_ms ? oldest : NULL;
}

static size_t in_flight(const rumor_core *core, const rumor_round *but) {
    size_t count = 0;
    for (size_t i = 0; i < RUMOR_ROUNDS; i++)
        count += core->rounds.items[i].transfer.in_flight;
    return count - (but ? but->transfer.in_flight : 0);
}

bool rumor_rounds_are_idle(const rumor_core *core) {
    return in_flight(core, NULL) == 0;
}

static bool is_out(const rumor_core *core, size_t fragment, const rumor_round *but) {
    for (const rumor_round *round = core->rounds.items; round < core->rounds.items + RUMOR_ROUNDS;
         round++)
        if (round != but && round->transfer.fragments[fragment] == RUMOR_FRAGMENT_ASKED)
            return true;
    return false;
}

/* Two that gave each other half gaps, however late, would only swap their weights. */
bool rumor_rounds_crosses(const rumor_core *core, const rumor_message *offer) {
    const rumor_round *overdue = overdue_round(core);
    return offer->fragment < core->averaged_fragments &&
           is_out(core, offer->fragment,
                  overdue && overdue->transfer.peer != offer->from ? overdue : NULL);
}

static rumor_round *round_of(rumor_core *core, uint64_t serial) {
    for (size_t i = 0; i < RUMOR_ROUNDS; i++)
        if (core->rounds.items[i].transfer.peer && core->rounds.items[i].transfer.serial == serial)
            return &core->rounds.items[i];
    return NULL;
}

const rumor_member *rumor_rounds_sending(rumor_core *core, uint64_t serial) {
    rumor_round *round = round_of(core, serial);
    if (!round)
        return NULL;
    round->sent_ms = core->now_ms;
    rumor_transfer_sent(core, &round->transfer);
    return rumor_members_find(core, round->transfer.peer);
}

/* Only the first answer to an offer passes, so a delta applies at most once. */
bool rumor_rounds_take_answer(rumor_core *core, const rumor_inbound *in) {
    const rumor_message *answer = &in->message;
    rumor_round *round = round_of(core, answer->serial);
    if (!round || answer->from != round->transfer.peer ||
        answer->fragment >= core->averaged_fragments ||
        round->transfer.fragments[answer->fragment] != RUMOR_FRAGMENT_ASKED)
        return false;
    rumor_transfer_answered(core, &round->transfer, answer, RUMOR_FRAGMENT_IDLE);
    core->rounds.answered_ms = core->now_ms;
    if (answer->type == RUMOR_MSG_BUSY)
        round->ends_at_turn = 0;
    return true;
}

void rumor_rounds_abandon(rumor_core *core) {
    for (size_t i = 0; i < RUMOR_ROUNDS; i++)
        rumor_transfer_close(core, &core->rounds.items[i].transfer);
}

/* A delta that comes late is stale, and its fragment was out of use meanwhile. So a partner that
 * has twice kept this node waiting far longer than others do is left out for a while. */
static void end_round(rumor_core *core, rumor_round *round) {
    double *usual_ms = &core->rounds.usual_wait_ms;
    rumor_member *peer = rumor_members_find(core, round->transfer.peer);
    uint64_t until_ms = round->transfer.in_flight ? core->now_ms : round->transfer.moved_ms;
    uint64_t waited_ms = 1 + rumor_excess(until_ms, round->sent_ms);
    rumor_transfer_close(core, &round->transfer);
    if (!peer)
        return;
    uint64_t lasting_ms = peer->waited_ms ? rumor_min(waited_ms, peer->waited_ms) : waited_ms;
    peer->waited_ms = waited_ms;
    if (*usual_ms > 0 && (double)lasting_ms > SLOW * *usual_ms)
        peer->offer_at_ms =
            core->now_ms + lasting_ms * RESTS * rumor_excess(core->members.ready, 1);
    double latest_ms =
        *usual_ms > 0 ? fmin((double)waited_ms, SLOW * *usual_ms) : (double)waited_ms;
    *usual_ms += (latest_ms - *usual_ms) / (*usual_ms > 0 ? 8 : 1);
}

static bool takes_an_offer(const rumor_core *core, const rumor_member *member) {
    for (size_t i = 0; i < RUMOR_ROUNDS; i++)
        if (core->rounds.items[i].transfer.peer == member->record.id)
            return false;
    return core->now_ms >= member->offer_at_ms && rumor_member_is_partner(core, member);
}

/* The last partner already has much the same weights. */
static bool brings_news(const rumor_core *core, const rumor_member *member) {
    const rumor_fragment *next =
        &core->exchange.fragments[core->rounds.turn % core->averaged_fragments];
    return takes_an_offer(core, member) && next->sightings[0].peer != member->record.id;
}

static rumor_round *begin_round(rumor_core *core, rumor_round *round) {
    rumor_rounds *rounds = &core->rounds;
    if (!rumor_due(core, rounds->retry_at_ms))
        return NULL;
    const rumor_member *peer = rumor_members_pick(core, brings_news);
    if (!peer)
        peer = rumor_members_pick(core, takes_an_offer);
    if (!peer || !rumor_route_ready(core, peer)) {
        uint64_t wait_ms = rumor_members_pick(core, rumor_member_is_partner)
                               ? rumor_min(NO_PARTNER_MS, (uint64_t)rounds->usual_wait_ms)
                               : NO_PARTNER_MS;
        rounds->retry_at_ms = rumor_after(core, wait_ms);
        return NULL;
    }
    rumor_transfer_open(core, &round->transfer, peer->record.id);
    round->transfer.serial = ++core->serial;
    round->ends_at_turn = rounds->turn + core->averaged_fragments;
    round->sent_ms = core->now_ms;
    return round;
}

static rumor_round *round_with_room(rumor_core *core, const rumor_round *but) {
    rumor_round *vacant = NULL;
    for (rumor_round *round = core->rounds.items; round < core->rounds.items + RUMOR_ROUNDS;
         round++) {
        if (!round->transfer.peer)
            vacant = round;
        else if (round != but && core->rounds.turn < round->ends_at_turn &&
                 rumor_transfer_has_room(core, &round->transfer))
            return round;
    }
    return vacant ? begin_round(core, vacant) : NULL;
}

static void offer_what_is_due(rumor_core *core) {
    rumor_rounds *rounds = &core->rounds;
    size_t all = core->averaged_fragments;
    const rumor_round *overdue = overdue_round(core);
    while (core->tempo.due && in_flight(core, overdue) < rumor_min(all, rumor_most_window(core)) &&
           rumor_throttle_has_room(core, core->exchange.unsent_bytes)) {
        while (is_out(core, rounds->turn % all, overdue))
            rounds->turn++;
        rumor_round *round = round_with_room(core, overdue);
        if (!round || !rumor_exchange_offer(core, round->transfer.serial, rounds->turn % all,
                                            core->tempo.is_held_up))
            return;
        if (!round->transfer.in_flight) {
            round->asked_at_step = core->work.steps;
            round->asked_ms = core->now_ms;
        }
        rumor_transfer_ask(core, &round->transfer, rounds->turn++ % all);
        core->tempo.due--;
    }
}

static bool is_over(rumor_core *core, rumor_round *round) {
    if (round->transfer.in_flight)
        return rumor_transfer_stalled(core, &round->transfer);
    const rumor_member *peer = rumor_members_find(core, round->transfer.peer);
    return core->rounds.turn >= round->ends_at_turn || !peer ||
           !rumor_member_is_partner(core, peer);
}

void rumor_rounds_tick(rumor_core *core) {
    for (rumor_round *round = core->rounds.items; round < core->rounds.items + RUMOR_ROUNDS;
         round++)
        if (round->transfer.peer && is_over(core, round)) {
            end_round(core, round);
            core->rounds.retry_at_ms = 0;
        }
    offer_what_is_due(core);
}
