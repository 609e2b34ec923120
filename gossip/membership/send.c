/* Messages out: the header, the records that ride along, and the choice of route. */
#include <stdio.h>
#include <string.h>

#include "gossip/core/state.h"

void rumor_member_address(const rumor_member *member, char out[RUMOR_MAX_ADDRESS + 1]) {
    rumor_span list = member->route ? rumor_span_of(member->route) : member->record.addresses;
    if (!rumor_next_address(&list, out))
        out[0] = '\0';
}

/* The sender's own record, the news, and any charge against the recipient, who alone can refute
 * it and so should be the first to hear. */
static size_t gather_records(rumor_core *core, uint64_t to, rumor_record *out) {
    size_t count = 0;
    out[count++] = core->self;
    const rumor_member *recipient = rumor_members_find(core, to);
    if (recipient && recipient->record.state != RUMOR_ALIVE)
        out[count++] = recipient->record;
    return count + rumor_news_take(core, out + count);
}

void rumor_send_via(rumor_core *core, const rumor_route *route, uint64_t to,
                    rumor_message message) {
    message.job = core->job_digest;
    message.from = core->self.id;
    message.to = to;
    message.lineage = core->lineage.id;
    message.ready = rumor_has_weights(core);
    message.claim = core->now_ms < core->lineage.claim_expires_ms ? core->lineage.claim : 0;
    message.depth = rumor_min(core->lineage.depth, RUMOR_MAX_COUNT);
    message.stride = core->stride.own;
    message.origin = rumor_origin_to_tell(core);
    message.budget = core->ledger.budget;
    message.ended = core->ledger.ended;
    message.elapsed_ms = rumor_min(core->ledger.elapsed_ms, RUMOR_MAX_COUNT);

    rumor_record records[RUMOR_NEWS_PER_MESSAGE + 2];
    if (message.type == RUMOR_MSG_PING || message.type == RUMOR_MSG_ACK) {
        message.record_count = gather_records(core, to, records);
        message.records = records;
    }
    char frame[RUMOR_MAX_FRAME];
    size_t size = rumor_wire_encode(&message, frame, sizeof frame);
    if (size)
        rumor_throttle_send(core, route, (rumor_span){frame, size},
                            message.type >= RUMOR_MSG_OFFER && message.type <= RUMOR_MSG_BUSY);
}

void rumor_reply(rumor_core *core, const rumor_inbound *in, rumor_message message) {
    rumor_send_via(core, in->origin, in->message.from, message);
}

void rumor_send_everywhere(rumor_core *core, const rumor_member *member, uint64_t to,
                           rumor_message message) {
    enum { MOST = 8 };
    rumor_route route = {.lane = RUMOR_LANE_CONTROL};
    rumor_span list = member->record.addresses;
    for (size_t i = 0; i < MOST && rumor_next_address(&list, route.address); i++)
        rumor_send_via(core, &route, to, message);
}

static bool route_known(const rumor_member *member) {
    rumor_span list = member->record.addresses;
    return member->route || member->record.dial_out || !memchr(list.data, ',', list.size);
}

void rumor_send(rumor_core *core, const rumor_member *member, rumor_lane lane,
                rumor_message message) {
    uint64_t id = member->record.id;
    if (member->record.dial_out) {
        if (member->caller)
            rumor_send_via(core, &(rumor_route){.caller = member->caller}, id, message);
    } else if (lane == RUMOR_LANE_BULK || route_known(member)) {
        rumor_route route = {.lane = lane};
        rumor_member_address(member, route.address);
        rumor_send_via(core, &route, id, message);
    } else { /* A host with several interfaces: the first to answer becomes the route. */
        rumor_send_everywhere(core, member, id, message);
    }
}

bool rumor_route_ready(rumor_core *core, const rumor_member *member) {
    if (route_known(member))
        return true;
    rumor_ping(core, member);
    rumor_members_went_silent(core, member->record.id); /* Until its answer. */
    return false;
}
