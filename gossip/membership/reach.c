/* Whether, and where, others can dial this node. One that nobody can dial keeps connections open to
 * a few listeners, its anchors, and is probed and asked for weights through them. */
#include <stdio.h>
#include <string.h>

#include "base/text.h"
#include "gossip/membership/state.h"

/* Members call each other at random a few times a period. If this many of our probes are answered
 * and nobody has called, chance is no explanation. */
enum { UNCALLED_PROBES = 10, MOST_ADDRESSES = 8 };

static bool is_loopback(const char *address) {
    return !strncmp(address, "127.", 4) || !strncmp(address, "[::1]", 5) ||
           !strncmp(address, "localhost:", 10);
}

/* Behind one-to-one NAT, the address that works is on none of this machine's interfaces. A SYNC
 * names the address that its sender dialled, and a SYNCED the host that our call came from. */
void rumor_reach_seen_at(rumor_group *group, const rumor_inbound *in) {
    rumor_reach *reach = &group->reach;
    bool is_reply = in->message.type == RUMOR_MSG_SYNCED;
    rumor_span seen = is_reply ? in->message.synced.callers_host : in->message.sync.dialled;
    char address[RUMOR_MAX_ADDRESS + 1], known[RUMOR_MAX_ADDRESS + 1];
    if (!reach->wildcard_port || !rumor_next_address(&seen, address))
        return;
    if (is_reply)
        rumor_text_append(address, sizeof address, ":%u", reach->wildcard_port);
    size_t count = 0;
    for (rumor_span list = group->self.addresses; rumor_next_address(&list, known); count++)
        if (!strcmp(known, address))
            return;
    if (is_loopback(address) || count >= MOST_ADDRESSES ||
        group->self.addresses.size + 1 + strlen(address) > RUMOR_MAX_ADDRESSES)
        return;
    rumor_text_append(reach->addresses, sizeof reach->addresses, ",%s", address);
    group->self.addresses = rumor_span_of(reach->addresses);
    rumor_members_announce(group);
}

void rumor_reach_was_called(rumor_group *group) {
    group->reach.uncalled_probes = 0;
    if (!group->self.dial_out)
        return;
    group->self.dial_out = false;
    memset(group->self.anchors, 0, sizeof group->self.anchors);
    rumor_members_announce(group);
    rumor_say(group, RUMOR_NOTICE_INFO, "other members can reach this node again");
}

void rumor_reach_probe_answered(rumor_group *group) {
    if (group->self.dial_out || ++group->reach.uncalled_probes < UNCALLED_PROBES)
        return;
    group->self.dial_out = true;
    rumor_members_announce(group);
    rumor_say(group, RUMOR_NOTICE_WARNING,
              "other members cannot reach this node at %s, so it goes on as dial-out-only; open "
              "the port, or give --advertise or --no-listen",
              group->reach.addresses);
}

static bool can_anchor(const rumor_group *group, const rumor_member *member) {
    for (size_t i = 0; i < RUMOR_ANCHORS; i++)
        if (group->self.anchors[i] == member->record.id)
            return false;
    return !member->record.dial_out && rumor_member_is_responsive(group, member);
}

static bool can_anchor_without_cap(const rumor_group *group, const rumor_member *member) {
    return !member->record.bandwidth && can_anchor(group, member);
}

/* NULL to keep the one that there is. Relaying for others can use up all of a member's cap. */
static const rumor_member *better_anchor(rumor_group *group, const rumor_member *anchor) {
    if (anchor && !anchor->record.bandwidth)
        return NULL;
    const rumor_member *better = rumor_members_pick(group, can_anchor_without_cap);
    return better || anchor ? better : rumor_members_pick(group, can_anchor);
}

void rumor_reach_tick(rumor_group *group) {
    if (!group->self.dial_out || !group->members.live ||
        !rumor_due(group, group->reach.anchor_at_ms))
        return;
    group->reach.anchor_at_ms = rumor_after(group, rumor_period_ms(group));
    for (size_t i = 0; i < RUMOR_ANCHORS; i++) {
        const rumor_member *anchor = rumor_members_find(group, group->self.anchors[i]);
        if (anchor && (anchor->record.state != RUMOR_ALIVE || anchor->record.dial_out))
            anchor = NULL;
        const rumor_member *better = better_anchor(group, anchor);
        if (better) {
            anchor = better;
            group->self.anchors[i] = anchor->record.id;
            rumor_members_announce(group);
        }
        if (!anchor)
            continue;
        rumor_ping(group, anchor); /* Keeps the connection, and any NAT on its way, open. */
        rumor_send(group, anchor, RUMOR_LANE_BULK, (rumor_message){.type = RUMOR_MSG_ANCHOR});
    }
}
