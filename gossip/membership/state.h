/* gossip/membership/state.h: a group's insides. Each mechanism has one file, one struct here that
 * only it writes, and the few functions that the others call. */
#pragma once

#include "gossip/membership/group.h"

typedef struct {
    rumor_dated_summary dated;
    uint64_t held_since_ms;
} rumor_held_summary;

/* ---- members.c: who is in the cluster, and the news about them ---- */

typedef struct {
    rumor_record record; /* Its name and addresses point into `strings`. */
    char *strings;
    char *route;          /* The address at which it last answered, or NULL. */
    uint64_t caller;      /* The connection over which it last called, or 0. */
    uint64_t bulk_caller; /* The one that it keeps open to this node as its anchor, or 0. */
    uint64_t changed_ms;  /* When its state last changed. */
    uint64_t retry_at_ms; /* DEAD: when to dial it again. */
    uint64_t round_trip_ms;
    rumor_held_summary *summary; /* Or NULL. */
} rumor_member;

typedef struct {
    rumor_table table;    /* Of rumor_member: everyone but this node. */
    uint64_t live, ready; /* Alive or suspect; and those of them that have weights. */
    uint64_t digest;      /* Of the live records, to notice that two tables differ. */
    uint64_t changes;     /* Grows whenever a record does, so scans can be skipped. */
    uint64_t sweep_at_ms;
} rumor_members;

typedef bool rumor_member_filter(const rumor_group *group, const rumor_member *member);

/* A pointer to a member lasts until the next merge or tick. */
rumor_member *rumor_members_find(const rumor_group *group, uint64_t id);
rumor_member *rumor_members_at(const rumor_group *group, size_t index);
rumor_member *rumor_members_pick(rumor_group *group, rumor_member_filter *filter); /* At random. */
/* Fills `out` with up to `count` different members, at random. Returns how many. */
size_t rumor_members_pick_many(rumor_group *group, rumor_member_filter *filter, rumor_member **out,
                               size_t count);
bool rumor_member_is_live(const rumor_member *member);
bool rumor_member_is_responsive(const rumor_group *group, const rumor_member *member);
bool rumor_member_has_successor(const rumor_group *group, const rumor_member *member);
void rumor_members_merge(rumor_group *group, const rumor_record *record);
void rumor_members_set_state(rumor_group *group, rumor_member *member, rumor_member_state state);
void rumor_members_heard(rumor_group *group, const rumor_inbound *in);
uint64_t rumor_members_digest(const rumor_group *group);
void rumor_members_tick(rumor_group *group);
void rumor_members_free(rumor_group *group);

/* ---- broadcasts.c: changed records ride on other messages ---- */

enum { RUMOR_MAX_BROADCASTS = 128, RUMOR_BROADCASTS_PER_MESSAGE = 16 };

typedef struct {
    struct rumor_broadcast {
        uint64_t id, sends_left, expires_ms;
    } items[RUMOR_MAX_BROADCASTS]; /* The newest is last. */
    size_t count;
    uint64_t push_at_ms;
} rumor_broadcast_queue;

void rumor_broadcasts_add(rumor_group *group, uint64_t id);
size_t rumor_broadcasts_take(rumor_group *group, rumor_record out[RUMOR_BROADCASTS_PER_MESSAGE]);
void rumor_broadcasts_tick(rumor_group *group);

/* ---- send.c: messages out ---- */

/* Each fills in the header. `to` may be 0. */
void rumor_reply(rumor_group *group, const rumor_inbound *in, rumor_message message);
void rumor_send(rumor_group *group, const rumor_member *member, rumor_lane lane,
                rumor_message message);
/* Sends to each of the member's addresses, naming `to` as the recipient. */
void rumor_send_everywhere(rumor_group *group, const rumor_member *member, uint64_t to,
                           rumor_message message);
/* Passes a message on to a member whose anchor this node is. */
void rumor_send_relay(rumor_group *group, rumor_message message);
void rumor_member_address(const rumor_member *member, char out[RUMOR_MAX_ADDRESS + 1]);

/* ---- throttle.c: the cap on bandwidth ---- */

typedef struct {
    double out_clear_at_ms, in_clear_at_ms; /* When the bytes so far will have been paid for. */
    struct rumor_held_frame *first, *last;
    size_t held_bytes;
} rumor_throttle;

void rumor_throttle_received(rumor_group *group, size_t bytes);
void rumor_throttle_tick(rumor_group *group);
void rumor_throttle_free(rumor_group *group);

/* ---- probe.c: SWIM's failure detector, with Lifeguard's sense of local health ---- */

enum { RUMOR_RELAYS = 16 };

typedef struct {
    double round_trip_ms, deviation_ms;
    uint64_t late_sample_at_ms;
    uint64_t local_health; /* Lifeguard's multiplier: 0 when this node seems healthy. */
    uint64_t target, cursor, urgent;
    uint64_t indirect_at_ms, next_at_ms;
    size_t helpers, helpers_heard;
    struct rumor_relay {
        uint64_t asker, subject, deadline_ms;
        rumor_route route;
    } relays[RUMOR_RELAYS];
} rumor_probe;

uint64_t rumor_period_ms(const rumor_group *group); /* Between probes. */
void rumor_ping(rumor_group *group, const rumor_member *member);
void rumor_probe_sample(rumor_group *group, uint64_t from, uint64_t stamp_ms);
void rumor_probe_lower_health(rumor_group *group);
void rumor_probe_heard(rumor_group *group, uint64_t id);
void rumor_probe_on_ping(rumor_group *group, const rumor_inbound *in);
void rumor_probe_on_ack(rumor_group *group, const rumor_inbound *in);
void rumor_probe_on_probe(rumor_group *group, const rumor_inbound *in);
void rumor_probe_on_probed(rumor_group *group, const rumor_inbound *in);
void rumor_probe_tick(rumor_group *group);

/* ---- suspicion.c: the time that a suspect has to refute ---- */

enum { RUMOR_ACCUSERS = 4 };

typedef struct {
    uint64_t id, since_ms, deadline_ms;
    uint64_t accusers[RUMOR_ACCUSERS];
    size_t accuser_count;
} rumor_suspicion;

void rumor_suspicion_accuse(rumor_group *group, rumor_member *member, uint64_t accuser);
void rumor_suspicion_hear_of_death(rumor_group *group, rumor_member *member);
void rumor_suspicion_tick(rumor_group *group);

/* ---- reach.c: whether, and where, others can dial this node ---- */

typedef struct {
    char addresses[RUMOR_MAX_ADDRESSES + 1];
    unsigned wildcard_port;
    uint64_t uncalled_probes; /* Probes answered since anyone last called. */
    uint64_t anchor_at_ms;
} rumor_reach;

void rumor_reach_seen_at(rumor_group *group, const rumor_inbound *in);
void rumor_reach_was_called(rumor_group *group);
void rumor_reach_probe_answered(rumor_group *group);
void rumor_reach_tick(rumor_group *group);

/* ---- join.c: seeds, full syncs, and the retries that heal partitions ---- */

typedef struct {
    char address[RUMOR_MAX_ADDRESS + 1];
    bool given; /* By the user; the others are members from before a restart. */
    bool is_me, has_answered;
    uint64_t member; /* Who last answered there. */
    uint64_t retry_at_ms, silent_since_ms;
} rumor_seed;

typedef struct {
    rumor_seed seeds[RUMOR_MAX_SEEDS + RUMOR_REMEMBERED];
    size_t seed_count;
    bool has_offer;
    uint64_t retry_at_ms, sync_at_ms, repair_at_ms, alone_at_ms;
} rumor_join;

void rumor_join_restart(rumor_group *group);
void rumor_join_tables_differ(rumor_group *group, const rumor_inbound *in);
void rumor_join_on_stranger(rumor_group *group, const rumor_inbound *in);
void rumor_join_on_sync(rumor_group *group, const rumor_inbound *in);
void rumor_join_on_synced(rumor_group *group, const rumor_inbound *in);
void rumor_join_say_goodbye(rumor_group *group);
void rumor_join_tick(rumor_group *group);

/* ---- summaries.c: what each node says of itself, for whoever watches ---- */

typedef struct {
    bool published;
    rumor_held_summary own;
    uint64_t swap_at_ms;
} rumor_summaries;

void rumor_summaries_send(rumor_group *group, const rumor_member *member);
void rumor_summaries_on_swap(rumor_group *group, const rumor_inbound *in);
void rumor_summaries_on_ask_snapshot(rumor_group *group, const rumor_inbound *in);
void rumor_summaries_tick(rumor_group *group);

/* ---- group.c ---- */

struct rumor_group {
    rumor_group_config config; /* For its callbacks. */
    rumor_random random;
    uint64_t now_ms, wake_at_ms;
    uint64_t late_ms; /* How far past `wake_at_ms` this step came, if it matters. */
    uint64_t warn_at_ms;

    rumor_span job;      /* The group's own copy of its description. */
    uint64_t job_digest; /* 0 until the start. */
    rumor_record self;
    char name[RUMOR_MAX_NAME + 1];

    /* From the layers above. */
    uint64_t budget;
    rumor_branch branch;
    rumor_live_figures figures;
    rumor_absence absence;

    rumor_members members;
    rumor_table suspicions;
    rumor_broadcast_queue broadcasts;
    rumor_throttle throttle;
    rumor_probe probe;
    rumor_reach reach;
    rumor_join join;
    rumor_summaries summaries;
};

/* Between half and one and a half times `ms`, so that nodes do not act in step. */
uint64_t rumor_jitter(rumor_group *group, uint64_t ms);
/* Rounds of gossip that reach every live member: log2 of their number, rounded up. */
uint64_t rumor_gossip_rounds(const rumor_group *group);
void rumor_notify(rumor_group *group, rumor_notice notice);
