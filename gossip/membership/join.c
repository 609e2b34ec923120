/* Finding the cluster, and finding it again. A newcomer asks its seeds for the job and then syncs
 * member tables with them. Seeds that are not live members, and members that died, are dialled
 * again for as long as the node runs; that is all it takes to heal a partition. */
#include <stdio.h>
#include <string.h>

#include "gossip/membership/state.h"

enum {
    RETRY_TICK_MS = 500,
    /* An address is retried after a tenth of the time that it has been silent, within these
     * bounds. So healing takes a tenth as long as the partition did. */
    RETRY_SHARE = 10,
    SOONEST_RETRY_MS = 1000,
    LATEST_SEED_RETRY_MS = 5000,
    LATEST_RETRY_MS = 60000,
    /* Syncs carry the whole table, so both intervals grow with it and traffic stays flat. */
    SYNC_MS = 30000,
    SYNC_MS_PER_MEMBER = 100,
    REPAIR_MS = 1000,
    REPAIR_MS_PER_MEMBER = 5,
    LOOK_MS = 2000,
    FIRST_RELAY_MS = 10000, /* For a seed to answer, before a later one may choose the founder. */
    GOODBYES = 12,
};

static rumor_seed *find_seed(rumor_group *group, rumor_span address) {
    for (size_t i = 0; i < group->join.seed_count; i++)
        if (rumor_span_equal(address, rumor_span_of(group->join.seeds[i].address)))
            return &group->join.seeds[i];
    return NULL;
}

void rumor_join_add_seed(rumor_group *group, const char *address, rumor_seed_kind kind) {
    rumor_join *join = &group->join;
    if (join->seed_count == RUMOR_COUNT(join->seeds) || find_seed(group, rumor_span_of(address)))
        return;
    rumor_seed *seed = &join->seeds[join->seed_count++];
    snprintf(seed->address, sizeof seed->address, "%s", address);
    seed->kind = kind;
}

void rumor_join_restart(rumor_group *group) {
    group->join.retry_at_ms = 0;
    for (size_t i = 0; i < group->join.seed_count; i++)
        group->join.seeds[i].retry_at_ms = group->join.seeds[i].silent_since_ms = 0;
}

bool rumor_join_has_looked(rumor_group *group) {
    rumor_join *join = &group->join;
    if (!join->alone_at_ms)
        join->alone_at_ms = group->now_ms + (join->seed_count ? LOOK_MS : 0);
    return group->members.ready || rumor_due(group, join->alone_at_ms);
}

bool rumor_join_knows_of_others(const rumor_group *group) {
    return group->members.table.count || group->join.seed_count > group->join.seeds[0].is_me;
}

/* Live members first, then dead ones, which may only have been cut off. A node that has met nobody
 * since its own restart passes on what it remembered. */
size_t rumor_join_addresses(const rumor_group *group,
                            char out[RUMOR_REMEMBERED][RUMOR_MAX_ADDRESS + 1]) {
    size_t count = 0, total = group->members.table.count;
    size_t start = rumor_table_rank(&group->members.table, group->self.id); /* Differs by node. */
    for (uint64_t state = RUMOR_ALIVE; state <= RUMOR_LEFT; state++) {
        for (size_t i = 0; i < total && count < RUMOR_REMEMBERED; i++) {
            const rumor_member *member = rumor_members_at(group, (start + i) % total);
            if (member->record.state == state && !member->record.dial_out)
                rumor_member_address(member, out[count++]);
        }
    }
    for (size_t i = 0; i < group->join.seed_count && count < RUMOR_REMEMBERED; i++) {
        const rumor_seed *seed = &group->join.seeds[i];
        if (!seed->is_me && !seed->has_answered)
            rumor_span_copy(rumor_span_of(seed->address), out[count++], RUMOR_MAX_ADDRESS + 1);
    }
    return count;
}

/* The table goes in pages. Only the first can be a request. Whoever listens at an address may
 * since have been revoked, and gets this node's record alone. Every page starts with the sender, so
 * each stands alone. */
static void send_table(rumor_group *group, const rumor_route *route, uint64_t to,
                       rumor_message message, bool first_page_only) {
    rumor_record records[RUMOR_MAX_RECORDS] = {rumor_trust_own_record(group)};
    size_t total = to ? group->members.table.count : 0, next = 0;
    size_t start = rumor_random_below(&group->random, total);
    do {
        message.records = records;
        for (message.record_count = 1; message.record_count < RUMOR_MAX_RECORDS && next < total;)
            records[message.record_count++] =
                rumor_members_at(group, (start + next++) % total)->record;
        rumor_send_via(group, route, to, message);
        message = (rumor_message){.type = RUMOR_MSG_SYNCED};
    } while (next < total && !first_page_only);
}

/* `to` is 0 to sync with whoever listens there now. */
static void request_sync(rumor_group *group, const rumor_route *route, uint64_t to) {
    rumor_message request = {.type = RUMOR_MSG_SYNC, .sync.stamp_ms = group->now_ms};
    if (!route->caller)
        request.sync.dialled = rumor_span_of(route->address);
    send_table(group, route, to, request, false);
}

void rumor_join_tables_differ(rumor_group *group, const rumor_inbound *in) {
    rumor_stir(group);
    if (group->now_ms < group->join.repair_at_ms)
        return;
    group->join.repair_at_ms =
        group->now_ms + REPAIR_MS + REPAIR_MS_PER_MEMBER * group->members.live;
    request_sync(group, in->origin, in->message.from);
}

static rumor_seed *seed_of(rumor_group *group, const rumor_inbound *in) {
    bool is_direct = !in->origin->caller && !in->message.relayed;
    return is_direct ? find_seed(group, rumor_span_of(in->origin->address)) : NULL;
}

void rumor_join_seed_answered(rumor_group *group, const rumor_inbound *in) {
    rumor_seed *seed = seed_of(group, in);
    if (seed) {
        seed->member = in->message.from;
        seed->has_answered = true;
        seed->silent_since_ms = 0;
    }
}

void rumor_join_note_vacancy(rumor_group *group, const rumor_inbound *in) {
    rumor_seed *seed = seed_of(group, in);
    if (seed)
        seed->is_vacant = true;
}

/* A seed that takes part in a gathering has no job yet, but it is not silent. */
void rumor_join_seed_is_waiting(rumor_group *group, const rumor_inbound *in) {
    rumor_seed *seed = seed_of(group, in);
    if (seed)
        seed->silent_since_ms = 0;
}

/* A seed that has asked for this node's job will soon have it. */
void rumor_join_hasten(rumor_group *group, const rumor_inbound *in) {
    rumor_seed *seed = seed_of(group, in);
    if (seed)
        seed->retry_at_ms = seed->silent_since_ms = 0;
}

/* Hearing our own request is the one sure way to tell that a seed is this node, whatever names,
 * interfaces and NAT lie between. */
bool rumor_join_is_own_first_seed(rumor_group *group, const rumor_inbound *in) {
    const rumor_message *message = &in->message;
    rumor_seed *seed = message->type == RUMOR_MSG_ASK_JOB
                           ? find_seed(group, message->ask_job.dialled)
                       : message->type == RUMOR_MSG_SYNC ? find_seed(group, message->sync.dialled)
                                                         : NULL;
    if (!seed || seed->is_me)
        return false;
    seed->is_me = true;
    return seed == group->join.seeds;
}

/* Two processes cannot hold one port, so a site's new process there has replaced its old one. */
static void retire_predecessors(rumor_group *group, const rumor_record *successor) {
    for (size_t i = 0; successor->addresses.size && i < group->members.table.count; i++) {
        rumor_member *member = rumor_members_at(group, i);
        if (member->record.site == successor->site && member->record.id != successor->id &&
            member->record.state != RUMOR_LEFT &&
            rumor_span_equal(member->record.addresses, successor->addresses) &&
            rumor_span_equal(rumor_badge_name(member->record.badge),
                             rumor_badge_name(successor->badge)))
            /* Leaving with a result would say that it had finished. */
            rumor_members_set_state(group, member,
                                    member->record.result.budget ? RUMOR_DEAD : RUMOR_LEFT);
    }
}

void rumor_join_on_sync(rumor_group *group, const rumor_inbound *in) {
    rumor_reach_seen_at(group, in);
    const rumor_member *member = rumor_members_find(group, in->message.from);
    if (member)
        retire_predecessors(group, &member->record);
    rumor_message reply = {.type = RUMOR_MSG_SYNCED, .synced.stamp_ms = in->message.sync.stamp_ms};
    if (in->origin->caller)
        reply.synced.callers_host = rumor_span_of(in->origin->address);
    send_table(group, in->origin, in->message.from, reply, false);
    if (member && !member->route) /* Shows a newcomer at once that it can be dialled. */
        rumor_ping(group, member);
}

void rumor_join_on_synced(rumor_group *group, const rumor_inbound *in) {
    rumor_reach_seen_at(group, in);
    rumor_probe_sample(group, in->message.from, in->message.synced.stamp_ms);
    rumor_join_seed_answered(group, in);
}

void rumor_join_say_goodbye(rumor_group *group) {
    rumor_member *peers[GOODBYES];
    size_t count = rumor_members_pick_many(group, rumor_member_is_responsive, peers, GOODBYES);
    for (size_t i = 0; i < count; i++) {
        rumor_route route = rumor_route_to(group, peers[i]);
        rumor_summaries_send(group, peers[i]);
        send_table(group, &route, peers[i]->record.id, (rumor_message){.type = RUMOR_MSG_SYNCED},
                   true);
    }
}

static uint64_t next_retry_ms(const rumor_group *group, uint64_t silent_since_ms,
                              uint64_t latest_ms) {
    uint64_t delay_ms = (group->now_ms - silent_since_ms) / RETRY_SHARE;
    return group->now_ms + rumor_clamp(delay_ms, SOONEST_RETRY_MS, latest_ms);
}

static bool is_awaited(const rumor_group *group, const rumor_seed *seed) {
    if (seed->has_answered && group->job_digest)
        return false;
    if (seed->kind == RUMOR_SEED_OF_INVITEES)
        return !group->members.live && !group->self.is_relay;
    return seed->kind == RUMOR_SEED_GIVEN && !(seed->is_vacant && group->offers.has_explained);
}

/* Of several relays only the first that answers is asked, or each would choose a founder. */
static bool may_found_through(const rumor_group *group, const rumor_seed *seed) {
    for (const rumor_seed *earlier = group->join.seeds; earlier < seed; earlier++)
        if (earlier->is_vacant || group->now_ms < earlier->silent_since_ms + FIRST_RELAY_MS)
            return false;
    return !group->config.only_joins && !group->self.is_relay;
}

static void retry_seed(rumor_group *group, rumor_seed *seed) {
    const rumor_member *member = rumor_members_find(group, seed->member);
    /* A node that hears from nobody probes slowly, so its "alive" may be long out of date. */
    bool is_in_touch =
        member && rumor_member_is_responsive(group, member) && !group->probe.local_health;
    if (seed->is_me || is_in_touch || group->now_ms < seed->retry_at_ms)
        return;
    if (!seed->silent_since_ms)
        seed->silent_since_ms = group->now_ms;
    else if (is_awaited(group, seed))
        rumor_notify(group, (rumor_notice){.kind = RUMOR_NOTICE_SEED_SILENT,
                                           .address = seed->address,
                                           .silent_ms = group->now_ms - seed->silent_since_ms});
    seed->retry_at_ms = next_retry_ms(group, seed->silent_since_ms,
                                      seed->kind ? LATEST_SEED_RETRY_MS : LATEST_RETRY_MS);
    rumor_route route = {0};
    memcpy(route.address, seed->address, sizeof route.address);
    if (group->job_digest)
        request_sync(group, &route, 0);
    else
        rumor_send_via(group, &route, 0,
                       (rumor_message){.type = RUMOR_MSG_ASK_JOB,
                                       .ask_job = {rumor_span_of(seed->address),
                                                   may_found_through(group, seed)}});
}

static bool is_due_for_retry(const rumor_group *group, const rumor_member *member) {
    return member->record.state == RUMOR_DEAD && !member->record.dial_out &&
           group->now_ms >= member->retry_at_ms;
}

/* A ping for whoever is there: the dead member, or a new process at its address. Its ack shows
 * that the tables differ, and a sync follows. */
static void retry_a_dead_member(rumor_group *group) {
    if (group->members.table.count == group->members.live)
        return;
    rumor_member *member = rumor_members_pick(group, is_due_for_retry);
    if (!member)
        return;
    member->retry_at_ms = next_retry_ms(group, member->changed_ms, LATEST_RETRY_MS);
    rumor_send_everywhere(group, member, 0, (rumor_message){.type = RUMOR_MSG_PING});
}

void rumor_join_tick(rumor_group *group) {
    rumor_join *join = &group->join;
    if (group->members.ready)
        join->alone_at_ms = group->now_ms;
    if ((group->job_digest || !group->offers.has_offer) && rumor_due(group, join->retry_at_ms)) {
        join->retry_at_ms = rumor_after(group, RETRY_TICK_MS);
        for (size_t i = 0; i < join->seed_count; i++)
            retry_seed(group, &join->seeds[i]);
        retry_a_dead_member(group);
    }
    if (group->members.live && rumor_due(group, join->sync_at_ms)) {
        const rumor_member *peer = rumor_members_pick(group, rumor_member_is_responsive);
        if (peer && join->sync_at_ms && !rumor_is_quiet(group)) {
            rumor_route route = rumor_route_to(group, peer);
            request_sync(group, &route, peer->record.id);
        }
        uint64_t interval_ms = SYNC_MS + SYNC_MS_PER_MEMBER * group->members.live;
        join->sync_at_ms = rumor_after(group, rumor_jitter(group, interval_ms));
    }
}
