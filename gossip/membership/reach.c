/* Whether, and where, others can dial this node. One that nobody can dial keeps connections open to
 * a few listeners, its anchors, and is probed through them. */
#include <stdio.h>
#include <string.h>

#include "base/text.h"
#include "gossip/core/state.h"

/* Members call each other at random a few times a period. If this many of our probes are answered
 * and nobody has called, chance is no explanation. */
enum { UNCALLED_PROBES = 10, MOST_ADDRESSES = 8 };

static bool is_loopback(const char *address) {
    return !strncmp(address, "127.", 4) || !strncmp(address, "[::1]", 5) ||
           !strncmp(address, "localhost:", 10);
}

/* Behind one-to-one NAT, the address that works is on none of this machine's interfaces. A SYNC
 * names the address that its sender dialled, and a SYNCED the host that our call came from. */
void rumor_reach_seen_at(rumor_core *core, const rumor_inbound *in) {
    rumor_reach *reach = &core->reach;
    rumor_span seen = in->message.address;
    char address[RUMOR_MAX_ADDRESS + 1], known[RUMOR_MAX_ADDRESS + 1];
    if (!reach->wildcard_port || !rumor_next_address(&seen, address))
        return;
    if (in->message.type == RUMOR_MSG_SYNCED)
        rumor_text_append(address, sizeof address, ":%u", reach->wildcard_port);
    size_t count = 0;
    for (rumor_span list = core->self.addresses; rumor_next_address(&list, known); count++)
        if (!strcmp(known, address))
            return;
    if (is_loopback(address) || count >= MOST_ADDRESSES ||
        core->self.addresses.size + 1 + strlen(address) > RUMOR_MAX_ADDRESSES)
        return;
    rumor_text_append(reach->addresses, sizeof reach->addresses, ",%s", address);
    core->self.addresses = rumor_span_of(reach->addresses);
    rumor_members_announce(core);
}

void rumor_reach_was_called(rumor_core *core) {
    core->reach.uncalled_probes = 0;
    if (!core->self.dial_out)
        return;
    core->self.dial_out = false;
    memset(core->self.anchors, 0, sizeof core->self.anchors);
    rumor_members_announce(core);
    rumor_say(core, RUMOR_NOTICE_INFO, "other members can reach this node again");
}

void rumor_reach_probe_answered(rumor_core *core) {
    if (core->self.dial_out || ++core->reach.uncalled_probes < UNCALLED_PROBES)
        return;
    core->self.dial_out = true;
    rumor_members_announce(core);
    rumor_say(core, RUMOR_NOTICE_WARNING,
              "other members cannot reach this node at %s, so it goes on as dial-out-only; open "
              "the port, or give --advertise or --no-listen",
              core->reach.addresses);
}

static bool can_anchor(const rumor_core *core, const rumor_member *member) {
    for (size_t i = 0; i < RUMOR_ANCHORS; i++)
        if (core->self.anchors[i] == member->record.id)
            return false;
    return !member->record.dial_out && rumor_member_is_responsive(core, member);
}

void rumor_reach_tick(rumor_core *core) {
    if (!core->self.dial_out || !core->members.live || !rumor_due(core, core->reach.anchor_at_ms))
        return;
    core->reach.anchor_at_ms = rumor_after(core, rumor_period_ms(core));
    for (size_t i = 0; i < RUMOR_ANCHORS; i++) {
        const rumor_member *anchor = rumor_members_find(core, core->self.anchors[i]);
        if (!anchor || anchor->record.state != RUMOR_ALIVE || anchor->record.dial_out) {
            anchor = rumor_members_pick(core, can_anchor);
            if (!anchor)
                continue;
            core->self.anchors[i] = anchor->record.id;
            rumor_members_announce(core);
        }
        rumor_ping(core, anchor); /* Keeps the connection, and any NAT on its way, open. */
    }
}
