/* Keeps short steps from outrunning the exchanges, where those are urgent.
 *
 * A step of a small model takes less than a scheduler's slice. When a partner loses its core for a
 * moment, or evaluates, this node would take a hundred steps on its own data alone, and unlearn the
 * others' classes. So it waits a little, but only for a partner that is near and no slower than
 * itself. A slow link or a slow machine is never waited for. */
#include "gossip/core/state.h"

enum {
    STEPS = 3,
    MOST_WAIT_MS = 500,
    NEAR_MS = 2, /* There and back. */
    SHORT_STEP_MS = 20,
    SLOWER = 3, /* Times. */
};

/* An idle cap lets the first fragment straight through, so the quickest answer does not show it. */
static bool is_near(const rumor_core *core, const rumor_member *peer) {
    if (!peer || !peer->window || peer->quickest_ms > NEAR_MS)
        return false;
    uint64_t width = rumor_min(rumor_width(&core->self), rumor_width(&peer->record));
    size_t bytes = rumor_min(core->job.fragment, core->job.parameters); /* About one a weight. */
    return rumor_wire_ms(bytes, width) <= NEAR_MS;
}

static bool is_awaited(const rumor_core *core, const rumor_round *round) {
    if (!round->transfer.in_flight || core->now_ms >= round->asked_ms + MOST_WAIT_MS)
        return false;
    const rumor_member *peer = rumor_members_find(core, round->transfer.peer);
    return is_near(core, peer) && peer->step_ms > 0 && peer->step_ms < SLOWER * rumor_step_ms(core);
}

static bool is_on(const rumor_core *core) {
    return core->members.ready && rumor_step_ms(core) < SHORT_STEP_MS &&
           rumor_drift_urgency(core) > 0;
}

/* With nothing in flight it is this node's own loop that may be short of a core. */
uint64_t rumor_leash_pause_at(const rumor_core *core) {
    if (!is_on(core))
        return RUMOR_NEVER;
    const rumor_member *last =
        rumor_members_find(core, core->exchange.fragments[0].sightings[0].peer);
    uint64_t step = is_near(core, last) ? rumor_tempo_report_at(core) + 1 : RUMOR_NEVER;
    for (size_t i = 0; i < RUMOR_ROUNDS; i++)
        if (is_awaited(core, &core->rounds.items[i]))
            step = rumor_min(step, core->rounds.items[i].asked_at_step + STEPS);
    return step;
}

void rumor_leash_tick(rumor_core *core) {
    for (size_t i = 0; i < RUMOR_ROUNDS && is_on(core); i++)
        if (is_awaited(core, &core->rounds.items[i]))
            rumor_due(core, core->rounds.items[i].asked_ms + MOST_WAIT_MS);
}
