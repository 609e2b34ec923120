#include "gossip/sim/state.h"

#include <stdlib.h>

bool rumor_sim_check(rumor_world *world, bool holds, const char *otherwise) {
    if (!holds && !world->state.broken)
        world->state.broken = otherwise;
    return holds;
}

void rumor_sim_schedule(rumor_sim_node *node, uint32_t kind, uint64_t at_ms, uint64_t process,
                        rumor_packet *load) {
    rumor_appointment entry = {
        .at_ms = at_ms, .node = node->index, .kind = kind, .process = process, .packet = load};
    if (!rumor_sim_check(node->world, rumor_agenda_add(&node->world->agenda, entry),
                         "out of memory"))
        free(load);
}
