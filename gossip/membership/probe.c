/* SWIM's failure detector. Once a period, ping the next member; if it is slow, ask a few others to
 * ping it too; if nobody hears from it by the period's end, suspect it.
 *
 * Lifeguard adds self-doubt. Helpers report failure as well as success, so a node that hears from
 * none of them, or that has to refute charges, takes itself for the slow one and probes less.
 *
 * A quiet node probes less too, and mostly the member whose id follows its own. So every member has
 * one watcher, and a death is found soon although few messages are sent. */
#include <math.h>
#include <stdlib.h>

#include "gossip/membership/state.h"

enum {
    /* Below this, a busy machine's scheduling would be taken for the network's. */
    LEAST_TIMEOUT_MS = 200,
    MOST_TIMEOUT_MS = 10000,
    PERIOD_TIMEOUTS = 3, /* One for the ping and two for the helpers' longer path. */
    HELPERS = 3,
    WORST_LOCAL_HEALTH = 4,
    QUIET_REST_MS = 3000, /* Between probes of the next member. It adds to every detection. */
    QUIET_LAP_EVERY = 7,  /* One probe in so many goes on round the others. */
};

uint64_t rumor_timeout_ms(const rumor_group *group) {
    double estimate = group->probe.round_trip_ms + 4 * group->probe.deviation_ms; /* As TCP's. */
    return rumor_clamp((uint64_t)estimate, LEAST_TIMEOUT_MS, MOST_TIMEOUT_MS);
}

uint64_t rumor_period_ms(const rumor_group *group) {
    return PERIOD_TIMEOUTS * rumor_timeout_ms(group);
}

static rumor_message ping_for(const rumor_group *group, const rumor_member *member) {
    return (rumor_message){
        .type = RUMOR_MSG_PING,
        .ping = {.stamp_ms = group->now_ms, .cannot_dial = rumor_reach_cannot_dial(group, member)}};
}

void rumor_ping(rumor_group *group, const rumor_member *member) {
    rumor_send(group, member, ping_for(group, member));
}

uint64_t rumor_round_trip_ms(const rumor_group *group, uint64_t id) {
    const rumor_member *member = rumor_members_find(group, id);
    return member ? member->record.round_trip_ms : 0;
}

/* On a slow link, members would be dead before the first sample came. */
void rumor_probe_guess(rumor_group *group, uint64_t round_trip_ms) {
    rumor_probe *probe = &group->probe;
    if (probe->delay != RUMOR_DELAY_UNKNOWN || round_trip_ms < LEAST_TIMEOUT_MS)
        return;
    probe->delay = RUMOR_DELAY_GUESSED;
    probe->round_trip_ms = (double)rumor_min(round_trip_ms, RUMOR_MAX_ROUND_TRIP_MS);
    probe->deviation_ms = probe->round_trip_ms / 8;
}

/* Replies echo the request's stamp, so even one that comes too late teaches us the link's delay.
 * But a peer that wakes from a pause answers many old pings at once, so late samples are capped
 * and rationed. */
void rumor_probe_sample(rumor_group *group, uint64_t from, uint64_t stamp_ms) {
    rumor_probe *probe = &group->probe;
    uint64_t period_ms = rumor_period_ms(group);
    if (!stamp_ms || stamp_ms > group->now_ms)
        return;
    rumor_member *member = rumor_members_find(group, from);
    uint64_t most_ms = rumor_max(period_ms, rumor_round_trip_ms(group, from));
    uint64_t sample = rumor_min(group->now_ms - stamp_ms, most_ms);
    if (probe->delay == RUMOR_DELAY_GUESSED && (double)sample < probe->round_trip_ms) {
        probe->round_trip_ms = (double)sample;
        probe->deviation_ms = probe->round_trip_ms / 8;
    }
    probe->delay = RUMOR_DELAY_MEASURED;
    if (sample > rumor_timeout_ms(group)) {
        if (group->now_ms < probe->late_sample_at_ms)
            return;
        probe->late_sample_at_ms = group->now_ms + period_ms;
    }
    double error = (double)sample - probe->round_trip_ms;
    probe->round_trip_ms += error / 8;
    probe->deviation_ms += (fabs(error) - probe->deviation_ms) / 4;
    if (member)
        member->record.round_trip_ms = rumor_min(sample, RUMOR_MAX_ROUND_TRIP_MS);
}

void rumor_probe_next(rumor_group *group, uint64_t id) {
    if (id != group->probe.target)
        group->probe.urgent = id;
}

void rumor_probe_lower_health(rumor_group *group) {
    group->probe.local_health = rumor_min(group->probe.local_health + 1, WORST_LOCAL_HEALTH);
}

static void report_to_asker(rumor_group *group, struct rumor_relay *relay, bool answered) {
    rumor_send_via(group, &relay->route, relay->asker,
                   (rumor_message){.type = RUMOR_MSG_PROBED, .probed = {relay->subject, answered}});
    relay->asker = 0;
}

/* The rest of a long period is cut short. A pause inflates the timeout, and only fresh samples
 * bring it down again. */
static void target_answered(rumor_group *group) {
    group->probe.next_at_ms =
        rumor_min(group->probe.next_at_ms, group->now_ms + PERIOD_TIMEOUTS * LEAST_TIMEOUT_MS);
    group->probe.local_health = rumor_excess(group->probe.local_health, 1);
    rumor_reach_probe_answered(group, rumor_members_find(group, group->probe.target));
    group->probe.target = 0;
}

/* Any message is as good as an ack. */
void rumor_probe_heard(rumor_group *group, uint64_t id) {
    if (id == group->probe.target)
        target_answered(group);
    if (id == group->probe.urgent)
        group->probe.urgent = 0;
    for (size_t i = 0; i < RUMOR_RELAYS; i++)
        if (group->probe.relays[i].asker && group->probe.relays[i].subject == id)
            report_to_asker(group, &group->probe.relays[i], true);
}

void rumor_probe_on_ping(rumor_group *group, const rumor_inbound *in) {
    rumor_reply(group, in,
                (rumor_message){.type = RUMOR_MSG_ACK,
                                .ping = {.stamp_ms = in->message.ping.stamp_ms,
                                         .members_digest = rumor_members_digest(group)}});
    if (in->message.ping.cannot_dial)
        rumor_reach_on_complaint(group, in);
}

void rumor_probe_on_ack(rumor_group *group, const rumor_inbound *in) {
    rumor_probe_sample(group, in->message.from, in->message.ping.stamp_ms);
    rumor_revocations_compare(group, in, in->message.ping.revocations_digest);
    if (in->message.ping.members_digest != rumor_members_digest(group))
        rumor_join_tables_differ(group, in);
}

void rumor_probe_on_probe(rumor_group *group, const rumor_inbound *in) {
    struct rumor_relay request = {.asker = in->message.from,
                                  .subject = in->message.probe.subject,
                                  .deadline_ms = group->now_ms + in->message.probe.wait_ms,
                                  .route = *in->origin};
    const rumor_member *subject = rumor_members_find(group, request.subject);
    for (size_t i = 0; subject && i < RUMOR_RELAYS; i++) {
        if (!group->probe.relays[i].asker) {
            group->probe.relays[i] = request;
            rumor_ping(group, subject);
            return;
        }
    }
    report_to_asker(group, &request, false);
}

void rumor_probe_on_probed(rumor_group *group, const rumor_inbound *in) {
    if (!group->probe.target || in->message.probed.subject != group->probe.target)
        return;
    group->probe.helpers_heard++;
    if (in->message.probed.answered)
        target_answered(group);
}

static bool can_help(const rumor_group *group, const rumor_member *member) {
    return member->record.id != group->probe.target && !member->record.dial_out &&
           rumor_member_is_responsive(group, member);
}

static void ask_helpers(rumor_group *group, rumor_member *target) {
    rumor_probe *probe = &group->probe;
    rumor_member *helpers[HELPERS];
    size_t count = 0;
    rumor_stir(group);
    for (size_t i = 0; i < RUMOR_ANCHORS; i++) /* Its anchors are sure to hold a connection. */
        if ((helpers[count] = rumor_members_find(group, target->record.anchors[i])) &&
            rumor_member_is_live(helpers[count]))
            count++;
    if (!count || (!target->record.dial_out && !target->record.needs_anchors))
        count = rumor_members_pick_many(group, can_help, helpers, HELPERS);
    rumor_message ping = ping_for(group, target);
    rumor_message request = {.type = RUMOR_MSG_PROBE,
                             .probe.subject = probe->target,
                             .probe.wait_ms =
                                 rumor_min((probe->next_at_ms - group->now_ms) / 2, 60000)};
    for (size_t i = 0; i < count; i++) {
        rumor_route route = rumor_route_to(group, helpers[i]);
        rumor_send(group, helpers[i], request);
        if (ping.ping.cannot_dial) /* There may be no other way to tell it. */
            rumor_send_via(group, &route, probe->target, ping);
    }
    probe->helpers = count;
    probe->indirect_at_ms = RUMOR_NEVER;

    /* Perhaps only this route has failed: try its other addresses, and its own connection. */
    if (target->caller)
        rumor_send_via(group, &(rumor_route){.caller = target->caller}, probe->target, ping);
    if (!target->record.dial_out)
        rumor_send_everywhere(group, target, probe->target, ping);
    free(target->route);
    target->route = NULL;
    /* It keeps its connections to its anchors open, but may have closed the one to this node. */
    if (target->record.anchors[0] != group->self.id &&
        target->record.anchors[1] != group->self.id && rumor_live_anchor(group, target))
        target->caller = 0;
}

static rumor_member *live_after(const rumor_group *group, uint64_t id) {
    size_t count = group->members.table.count;
    size_t start = rumor_table_rank(&group->members.table, id + 1);
    for (size_t i = 0; i < count; i++) {
        rumor_member *member = rumor_members_at(group, (start + i) % count);
        if (rumor_member_is_live(member))
            return member;
    }
    return NULL;
}

/* Members are probed in the order of their random ids, so each is reached within one lap. NULL
 * while a quiet node rests. */
static rumor_member *next_target(rumor_group *group) {
    rumor_probe *probe = &group->probe;
    rumor_member *urgent = rumor_members_find(group, probe->urgent);
    probe->urgent = 0;
    if (urgent && rumor_member_is_live(urgent))
        return urgent;
    if (rumor_is_quiet(group) && (probe->quiet_probes + 1) % QUIET_LAP_EVERY) {
        if (!rumor_due(group, probe->rests_until_ms))
            return NULL;
        probe->quiet_probes++;
        probe->rests_until_ms = group->now_ms + QUIET_REST_MS;
        return live_after(group, group->self.id);
    }
    rumor_member *next = live_after(group, probe->cursor);
    probe->quiet_probes = 0;
    if (!next)
        return NULL;
    probe->cursor = next->record.id;
    if (next->record.dial_out) /* If it can be dialled after all, this is how it learns so. */
        rumor_send_everywhere(group, next, next->record.id, ping_for(group, next));
    return next;
}

static void begin_probe(rumor_group *group) {
    rumor_probe *probe = &group->probe;
    rumor_member *target = next_target(group);
    probe->target = 0;
    if (!target)
        return;
    uint64_t timeout_ms = rumor_max(rumor_timeout_ms(group), 2 * target->record.round_trip_ms);
    timeout_ms = rumor_min(timeout_ms * (1 + probe->local_health), MOST_TIMEOUT_MS);
    probe->target = target->record.id;
    probe->helpers = probe->helpers_heard = 0;
    probe->indirect_at_ms = rumor_after(group, timeout_ms);
    probe->next_at_ms = rumor_after(group, PERIOD_TIMEOUTS * timeout_ms);
    rumor_ping(group, target);
}

void rumor_probe_tick(rumor_group *group) {
    rumor_probe *probe = &group->probe;
    for (size_t i = 0; i < RUMOR_RELAYS; i++)
        if (probe->relays[i].asker && rumor_due(group, probe->relays[i].deadline_ms))
            report_to_asker(group, &probe->relays[i], false);

    rumor_member *target = probe->target ? rumor_members_find(group, probe->target) : NULL;
    if (!target || !rumor_member_is_live(target) || group->late_ms) {
        probe->target = 0; /* If we slept, its ack may be waiting unread. */
        target = NULL;
    }
    if (!group->members.live)
        return;
    if (!rumor_due(group, probe->next_at_ms)) {
        if (target && rumor_due(group, probe->indirect_at_ms))
            ask_helpers(group, target);
        return;
    }
    if (target) {
        if (probe->helpers > 1 && !probe->helpers_heard)
            rumor_probe_lower_health(group);
        rumor_suspicion_accuse(group, target, group->self.id);
        rumor_ping(group, target);
    }
    begin_probe(group);
}
