/* Whether, and where, others can dial this node. One that some or all cannot dial keeps connections
 * open to a few listeners, its anchors, and is reached through them. */
#include <stdio.h>
#include <string.h>

#include "base/text.h"
#include "gossip/membership/state.h"

enum {
    /* Members call about as often as they are called. If this many of our probes are answered and
     * nobody has called, chance is no explanation. */
    UNCALLED_PROBES = 10,
    /* A member cannot be dialled if it answers this many probes in other ways, over this long. */
    UNDIALLED_PROBES = 3,
    UNDIALLED_MS = 10000,
    DIALLING_ROUND_TRIPS = 12, /* Both wait for that many too. A new connection takes six. */
    QUIET_ANCHOR_MS = 15000,
    MOST_ADDRESSES = 8,
};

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
    if (!reach->wildcard_port || in->message.relayed || !rumor_next_address(&seen, address))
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

void rumor_reach_set_mapped(rumor_group *group, const char *address) {
    rumor_reach *reach = &group->reach;
    char addresses[sizeof reach->addresses] = "", known[RUMOR_MAX_ADDRESS + 1];
    rumor_text_append(addresses, sizeof addresses, "%s", address);
    for (rumor_span list = group->self.addresses; rumor_next_address(&list, known);)
        if (strcmp(known, address) != 0 && strcmp(known, reach->mapped) != 0 &&
            strlen(addresses) + 1 + strlen(known) <= RUMOR_MAX_ADDRESSES)
            rumor_text_append(addresses, sizeof addresses, ",%s", known);
    snprintf(reach->mapped, sizeof reach->mapped, "%s", address);
    memcpy(reach->addresses, addresses, sizeof addresses);
    group->self.addresses = rumor_span_of(reach->addresses);
    rumor_members_announce(group);
}

/* ---- Who can dial whom ---- */

/* With a relay, being out of reach is what the user expects. */
static rumor_notice_kind how_notable(const rumor_group *group) {
    return group->members.relays && !group->self.is_relay ? RUMOR_NOTICE_INFO
                                                          : RUMOR_NOTICE_WARNING;
}

void rumor_reach_was_called(rumor_group *group) {
    group->reach.uncalled_probes = 0;
    if (!group->self.dial_out)
        return;
    group->self.dial_out = false;
    rumor_members_announce(group);
    rumor_say(group, RUMOR_NOTICE_INFO, "other members can reach this node again");
}

void rumor_reach_probe_answered(rumor_group *group, rumor_member *target) {
    rumor_reach *reach = &group->reach;
    if (!target)
        return;
    if (!target->route && !target->record.dial_out && !target->record.needs_anchors) {
        if (!target->undialled_probes++)
            target->undialled_since_ms = group->now_ms;
        else
            rumor_stir(group);
    }
    if (!reach->uncalled_probes++)
        reach->uncalled_since_ms = group->now_ms;
    if (group->self.dial_out || group->self.needs_anchors ||
        reach->uncalled_probes < UNCALLED_PROBES ||
        group->now_ms <
            reach->uncalled_since_ms + DIALLING_ROUND_TRIPS * target->record.round_trip_ms)
        return;
    group->self.dial_out = true;
    rumor_members_announce(group);
    rumor_say(group, how_notable(group),
              "other members cannot reach this node at %s, so it goes on as dial-out-only%s",
              reach->addresses,
              how_notable(group) == RUMOR_NOTICE_INFO
                  ? ", through a relay"
                  : "; open the port, or give --map-port, --advertise or --no-listen");
}

bool rumor_reach_cannot_dial(const rumor_group *group, const rumor_member *member) {
    return member->undialled_probes >= UNDIALLED_PROBES && !member->record.dial_out &&
           !member->record.needs_anchors &&
           group->now_ms >= member->undialled_since_ms + UNDIALLED_MS +
                                DIALLING_ROUND_TRIPS * member->record.round_trip_ms;
}

void rumor_reach_on_complaint(rumor_group *group, const rumor_inbound *in) {
    if (group->self.dial_out || group->self.needs_anchors)
        return;
    group->self.needs_anchors = true;
    rumor_members_announce(group);
    rumor_say(group, how_notable(group),
              "%s cannot dial this node at %s, so those that cannot will reach it through other "
              "members; a port that is open to all would spare that",
              rumor_sender_name(group, in).text, group->reach.addresses);
}

/* ---- Anchors ---- */

static bool needs_anchors(const rumor_group *group) {
    return group->self.dial_out || group->self.needs_anchors;
}

/* 0 if it cannot be one. A node that may well be dialled still anchors at any relay, so that a
 * home behind NAT trains before it has found that out. Relaying can use up all of a cap. */
static unsigned anchor_rank(const rumor_group *group, const rumor_member *member) {
    if (!member)
        return 0;
    const rumor_record *record = &member->record;
    if (record->state != RUMOR_ALIVE || record->dial_out || !member->route ||
        !(needs_anchors(group) || (record->is_relay && !group->self.is_relay)))
        return 0;
    return 1U + 4U * !record->needs_anchors + 2U * !record->bandwidth + (record->is_relay != 0);
}

static bool is_anchor(const rumor_group *group, const rumor_member *member) {
    for (size_t i = 0; i < RUMOR_ANCHORS; i++)
        if (group->self.anchors[i] == member->record.id)
            return true;
    return false;
}

/* One of the highest rank, at random; or NULL if none is above `rank`. */
static const rumor_member *better_anchor(rumor_group *group, unsigned rank) {
    const rumor_member *best = NULL;
    for (size_t i = 0, ties = 0; i < group->members.table.count; i++) {
        const rumor_member *member = rumor_members_at(group, i);
        unsigned own = is_anchor(group, member) ? 0 : anchor_rank(group, member);
        if (own < rank || (own == rank && !best))
            continue;
        ties = own > rank ? 1 : ties + 1;
        rank = own;
        best = rumor_random_below(&group->random, ties) ? best : member;
    }
    return best;
}

/* True if any has changed. */
static bool choose_anchors(rumor_group *group) {
    bool changed = false;
    for (size_t i = 0; i < RUMOR_ANCHORS; i++) {
        uint64_t *id = &group->self.anchors[i], before = *id;
        const rumor_member *anchor = rumor_members_find(group, *id);
        const rumor_member *better = better_anchor(group, anchor_rank(group, anchor));
        if (better)
            *id = better->record.id;
        else if (!needs_anchors(group) && !(anchor && anchor->record.is_relay))
            *id = 0;
        changed |= *id != before;
    }
    return changed;
}

void rumor_reach_link_lost(rumor_group *group) {
    rumor_stir(group);
}

void rumor_reach_tick(rumor_group *group) {
    rumor_reach *reach = &group->reach;
    bool has_anchors = group->self.anchors[0] || group->self.anchors[1];
    if (!group->members.live || !(needs_anchors(group) || group->members.relays || has_anchors))
        return;
    uint64_t pause_ms = rumor_is_quiet(group) ? QUIET_ANCHOR_MS : rumor_period_ms(group);
    bool may_find_first = !has_anchors && reach->anchored_changes != group->members.changes;
    if (!rumor_due(group, reach->anchored_ms + pause_ms) && !may_find_first)
        return;
    reach->anchored_ms = group->now_ms;
    reach->anchored_changes = group->members.changes;
    rumor_after(group, pause_ms);
    if (choose_anchors(group))
        rumor_members_announce(group);
    for (size_t i = 0; i < RUMOR_ANCHORS; i++) {
        const rumor_member *anchor = rumor_members_find(group, group->self.anchors[i]);
        if (!anchor || !rumor_member_is_live(anchor) || anchor->record.dial_out)
            continue;
        rumor_route route = {.lane = RUMOR_LANE_BULK};
        rumor_member_address(anchor, route.address);
        rumor_ping(group, anchor); /* Keeps the connection, and any NAT on its way, open. */
        if (anchor->route)
            rumor_send_via(group, &route, anchor->record.id,
                           (rumor_message){.type = RUMOR_MSG_ANCHOR});
    }
}
