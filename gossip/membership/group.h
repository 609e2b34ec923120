/* gossip/membership/group.h: this node's place among the others. It keeps the table of members by
 * SWIM, finds the cluster again after a partition, and carries the messages of the layers above. It
 * knows nothing of weights. It does no I/O and reads no clock. One thread at a time. */
#pragma once

#include "base/error.h"
#include "base/random.h"
#include "base/table.h"
#include "base/util.h"
#include "gossip/identity/identity.h"
#include "gossip/membership/notice.h"
#include "gossip/wire/route.h"
#include "gossip/wire/summary.h"

#define RUMOR_NEVER UINT64_MAX

enum {
    RUMOR_MAX_SEEDS = 64,
    RUMOR_REMEMBERED = 32, /* Members' addresses that outlive a restart. */
};

typedef struct rumor_group rumor_group;

/* Nothing in it is kept but the callbacks, which must not call back. */
typedef struct {
    const char *name;
    const char *addresses;  /* Where others may dial this node, joined by commas; "" if nowhere. */
    unsigned wildcard_port; /* If not 0, also offer this port on any host that peers see us at. */
    const char *const *seeds;
    size_t seed_count;
    uint64_t bandwidth;             /* Bytes a second each way, or 0 for no cap. */
    const rumor_identity *identity; /* NULL in a cluster without a key. */
    bool is_relay;                  /* It is never started, and serves the job of those who call. */
    bool only_joins; /* It founds no job for a relay, nor as the first seed of its invitation. */

    void *context;
    /* Best effort: the protocol survives loss, delay and reordering. `frame` is borrowed. */
    void (*send)(void *context, const rumor_route *route, rumor_span frame);
    void (*notify)(void *context, const rumor_notice *notice);
    /* Gets each ASK_FILE from someone who may have an answer. May be NULL. */
    void (*ask_file)(void *context, const rumor_route *origin, const rumor_message *request);
} rumor_group_config;

/* A decoded message and the way it came. */
typedef struct {
    rumor_message message;
    const rumor_route *origin;
    char invitee[RUMOR_MAX_NAME + 1]; /* The sender's proven name; "" if it was not invited. */
    bool is_public; /* It is signed and not sealed, so whoever has seen it can send it again. */
} rumor_inbound;

/* ---- Life cycle ---- */

/* `random_seed` makes the node's identity. NULL without memory. */
rumor_group *rumor_group_new(const rumor_group_config *config, uint64_t random_seed);
void rumor_group_free(rumor_group *group); /* Accepts NULL. */
/* Becomes a member of the job so described. Until then it only asks its seeds for theirs. */
rumor_status rumor_group_start(rumor_group *group, rumor_span job, rumor_error *err);
void rumor_group_leave(rumor_group *group);

/* Until it starts, a founder puts this request to every node that waits for a job. */
void rumor_group_gather(rumor_group *group, rumor_span request);
void rumor_group_answer(rumor_group *group, rumor_span answer); /* To the last ASKED notice. */

/* A step is `begin`, any of the calls below, and `end`, which returns when the next is due. */
void rumor_group_begin_step(rumor_group *group, uint64_t now_ms);
uint64_t rumor_group_end_step(rumor_group *group);
void rumor_group_tick(rumor_group *group);
/* True if the frame is a member's and for this node. `in` then borrows it, and `records`. */
bool rumor_group_receive(rumor_group *group, rumor_span frame, const rumor_route *origin,
                         rumor_inbound *in, rumor_record records[RUMOR_MAX_RECORDS]);

/* ---- Time and chance ---- */

uint64_t rumor_now_ms(const rumor_group *group);
/* How long this node itself was held up before this step, if that matters; else 0. */
uint64_t rumor_late_ms(const rumor_group *group);
/* True if `at_ms` has come. If not, asks for a step then. */
bool rumor_due(rumor_group *group, uint64_t at_ms);
/* Returns the time `delay_ms` from now, and asks for a step then. */
uint64_t rumor_after(rumor_group *group, uint64_t delay_ms);
uint64_t rumor_timeout_ms(const rumor_group *group); /* For one round trip. */
/* To that member and back: measured, or else guessed from what others have measured. */
uint64_t rumor_round_trip_ms(const rumor_group *group, uint64_t id);
uint64_t rumor_group_random(rumor_group *group);

/* ---- Members. A record is borrowed until the next frame or tick. ---- */

typedef struct {
    size_t known;     /* Others, the departed too. */
    size_t live;      /* Others that are alive or suspect, without the relays. */
    size_t ready;     /* Those of them that have weights. */
    uint64_t changes; /* Grows whenever a record does, so that scans can be skipped. */
    size_t table_bytes;
} rumor_census;

rumor_census rumor_group_census(const rumor_group *group);
const rumor_record *rumor_group_find(const rumor_group *group, uint64_t id); /* Or NULL. */
const rumor_record *rumor_group_at(const rumor_group *group, size_t index);  /* Below `known`. */
rumor_record *rumor_group_self(rumor_group *group);
void rumor_members_announce(rumor_group *group); /* Call after changing this node's record. */

static inline bool rumor_record_is_live(const rumor_record *record) {
    return record->state <= RUMOR_SUSPECT;
}

/* Probe this member next. */
void rumor_probe_next(rumor_group *group, uint64_t id);
/* False for the first moments in which seeds might still answer. A restarted node that went ahead
 * at once could finish a short job alone, on stale weights. */
bool rumor_join_has_looked(rumor_group *group);
bool rumor_join_knows_of_others(const rumor_group *group); /* Alive or not. */

typedef enum {
    RUMOR_SEED_REMEMBERED,  /* A member from before a restart. */
    RUMOR_SEED_OF_INVITEES, /* Where this node's invitations send others. It may be this node. */
    RUMOR_SEED_GIVEN,
} rumor_seed_kind;

void rumor_join_add_seed(rumor_group *group, const char *address, rumor_seed_kind kind);
/* The addresses worth keeping for a restart. Returns how many. */
size_t rumor_join_addresses(const rumor_group *group,
                            char out[RUMOR_REMEMBERED][RUMOR_MAX_ADDRESS + 1]);

/* Offers this address before all others, in place of the last that was so offered. */
void rumor_reach_set_mapped(rumor_group *group, const char *address);
/* A connection that this node dialled has broken. The next message opens another. */
void rumor_reach_link_lost(rumor_group *group);

/* ---- Identity ---- */

const rumor_identity *rumor_group_identity(const rumor_group *group); /* NULL without a key. */
/* `list` holds rumor_revocations. Those that are not news go without a notice. */
void rumor_group_revoke(rumor_group *group, rumor_span list, bool is_news);
rumor_span rumor_group_revocations(const rumor_group *group); /* The caller frees them. */
bool rumor_group_has_revoked(const rumor_group *group, rumor_span name);
bool rumor_group_is_revoked(const rumor_group *group); /* This node itself. */

typedef enum {
    RUMOR_FORGED_MESSAGE,
    RUMOR_FORGED_RECORD,
    RUMOR_FORGED_DELTA,
    RUMOR_FORGED_REVOCATION,
    RUMOR_FORGERIES,
} rumor_forgery;

/* `name` is the one that it claims, or would revoke. */
void rumor_warn_forged(rumor_group *group, rumor_forgery kind, const rumor_inbound *in,
                       rumor_span name);

/* ---- Messages ---- */

/* What every message says of this node from now on. */
void rumor_group_set_header(rumor_group *group, uint64_t budget, const rumor_branch *branch);
/* Over the bulk lane, and through an anchor if need be. False if no way is known yet. */
bool rumor_send_bulk(rumor_group *group, uint64_t to, rumor_message message);
void rumor_send_via(rumor_group *group, const rumor_route *route, uint64_t to,
                    rumor_message message);
/* True if bulk messages for that member pass through a third. */
bool rumor_is_relayed(const rumor_group *group, uint64_t id);

/* ---- Notices ---- */

void rumor_say(rumor_group *group, rumor_notice_kind kind, const char *format, ...) RUMOR_PRINTF(3);
/* For trouble that a peer can repeat at will: true at most once in a while. */
bool rumor_may_warn(rumor_group *group);
void rumor_warn_malformed(rumor_group *group, const rumor_route *origin);

typedef struct {
    char text[RUMOR_MAX_NAME + sizeof " at " + RUMOR_MAX_ADDRESS];
} rumor_name;

rumor_name rumor_group_name(const rumor_group *group, uint64_t id); /* "b at 10.0.0.2:7600" */

/* ---- Summaries ---- */

/* These go into this node's summary as it is sent, so that they stay current in a long step. */
typedef struct {
    rumor_phase phase;
    uint64_t exchanges, cluster_samples;
    double disagreement;
} rumor_live_figures;

void rumor_group_set_figures(rumor_group *group, rumor_live_figures figures);
rumor_absence *rumor_group_absence(rumor_group *group); /* It goes into every snapshot. */
/* Until its first summary, a node only passes on the others' when asked. */
void rumor_group_publish(rumor_group *group, const rumor_summary *summary);
/* Keeps the summaries fresh for a while. Those of a cluster that nobody watches grow old. */
void rumor_group_watch(rumor_group *group);
rumor_cluster_snapshot *rumor_group_snapshot(rumor_group *group); /* NULL without memory. */
