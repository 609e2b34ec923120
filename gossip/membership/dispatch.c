/* A group's life cycle, and the dispatch of events to its mechanisms. */
#include <sodium.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "gossip/membership/state.h"
#include "gossip/wire/digest.h"

enum {
    LATE_MS = 100, /* A step this late means that the node itself was held up. */
    WARN_EVERY_MS = 30000,
    STIRRED_PERIODS = 20,
};

rumor_group *rumor_group_new(const rumor_group_config *config, uint64_t random_seed) {
    rumor_group *group = calloc(1, sizeof *group);
    if (!group || (config->identity && !(group->trust = calloc(1, sizeof *group->trust)))) {
        free(group);
        return NULL;
    }
    group->config = *config;
    group->revocations = rumor_revocations_empty();
    group->random = (rumor_random){random_seed};
    group->wake_at_ms = RUMOR_NEVER;
    group->members.table = (rumor_table){.item_size = sizeof(rumor_member), //
                                         .limit = RUMOR_MAX_MEMBERS};
    group->suspicions = (rumor_table){.item_size = sizeof(rumor_suspicion), //
                                      .limit = RUMOR_MAX_MEMBERS};
    snprintf(group->name, sizeof group->name, "%s", config->name);
    snprintf(group->reach.addresses, sizeof group->reach.addresses, "%s", config->addresses);
    group->reach.wildcard_port = config->wildcard_port;
    group->self = (rumor_record){
        .id = rumor_max(1, rumor_random_next(&group->random)),
        .name = rumor_span_of(group->name),
        .addresses = rumor_span_of(group->reach.addresses),
        .dial_out = config->addresses[0] == '\0',
        .bandwidth = config->bandwidth,
        .is_relay = config->is_relay,
    };
    if (config->identity) {
        group->trust->identity = *config->identity;
        group->self.id = rumor_identity_begin(&group->trust->identity, group->self.id);
        group->self.badge = rumor_identity_badge(&group->trust->identity);
    }
    if (config->is_relay) /* So that a new process is known for the old one's successor. */
        group->self.site = rumor_digest(group->name, strlen(group->name));
    group->probe.cursor = group->self.id;
    for (size_t i = 0; i < config->seed_count; i++)
        rumor_join_add_seed(group, config->seeds[i],
                            config->is_relay ? RUMOR_SEED_OF_INVITEES : RUMOR_SEED_GIVEN);
    return group;
}

void rumor_group_free(rumor_group *group) {
    if (!group)
        return;
    rumor_members_clear(group);
    rumor_table_clear(&group->revocations.table);
    if (group->trust)
        sodium_memzero(group->trust, sizeof *group->trust);
    free(group->trust);
    rumor_throttle_free(group);
    rumor_gathering_clear(group);
    free((char *)group->job.data);
    free(group);
}

rumor_status rumor_group_start(rumor_group *group, rumor_span job, rumor_error *err) {
    if (job.size > RUMOR_MAX_PAYLOAD)
        return rumor_fail(err, RUMOR_BAD_INPUT,
                          "the job takes %zu bytes to describe; the limit is %d", job.size,
                          RUMOR_MAX_PAYLOAD);
    char *description = malloc(job.size);
    if (!description)
        return rumor_out_of_memory(err);
    free((char *)group->job.data); /* A relay serves one job after another. */
    rumor_members_clear(group);
    group->job = (rumor_span){memcpy(description, job.data, job.size), job.size};
    group->job_digest = rumor_digest(job.data, job.size);
    rumor_gathering_clear(group);
    rumor_join_restart(group);
    return RUMOR_OK;
}

void rumor_group_leave(rumor_group *group) {
    group->self.state = RUMOR_LEFT;
    group->self.has_left = true;
    group->self.incarnation++;
    if (group->job_digest && !rumor_group_is_revoked(group))
        rumor_join_say_goodbye(group);
}

void rumor_group_set_header(rumor_group *group, uint64_t budget, const rumor_branch *branch) {
    if (group->budget && budget > group->budget) /* Sets off pings, whose headers spread it. */
        rumor_broadcasts_add(group, group->self.id);
    group->budget = budget;
    group->branch = *branch;
    if (group->self.lineage != branch->lineage) {
        group->self.lineage = branch->lineage;
        rumor_members_announce(group);
    }
}

void rumor_group_set_figures(rumor_group *group, rumor_live_figures figures) {
    if (figures.phase != group->figures.phase)
        rumor_summaries_on_new_phase(group);
    group->figures = figures;
}

rumor_record *rumor_group_self(rumor_group *group) {
    return &group->self;
}

uint64_t rumor_group_random(rumor_group *group) {
    return rumor_random_next(&group->random);
}

uint64_t rumor_now_ms(const rumor_group *group) {
    return group->now_ms;
}

uint64_t rumor_late_ms(const rumor_group *group) {
    return group->late_ms;
}

bool rumor_due(rumor_group *group, uint64_t at_ms) {
    if (at_ms > group->now_ms)
        group->wake_at_ms = rumor_min(group->wake_at_ms, at_ms);
    return at_ms <= group->now_ms;
}

uint64_t rumor_after(rumor_group *group, uint64_t delay_ms) {
    uint64_t at_ms = group->now_ms + rumor_max(1, delay_ms);
    rumor_due(group, at_ms);
    return at_ms;
}

void rumor_stir(rumor_group *group) {
    group->quiet_at_ms = group->now_ms + STIRRED_PERIODS * rumor_period_ms(group);
}

/* A node without weights is looking for a member that has some. */
bool rumor_is_quiet(const rumor_group *group) {
    return group->now_ms >= group->quiet_at_ms && !group->suspicions.count &&
           (group->self.lineage || group->self.is_relay || !group->members.ready);
}

uint64_t rumor_jitter(rumor_group *group, uint64_t ms) {
    return ms - ms / 2 + rumor_random_below(&group->random, ms);
}

uint64_t rumor_gossip_rounds(const rumor_group *group) {
    uint64_t rounds = 0;
    for (uint64_t others = group->members.live; others; others /= 2)
        rounds++;
    return rounds;
}

void rumor_notify(rumor_group *group, rumor_notice notice) {
    group->config.notify(group->config.context, &notice);
}

void rumor_say(rumor_group *group, rumor_notice_kind kind, const char *format, ...) {
    char text[768];
    va_list args;
    va_start(args, format);
    vsnprintf(text, sizeof text, format, args);
    va_end(args);
    rumor_notify(group, (rumor_notice){.kind = kind, .text = text});
}

bool rumor_may_warn(rumor_group *group) {
    if (group->now_ms < group->warn_at_ms)
        return false;
    group->warn_at_ms = group->now_ms + WARN_EVERY_MS;
    return true;
}

void rumor_warn_malformed(rumor_group *group, const rumor_route *origin) {
    if (rumor_may_warn(group))
        rumor_say(group, RUMOR_NOTICE_WARNING, "ignored a malformed message from %s",
                  origin->address);
}

static void on_other_version(rumor_group *group, const rumor_inbound *in) {
    if (in->message.type != RUMOR_MSG_VERSION)
        rumor_reply(group, in, (rumor_message){.type = RUMOR_MSG_VERSION});
    char text[128];
    snprintf(text, sizeof text, "it speaks protocol version %u and this node speaks version %d",
             (unsigned)in->message.version, RUMOR_PROTOCOL_VERSION);
    if (!in->origin->caller)
        rumor_notify(group, (rumor_notice){.kind = RUMOR_NOTICE_REFUSED,
                                           .address = in->origin->address,
                                           .text = text});
    else if (rumor_may_warn(group))
        rumor_say(group, RUMOR_NOTICE_WARNING, "refused %s: %s", in->origin->address, text);
}

static void (*const handlers[RUMOR_MSG_TYPES])(rumor_group *, const rumor_inbound *) = {
    [RUMOR_MSG_SYNC] = rumor_join_on_sync,      [RUMOR_MSG_SYNCED] = rumor_join_on_synced,
    [RUMOR_MSG_PING] = rumor_probe_on_ping,     [RUMOR_MSG_ACK] = rumor_probe_on_ack,
    [RUMOR_MSG_PROBE] = rumor_probe_on_probe,   [RUMOR_MSG_PROBED] = rumor_probe_on_probed,
    [RUMOR_MSG_SWAP] = rumor_summaries_on_swap, [RUMOR_MSG_SWAPPED] = rumor_summaries_on_swap,
};

/* True for a member's message. */
static bool dispatch(rumor_group *group, const rumor_inbound *in) {
    const rumor_message *message = &in->message;
    if (message->from != group->self.id)
        rumor_probe_guess(group, in->origin->round_trip_ms);
    if (message->type == RUMOR_MSG_ASK_SNAPSHOT) {
        rumor_note_reader(group, in, RUMOR_DEED_READ_STATUS);
        rumor_summaries_on_ask_snapshot(group, in);
    } else if (message->type == RUMOR_MSG_ASK_FILE && group->config.ask_file) {
        if (!group->self.is_relay)
            rumor_note_reader(group, in, RUMOR_DEED_READ_FILES);
        group->config.ask_file(group->config.context, in->origin, message);
    } else if (message->type == RUMOR_MSG_REVOCATIONS) {
        rumor_revocations_on_list(group, in);
    } else if (!group->job_digest || message->job != group->job_digest ||
               message->from == group->self.id) {
        rumor_offers_on_stranger(group, in);
    } else {
        rumor_offers_hear(group, message);
        for (size_t i = 0; i < message->record_count; i++)
            rumor_members_merge(group, in, &message->records[i]);
        /* An invited member gets no weights before it is in the table, and so in the log. */
        if (message->type == RUMOR_MSG_WANT && *in->invitee &&
            !rumor_members_find(group, message->from))
            return false;
        rumor_members_heard(group, in);
        if (handlers[message->type])
            handlers[message->type](group, in);
        return true;
    }
    return false;
}

bool rumor_group_receive(rumor_group *group, rumor_span frame, const rumor_route *origin,
                         rumor_inbound *in, rumor_record records[RUMOR_MAX_RECORDS]) {
    const rumor_message *message = &in->message;
    *in = (rumor_inbound){.origin = origin};
    rumor_throttle_received(group, frame.size);
    rumor_wire_result result = rumor_wire_decode(frame, &in->message, records);
    if (result == RUMOR_WIRE_MALFORMED) {
        rumor_warn_malformed(group, origin);
    } else if (result == RUMOR_WIRE_OTHER_VERSION) {
        on_other_version(group, in);
    } else if (message->to && message->to != group->self.id) {
        /* Or it is for an earlier process at this address, or another host with the same one. */
        rumor_forward(group, in);
    } else if (rumor_trust_open(group, in, records) && !rumor_revocations_turn_away(group, in)) {
        return dispatch(group, in);
    }
    return false;
}

/* Every mechanism looks at its own deadlines after every event, which is cheap and means that no
 * event has to know what it might set off. */
void rumor_group_tick(rumor_group *group) {
    rumor_offers_tick(group);
    rumor_join_tick(group);
    if (!group->job_digest)
        return;
    rumor_probe_tick(group);
    rumor_suspicion_tick(group);
    rumor_members_tick(group);
    rumor_reach_tick(group);
    rumor_summaries_tick(group);
}

void rumor_group_begin_step(rumor_group *group, uint64_t now_ms) {
    uint64_t late_ms = rumor_excess(now_ms, group->wake_at_ms);
    group->late_ms = late_ms >= LATE_MS ? late_ms : 0;
    group->now_ms = now_ms;
    group->wake_at_ms = RUMOR_NEVER;
}

uint64_t rumor_group_end_step(rumor_group *group) {
    if (group->self.state == RUMOR_LEFT)
        return RUMOR_NEVER;
    rumor_broadcasts_tick(group);
    rumor_throttle_tick(group);
    return group->wake_at_ms;
}
