/* The cap on bandwidth. Weights and files wait their turn in a queue, so that to the rest of the
 * protocol a cap is just a narrow link. Other messages count against it, but never wait.
 *
 * What comes in cannot be held back. But all weights that come in were asked for by a message in
 * that queue, or wait on an answer in it; so it also stands still while too much has come in. */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "gossip/core/state.h"

enum {
    BURST_MS = 20,     /* Timers are not exact, so this much unused time may be made up for. */
    IN_BURST_MS = 500, /* Others do not take turns in calling, so there must be more leeway. */
    MOST_HELD_BYTES = 256 << 20,
};

typedef struct rumor_held_frame {
    struct rumor_held_frame *next;
    rumor_route route;
    size_t size;
    char bytes[];
} held_frame;

static void charge(const rumor_core *core, double *clear_at_ms, size_t bytes) {
    if (core->self.bandwidth)
        *clear_at_ms = fmax(*clear_at_ms, (double)core->now_ms - BURST_MS) +
                       rumor_wire_ms(bytes, core->self.bandwidth);
}

static uint64_t clear_at_ms(const rumor_throttle *throttle) {
    return (uint64_t)fmax(throttle->out_clear_at_ms, throttle->in_clear_at_ms - IN_BURST_MS);
}

static void transmit(rumor_core *core, const rumor_route *route, rumor_span frame) {
    charge(core, &core->throttle.out_clear_at_ms, frame.size);
    core->outputs.send(core->outputs.context, route, frame);
}

void rumor_throttle_send(rumor_core *core, const rumor_route *route, rumor_span frame,
                         bool may_wait) {
    rumor_throttle *throttle = &core->throttle;
    if (!core->self.bandwidth || !may_wait) {
        transmit(core, route, frame);
        return;
    }
    size_t size = sizeof(held_frame) + frame.size;
    held_frame *held = throttle->held_bytes < MOST_HELD_BYTES ? malloc(size) : NULL;
    if (!held) /* Any message may be lost. */
        return;
    *held = (held_frame){.route = *route, .size = frame.size};
    memcpy(held->bytes, frame.data, frame.size);
    *(throttle->first ? &throttle->last->next : &throttle->first) = held;
    throttle->last = held;
    throttle->held_bytes += size;
}

void rumor_throttle_received(rumor_core *core, size_t bytes) {
    charge(core, &core->throttle.in_clear_at_ms, bytes);
}

/* An offer is made after the next step, and one that then waits goes stale. */
bool rumor_throttle_has_room(rumor_core *core, size_t unsent_bytes) {
    const rumor_throttle *throttle = &core->throttle;
    if (!core->self.bandwidth)
        return true;
    size_t bytes = throttle->held_bytes + unsent_bytes;
    double busy_ms = fmax((double)clear_at_ms(throttle), (double)core->now_ms) +
                     (bytes ? rumor_wire_ms(bytes, core->self.bandwidth) : 0);
    bool is_stepping = core->settle.stage == RUMOR_SETTLE_OFF;
    return rumor_due(core, (uint64_t)fmax(0, busy_ms - (is_stepping ? rumor_step_ms(core) : 0)));
}

static held_frame *take_first(rumor_throttle *throttle) {
    held_frame *held = throttle->first;
    throttle->first = held->next;
    throttle->held_bytes -= sizeof *held + held->size;
    return held;
}

void rumor_throttle_tick(rumor_core *core) {
    while (core->throttle.first && rumor_due(core, clear_at_ms(&core->throttle))) {
        held_frame *held = take_first(&core->throttle);
        transmit(core, &held->route, (rumor_span){held->bytes, held->size});
        free(held);
    }
}

void rumor_throttle_free(rumor_core *core) {
    while (core->throttle.first)
        free(take_first(&core->throttle));
}
