/* Messages out: the header, the records that ride along, and the choice of route. */
#include <stdio.h>
#include <string.h>

#include "gossip/membership/state.h"

void rumor_member_address(const rumor_member *member, char out[RUMOR_MAX_ADDRESS + 1]) {
    rumor_span list = member->route ? rumor_span_of(member->route) : member->record.addresses;
    if (!rumor_next_address(&list, out))
        out[0] = '\0';
}

/* The sender's own record, the news, and any charge against the recipient, who alone can refute
 * it and so should be the first to hear. */
static size_t gather_records(rumor_group *group, uint64_t to, rumor_record *out) {
    size_t count = 0;
    out[count++] = group->self;
    const rumor_member *recipient = rumor_members_find(group, to);
    if (recipient && recipient->record.state != RUMOR_ALIVE)
        out[count++] = recipient->record;
    return count + rumor_broadcasts_take(group, out + count);
}

static void transmit(rumor_group *group, const rumor_route *route, const rumor_message *message) {
    char frame[RUMOR_MAX_FRAME];
    size_t size = rumor_wire_encode(message, frame, sizeof frame);
    if (size)
        rumor_throttle_send(group, route, (rumor_span){frame, size},
                            rumor_wire_is_bulk(message->type));
}

void rumor_send_via(rumor_group *group, const rumor_route *route, uint64_t to,
                    rumor_message message) {
    message.job = group->job_digest;
    message.from = group->self.id;
    message.to = to;
    message.budget = group->budget;
    message.branch = group->branch;

    rumor_record records[RUMOR_BROADCASTS_PER_MESSAGE + 2];
    if (message.type == RUMOR_MSG_PING || message.type == RUMOR_MSG_ACK) {
        message.record_count = gather_records(group, to, records);
        message.records = records;
    }
    transmit(group, route, &message);
}

void rumor_reply(rumor_group *group, const rumor_inbound *in, rumor_message message) {
    rumor_send_via(group, in->origin, in->message.from, message);
}

void rumor_send_everywhere(rumor_group *group, const rumor_member *member, uint64_t to,
                           rumor_message message) {
    enum { MOST = 8 };
    rumor_route route = {.lane = RUMOR_LANE_CONTROL};
    rumor_span list = member->record.addresses;
    for (size_t i = 0; i < MOST && rumor_next_address(&list, route.address); i++)
        rumor_send_via(group, &route, to, message);
}

static bool route_known(const rumor_member *member) {
    rumor_span list = member->record.addresses;
    return member->route || member->record.dial_out || !memchr(list.data, ',', list.size);
}

void rumor_send(rumor_group *group, const rumor_member *member, rumor_lane lane,
                rumor_message message) {
    uint64_t id = member->record.id;
    if (member->record.dial_out) {
        if (member->caller)
            rumor_send_via(group, &(rumor_route){.caller = member->caller}, id, message);
    } else if (lane == RUMOR_LANE_BULK || route_known(member)) {
        rumor_route route = {.lane = lane};
        rumor_member_address(member, route.address);
        rumor_send_via(group, &route, id, message);
    } else { /* A host with several interfaces: the first to answer becomes the route. */
        rumor_send_everywhere(group, member, id, message);
    }
}

static bool is_anchor_of(const rumor_group *group, const rumor_member *member) {
    for (size_t i = 0; i < RUMOR_ANCHORS; i++)
        if (member->record.anchors[i] == group->self.id)
            return member->bulk_caller != 0;
    return false;
}

static const rumor_member *live_anchor(const rumor_group *group, const rumor_member *member) {
    for (size_t i = 0; i < RUMOR_ANCHORS; i++) {
        const rumor_member *anchor = rumor_members_find(group, member->record.anchors[i]);
        if (anchor && anchor->record.state == RUMOR_ALIVE && !anchor->record.dial_out)
            return anchor;
    }
    return NULL;
}

bool rumor_send_bulk(rumor_group *group, uint64_t to, rumor_message message) {
    const rumor_member *member = rumor_members_find(group, to), *next = member;
    rumor_route route = {.lane = RUMOR_LANE_BULK};
    if (member && member->record.dial_out && is_anchor_of(group, member))
        route.caller = member->bulk_caller;
    else if (member && member->record.dial_out)
        next = live_anchor(group, member);
    if (!next)
        return false;
    if (!route_known(next)) {
        rumor_ping(group, next);
        return false;
    }
    rumor_member_address(next, route.address);
    rumor_send_via(group, &route, to, message);
    return true;
}

void rumor_send_relay(rumor_group *group, rumor_message message) {
    const rumor_member *member = rumor_members_find(group, message.to);
    if (message.relayed || !rumor_wire_is_bulk(message.type) || !member || !member->bulk_caller)
        return;
    message.relayed = true;
    transmit(group, &(rumor_route){.caller = member->bulk_caller}, &message);
}
