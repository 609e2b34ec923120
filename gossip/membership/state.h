/* gossip/membership/state.h: a group's insides. Each mechanism has one file, one struct here that
 * only it writes, and the few functions that the others call. */
#pragma once

#include "gossip/identity/envelope.h"
#include "gossip/membership/group.h"

typedef struct {
    rumor_dated_summary dated;
    uint64_t held_since_ms;
} rumor_held_summary;

/* ---- members.c: who is in the cluster, and the news about them ---- */

typedef struct {
    rumor_record record; /* Its spans point into `strings`. */
    char *strings;
    char *route;          /* The address at which it last answered, or NULL. */
    uint64_t caller;      /* The connection over which it last called, or 0. */
    uint64_t bulk_caller; /* The one that it keeps open to this node as its anchor, or 0. */
    uint64_t changed_ms;  /* When its state last changed. */
    uint64_t retry_at_ms; /* DEAD: when to dial it again. */
    uint64_t redial_at_ms;
    /* Probes that it has answered in other ways since it last answered when dialled. */
    uint64_t undialled_probes, undialled_since_ms;
    rumor_box_key key;
    rumor_held_summary *summary; /* Or NULL. */
    uint64_t twin_from_ms; /* If heard after this, it lives beside another with its invitation. */
    bool is_heard_twin;
} rumor_member;

typedef struct {
    rumor_table table;    /* Of rumor_member: everyone but this node. */
    uint64_t live, ready; /* Alive or suspect; and those of them that have weights. */
    uint64_t relays;      /* Of the live. */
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
/* True if that member must have this node's record, since nothing has changed for a while. */
bool rumor_members_know_me(const rumor_group *group, uint64_t id);
void rumor_members_merge(rumor_group *group, const rumor_inbound *in, const rumor_record *record);
void rumor_members_set_state(rumor_group *group, rumor_member *member, rumor_member_state state);
void rumor_members_heard(rumor_group *group, const rumor_inbound *in);
uint64_t rumor_members_digest(const rumor_group *group);
void rumor_members_tick(rumor_group *group);
void rumor_members_clear(rumor_group *group);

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
void rumor_send(rumor_group *group, const rumor_member *member,
                rumor_message message); /* Control. */
/* Sends to each of the member's addresses, naming `to` as the recipient. */
void rumor_send_everywhere(rumor_group *group, const rumor_member *member, uint64_t to,
                           rumor_message message);
rumor_route rumor_route_to(const rumor_group *group, const rumor_member *member); /* Control. */
const rumor_member *rumor_live_anchor(const rumor_group *group, const rumor_member *member);
void rumor_member_address(const rumor_member *member, char out[RUMOR_MAX_ADDRESS + 1]);

/* ---- trust.c: envelopes, signatures, and who has read what ---- */

enum { RUMOR_VISITORS = 64 }; /* Of those who are not members, the latest are remembered. */

typedef struct {
    rumor_identity identity;
    uint64_t serial;        /* Of the last envelope. */
    uint64_t signed_digest; /* Of this node's record when `signature` was made. */
    char signature[RUMOR_SIGNATURE_BYTES];
    uint64_t forgery_at_ms[RUMOR_FORGERIES]; /* When the next may be reported. */
    struct rumor_visitor_entry {
        uint64_t id, heard_ms;
        char badge[RUMOR_MAX_BADGE];
        size_t badge_size;
        rumor_box_key key;
    } visitors[RUMOR_VISITORS];
    char opened[RUMOR_MAX_FRAME];
} rumor_trust;

struct rumor_reading {
    uint64_t reader, until_ms;
};

/* Returns the frame's size, or 0 if the recipient is unknown or revoked. */
size_t rumor_trust_close(rumor_group *group, const rumor_message *message,
                         char frame[RUMOR_MAX_FRAME]);
/* These two return false for what must be ignored. */
bool rumor_trust_open(rumor_group *group, rumor_inbound *in,
                      rumor_record records[RUMOR_MAX_RECORDS]);
bool rumor_trust_record(rumor_group *group, const rumor_inbound *in, const rumor_record *record);
rumor_record rumor_trust_own_record(rumor_group *group); /* As it is sent. */
rumor_name rumor_sender_name(const rumor_group *group, const rumor_inbound *in);
void rumor_note_reader(rumor_group *group, const rumor_inbound *in, rumor_deed deed);

/* ---- revocations.c: the names that are out ---- */

typedef struct {
    rumor_table table;
    uint64_t digest, repair_at_ms;
} rumor_revocations;

rumor_revocations rumor_revocations_empty(void);
void rumor_revocations_on_list(rumor_group *group, const rumor_inbound *in);
void rumor_revocations_compare(rumor_group *group, const rumor_inbound *in, uint64_t digest);
/* True if the sender is revoked, which it is then told. */
bool rumor_revocations_turn_away(rumor_group *group, const rumor_inbound *in);

/* ---- forwarding.c: others' messages ---- */

struct rumor_way_back {
    uint64_t id, caller, used_ms;
};

void rumor_forward(rumor_group *group, const rumor_inbound *in);

/* ---- throttle.c: the cap on bandwidth ---- */

typedef struct {
    double out_clear_at_ms, in_clear_at_ms; /* When the bytes so far will have been paid for. */
    struct rumor_held_frame *first, *last;
    size_t held_bytes;
} rumor_throttle;

void rumor_throttle_send(rumor_group *group, const rumor_route *route, rumor_span frame,
                         bool may_wait);
void rumor_throttle_received(rumor_group *group, size_t bytes);
void rumor_throttle_tick(rumor_group *group);
void rumor_throttle_free(rumor_group *group);

/* ---- probe.c: SWIM's failure detector, with Lifeguard's sense of local health ---- */

enum { RUMOR_RELAYS = 16 };

typedef struct {
    double round_trip_ms, deviation_ms;
    enum { RUMOR_DELAY_UNKNOWN, RUMOR_DELAY_GUESSED, RUMOR_DELAY_MEASURED } delay;
    uint64_t late_sample_at_ms;
    uint64_t quiet_probes, rests_until_ms;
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
void rumor_probe_guess(rumor_group *group, uint64_t round_trip_ms);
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
    char mapped[RUMOR_MAX_ADDRESS + 1];
    uint64_t uncalled_probes, uncalled_since_ms; /* Probes answered since anyone last called. */
    uint64_t anchored_ms, anchored_changes;
} rumor_reach;

void rumor_reach_seen_at(rumor_group *group, const rumor_inbound *in);
void rumor_reach_was_called(rumor_group *group);
void rumor_reach_probe_answered(rumor_group *group, rumor_member *target);
bool rumor_reach_cannot_dial(const rumor_group *group, const rumor_member *member);
void rumor_reach_on_complaint(rumor_group *group, const rumor_inbound *in);
void rumor_reach_tick(rumor_group *group);

/* ---- join.c: seeds, full syncs, and the retries that heal partitions ---- */

typedef struct {
    char address[RUMOR_MAX_ADDRESS + 1];
    rumor_seed_kind kind;
    bool is_me, has_answered, is_vacant;
    uint64_t member; /* Who last answered there. */
    uint64_t retry_at_ms, silent_since_ms;
} rumor_seed;

typedef struct {
    rumor_seed seeds[RUMOR_MAX_SEEDS + RUMOR_REMEMBERED];
    size_t seed_count;
    uint64_t retry_at_ms, sync_at_ms, repair_at_ms, alone_at_ms;
} rumor_join;

void rumor_join_restart(rumor_group *group);
void rumor_join_tables_differ(rumor_group *group, const rumor_inbound *in);
/* Each of these five takes a message that may be from a seed. */
void rumor_join_seed_answered(rumor_group *group, const rumor_inbound *in);
void rumor_join_note_vacancy(rumor_group *group, const rumor_inbound *in);
void rumor_join_seed_is_waiting(rumor_group *group, const rumor_inbound *in);
void rumor_join_hasten(rumor_group *group, const rumor_inbound *in);
bool rumor_join_is_own_first_seed(rumor_group *group, const rumor_inbound *in);
void rumor_join_on_sync(rumor_group *group, const rumor_inbound *in);
void rumor_join_on_synced(rumor_group *group, const rumor_inbound *in);
void rumor_join_say_goodbye(rumor_group *group);
void rumor_join_tick(rumor_group *group);

/* ---- offers.c: asking for a job and giving it, and a relay's choice of one ---- */

typedef struct {
    bool has_offer, has_explained;
    /* A relay's: */
    uint64_t founder, vacant_at_ms, keeps_job_until_ms;
} rumor_offers;

void rumor_offers_on_stranger(rumor_group *group, const rumor_inbound *in);
void rumor_offers_hear(rumor_group *group, const rumor_message *message);
void rumor_offers_tick(rumor_group *group);

/* ---- gathering.c: the sites' statistics, before there is a job ---- */

typedef struct {
    rumor_span own_request;     /* A founder's. All three are the group's own copies. */
    rumor_span request, answer; /* Another node's, and what this one says to it. */
    rumor_route route;          /* To `asker`, from whom the request came. */
    uint64_t asker, hops, until_ms;
} rumor_gathering;

/* Gives the request, if there is one, to a node that has no job. */
void rumor_gathering_pass_on(rumor_group *group, const rumor_inbound *in);
void rumor_gathering_on_request(rumor_group *group, const rumor_inbound *in);
void rumor_gathering_on_statistics(rumor_group *group, const rumor_inbound *in);
void rumor_gathering_clear(rumor_group *group);

/* ---- summaries.c: what each node says of itself, for whoever watches ---- */

typedef struct {
    bool published;
    rumor_held_summary own;
    uint64_t swap_at_ms, quiet_swap_at_ms, watched_until_ms;
} rumor_summaries;

void rumor_summaries_send(rumor_group *group, const rumor_member *member);
void rumor_summaries_on_swap(rumor_group *group, const rumor_inbound *in);
void rumor_summaries_on_ask_snapshot(rumor_group *group, const rumor_inbound *in);
void rumor_summaries_on_new_phase(rumor_group *group);
void rumor_summaries_tick(rumor_group *group);

/* ---- dispatch.c ---- */

struct rumor_group {
    rumor_group_config config; /* For its callbacks. */
    rumor_random random;
    uint64_t now_ms, wake_at_ms;
    uint64_t late_ms; /* How far past `wake_at_ms` this step came, if it matters. */
    uint64_t warn_at_ms, quiet_at_ms;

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
    rumor_offers offers;
    rumor_gathering gathering;
    rumor_trust *trust; /* NULL without a key. */
    rumor_revocations revocations;
    struct rumor_reading readings[RUMOR_VISITORS];
    struct rumor_way_back ways_back[RUMOR_VISITORS];
    rumor_summaries summaries;
};

/* A node is quiet once nothing has stirred it for a while: no news, no missed ping and no table
 * unlike its own. It then sends little. */
void rumor_stir(rumor_group *group);
bool rumor_is_quiet(const rumor_group *group);
/* Between half and one and a half times `ms`, so that nodes do not act in step. */
uint64_t rumor_jitter(rumor_group *group, uint64_t ms);
/* Rounds of gossip that reach every live member: log2 of their number, rounded up. */
uint64_t rumor_gossip_rounds(const rumor_group *group);
void rumor_notify(rumor_group *group, rumor_notice notice);
