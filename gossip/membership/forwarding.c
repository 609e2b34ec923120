/* Carrying a message one hop for two others. Every listener does so. It holds nothing back and
 * opens no envelope, so its memory is only what the two have in flight. */
#include "gossip/membership/state.h"

/* The way back to a caller that has not spoken to this node itself, such as a file's reader. */
static void remember_caller(rumor_group *group, uint64_t id, uint64_t caller) {
    struct rumor_way_back *slot = group->ways_back;
    for (size_t i = 1; i < RUMOR_VISITORS && slot->id != id; i++)
        if (group->ways_back[i].id == id || group->ways_back[i].used_ms < slot->used_ms)
            slot = &group->ways_back[i];
    *slot = (struct rumor_way_back){id, caller, group->now_ms};
}

static bool find_way(const rumor_group *group, uint64_t to, bool is_bulk, rumor_route *route) {
    const rumor_member *member = rumor_members_find(group, to);
    if (member && is_bulk) {
        route->caller = member->bulk_caller;
    } else if (member && member->route && !member->record.dial_out) {
        rumor_member_address(member, route->address);
        return rumor_member_is_live(member);
    } else if (member) {
        route->caller = member->caller;
    }
    for (size_t i = 0; !route->caller && !(member && is_bulk) && i < RUMOR_VISITORS; i++)
        if (group->ways_back[i].id == to)
            route->caller = group->ways_back[i].caller;
    return route->caller != 0;
}

static bool is_revoked(const rumor_group *group, uint64_t id) {
    const rumor_record *record = rumor_group_find(group, id);
    return record && rumor_group_has_revoked(group, rumor_badge_name(record->badge));
}

void rumor_forward(rumor_group *group, const rumor_inbound *in) {
    rumor_message message = in->message;
    bool is_bulk = rumor_wire_is_bulk(message.type);
    rumor_route route = {0};
    /* Homes reuse private addresses, so a node that dials another's may reach itself. */
    if (message.relayed || message.from == group->self.id || is_revoked(group, message.from) ||
        is_revoked(group, message.to) || !find_way(group, message.to, is_bulk, &route))
        return;
    if (in->origin->caller && !(is_bulk && rumor_members_find(group, message.from)))
        remember_caller(group, message.from, in->origin->caller);
    message.relayed = true;
    char frame[RUMOR_MAX_FRAME];
    size_t size = rumor_wire_encode(&message, frame, sizeof frame);
    if (size)
        rumor_throttle_send(group, &route, (rumor_span){frame, size}, is_bulk);
}
