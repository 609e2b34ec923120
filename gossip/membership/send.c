/* Messages out: the header, the records that ride along, and the choice of route. */
#include <stdio.h>
#include <string.h>

#include "gossip/membership/state.h"

enum { REDIAL_MS = 10000 }; /* A member that is being reached through its anchors. */

void rumor_member_address(const rumor_member *member, char out[RUMOR_MAX_ADDRESS + 1]) {
    rumor_span list = member->route ? rumor_span_of(member->route) : member->record.addresses;
    if (!rumor_next_address(&list, out))
        out[0] = '\0';
}

/* The sender's own record, the news, and any charge against the recipient, who alone can refute
 * it and so should be the first to hear. Whoever listens at an address gets no news. */
static size_t gather_records(rumor_group *group, uint64_t to, rumor_record *out) {
    size_t count = 0;
    if (!rumor_members_know_me(group, to))
        out[count++] = rumor_trust_own_record(group);
    const rumor_member *recipient = rumor_members_find(group, to);
    if (recipient && recipient->record.state != RUMOR_ALIVE)
        out[count++] = recipient->record;
    return count + (to ? rumor_broadcasts_take(group, out + count) : 0);
}

void rumor_send_via(rumor_group *group, const rumor_route *route, uint64_t to,
                    rumor_message message) {
    message.job = group->job_digest;
    message.from = group->self.id;
    message.to = to;
    /* A relay's may be that of an earlier run of the job, which must not extend this one. */
    message.budget = group->self.is_relay && message.type != RUMOR_MSG_JOB ? 0 : group->budget;
    message.branch = group->branch;

    rumor_record records[RUMOR_BROADCASTS_PER_MESSAGE + 2];
    if (message.type == RUMOR_MSG_PING || message.type == RUMOR_MSG_ACK) {
        message.record_count = gather_records(group, to, records);
        message.records = records;
        message.ping.revocations_digest = group->revocations.digest;
    }
    char frame[RUMOR_MAX_FRAME];
    size_t size = rumor_trust_close(group, &message, frame);
    if (size)
        rumor_throttle_send(group, route, (rumor_span){frame, size},
                            rumor_wire_is_bulk(message.type));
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

/* ---- Routes ---- */

static bool answers_when_dialled(const rumor_member *member) {
    return member->route && !member->record.dial_out;
}

/* A host with several interfaces is first pinged on all, and the first to answer is its route. */
static bool has_one_address(const rumor_member *member) {
    rumor_span list = member->record.addresses;
    return member->route || !memchr(list.data, ',', list.size);
}

static bool is_anchor_of(const rumor_group *group, const rumor_member *member) {
    for (size_t i = 0; i < RUMOR_ANCHORS; i++)
        if (member->record.anchors[i] == group->self.id)
            return true;
    return false;
}

/* Each pair of members has its own first choice, so that anchors share the load. */
const rumor_member *rumor_live_anchor(const rumor_group *group, const rumor_member *member) {
    const rumor_member *best = NULL;
    uint64_t first = rumor_mix(group->self.id + rumor_mix(member->record.id)) % RUMOR_ANCHORS;
    for (size_t i = 0, best_score = 0; i < RUMOR_ANCHORS; i++) {
        const rumor_member *anchor =
            rumor_members_find(group, member->record.anchors[(first + i) % RUMOR_ANCHORS]);
        if (!anchor || !rumor_member_is_live(anchor) || anchor->record.dial_out)
            continue;
        size_t score = 1U + 2U * (anchor->record.state == RUMOR_ALIVE) + (anchor->route != NULL);
        best = score > best_score ? anchor : best;
        best_score = rumor_max(best_score, score);
    }
    return best;
}

/* Over a connection that the member opened, to this node or to an anchor. */
static bool find_way_in(const rumor_group *group, const rumor_member *member, rumor_route *route) {
    route->caller = route->lane == RUMOR_LANE_CONTROL ? member->caller
                    : is_anchor_of(group, member)     ? member->bulk_caller
                                                      : 0;
    const rumor_member *anchor = route->caller ? NULL : rumor_live_anchor(group, member);
    if (anchor && has_one_address(anchor))
        rumor_member_address(anchor, route->address);
    return route->caller || *route->address;
}

static bool has_anchors(const rumor_member *member) {
    return member->record.dial_out || member->record.anchors[0] || member->record.anchors[1];
}

rumor_route rumor_route_to(const rumor_group *group, const rumor_member *member) {
    rumor_route route = {.lane = RUMOR_LANE_CONTROL};
    if (answers_when_dialled(member) || !has_anchors(member) || !find_way_in(group, member, &route))
        rumor_member_address(member, route.address);
    return route;
}

void rumor_send(rumor_group *group, const rumor_member *member, rumor_message message) {
    uint64_t id = member->record.id;
    rumor_route route = {.lane = RUMOR_LANE_CONTROL};
    if (answers_when_dialled(member)) {
        rumor_member_address(member, route.address);
        rumor_send_via(group, &route, id, message);
        return;
    }
    /* A ping takes every way, and so finds out whether the member can be dialled. */
    bool is_ping = message.type == RUMOR_MSG_PING;
    bool has_way_in = (is_ping || has_anchors(member)) && find_way_in(group, member, &route);
    if (has_way_in)
        rumor_send_via(group, &route, id, message);
    if (!member->record.dial_out && (is_ping || !has_way_in))
        rumor_send_everywhere(group, member, id, message);
}

bool rumor_send_bulk(rumor_group *group, uint64_t to, rumor_message message) {
    rumor_member *member = rumor_members_find(group, to);
    rumor_route route = {.lane = RUMOR_LANE_BULK};
    if (!member)
        return false;
    if (answers_when_dialled(member) || !find_way_in(group, member, &route)) {
        const rumor_member *next =
            member->record.dial_out ? rumor_live_anchor(group, member) : member;
        if (next && !has_one_address(next))
            rumor_ping(group, next);
        if (!next || !has_one_address(next))
            return false;
        rumor_member_address(next, route.address);
    } else if (!member->record.dial_out && group->now_ms >= member->redial_at_ms) {
        member->redial_at_ms = group->now_ms + REDIAL_MS;
        rumor_ping(group, member);
    }
    rumor_send_via(group, &route, to, message);
    return true;
}

bool rumor_is_relayed(const rumor_group *group, uint64_t id) {
    const rumor_member *member = rumor_members_find(group, id);
    return member && has_anchors(member) && !answers_when_dialled(member) &&
           !is_anchor_of(group, member);
}
