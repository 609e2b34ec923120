/* The cap on bandwidth. Weights and files wait their turn in a queue, so that to the rest of the
 * protocol a cap is just a narrow link. Other messages count against it, but never wait.
 *
 * What comes in cannot be held back. But all weights that come in were asked for by a message in
 * that queue, so it also stands still while too much has come in. */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "gossip/membership/state.h"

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

static void charge(const rumor_group *group, double *clear_at_ms, size_t bytes) {
    if (group->self.bandwidth)
        *clear_at_ms = fmax(*clear_at_ms, (double)group->now_ms - BURST_MS) +
                       rumor_wire_ms(bytes, group->self.bandwidth);
}

static uint64_t clear_at_ms(const rumor_throttle *throttle) {
    return (uint64_t)fmax(throttle->out_clear_at_ms, throttle->in_clear_at_ms - IN_BURST_MS);
}

static void transmit(rumor_group *group, const rumor_route *route, rumor_span frame) {
    charge(group, &group->throttle.out_clear_at_ms, frame.size);
    group->config.send(group->config.context, route, frame);
}

void rumor_throttle_send(rumor_group *group, const rumor_route *route, rumor_span frame,
                         bool may_wait) {
    rumor_throttle *throttle = &group->throttle;
    if (!group->self.bandwidth || !may_wait) {
        transmit(group, route, frame);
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

void rumor_throttle_received(rumor_group *group, size_t bytes) {
    charge(group, &group->throttle.in_clear_at_ms, bytes);
}

static held_frame *take_first(rumor_throttle *throttle) {
    held_frame *held = throttle->first;
    throttle->first = held->next;
    throttle->held_bytes -= sizeof *held + held->size;
    return held;
}

void rumor_throttle_tick(rumor_group *group) {
    while (group->throttle.first && rumor_due(group, clear_at_ms(&group->throttle))) {
        held_frame *held = take_first(&group->throttle);
        transmit(group, &held->route, (rumor_span){held->bytes, held->size});
        free(held);
    }
}

void rumor_throttle_free(rumor_group *group) {
    while (group->throttle.first)
        free(take_first(&group->throttle));
}
