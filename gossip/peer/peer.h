/* gossip/peer/peer.h: one member of a cluster, for the thread that trains. It runs the protocol
 * core on a libuv loop in a thread of its own, so a long step never makes the node look dead; the
 * trainer calls `rumor_peer_poll` between steps, which never waits for the network.
 *
 * Except where noted, one thread calls these functions. Nothing here prints, exits or handles
 * signals. */
#pragma once

#include "gossip/averaging/replica.h"
#include "gossip/core.h"
#include "gossip/files/file.h"
#include "gossip/net/invitation.h"

typedef struct rumor_peer rumor_peer;

typedef struct {
    const char *name;      /* NULL: the host's name, with the port unless that is the default. */
    const char *listen;    /* [HOST]:PORT, or NULL to dial out only. */
    const char *advertise; /* HOST:PORT, or NULL for the addresses that it listens on. */
    const char *const *seeds;
    size_t seed_count;
    const rumor_key *key;               /* NULL: no encryption, and so loopback only... */
    bool insecure;                      /* ...unless this is set. */
    const rumor_invitation *invitation; /* In place of `key`. It gives the name too. */
    bool maps_port; /* Asks the home router to forward the port, which may take seconds. */
    bool is_relay, only_joins; /* As in rumor_group_config. */
    bool hears_gatherings;     /* The caller will use `rumor_peer_hear`. */
    uint64_t bandwidth;        /* Bytes a second each way, or 0 for no cap. */

    void *context;
    /* Called on the loop thread, which it must not hold up. Gets MEMBER, INFO, WARNING, DOUBT
     * and OTHER_JOB notices. */
    void (*notify)(void *context, const rumor_notice *notice);
} rumor_peer_config;

/* Binds the port. Nothing in `config` is kept but its callbacks, and none is called before
 * `rumor_peer_find_job` or `rumor_peer_start`. `*out` is NULL after a failure. */
rumor_status rumor_peer_open(const rumor_peer_config *config, rumor_peer **out, rumor_error *err);
void rumor_peer_close(rumor_peer *peer); /* Leaves first, if need be. Accepts NULL. */

const char *rumor_peer_name(const rumor_peer *peer);
const char *rumor_peer_listen(const rumor_peer *peer);  /* With the real port; "" if none. */
const char *rumor_peer_address(const rumor_peer *peer); /* The best for others to dial, or "". */

typedef struct {
    enum { RUMOR_FOUND_JOB, RUMOR_FOUND_SELF, RUMOR_FOUND_NOTHING } kind; /* NOTHING: it left. */
    rumor_span description; /* Borrowed until the peer is closed. */
    uint64_t budget;
} rumor_finding;

/* Waits until a seed gives its job, or this node is to found one: the first seed is itself, or a
 * relay that has none. RUMOR_REFUSED if a
 * seed will not have it. */
rumor_status rumor_peer_find_job(rumor_peer *peer, rumor_finding *out, rumor_error *err);
/* The same, but it finds NOTHING after `timeout_ms` or when there is something to hear, and may
 * then be called again. */
rumor_status rumor_peer_look_for_job(rumor_peer *peer, uint64_t timeout_ms, rumor_finding *out,
                                     rumor_error *err);

bool rumor_peer_is_leaving(const rumor_peer *peer);

/* A founder's request for statistics, or a site's answer. Its name and bytes are a peer's. */
typedef struct rumor_hearing {
    struct rumor_hearing *next;
    bool is_request;
    uint64_t author;
    char name[RUMOR_MAX_NAME + 1];
    size_t size;
    char bytes[];
} rumor_hearing;

/* Until `rumor_peer_start`, puts `request` to every node that waits for a job. What was found
 * before is forgotten and freed, so looking for a job begins anew. */
rumor_status rumor_peer_gather(rumor_peer *peer, rumor_span request, rumor_error *err);
rumor_hearing *rumor_peer_hear(rumor_peer *peer); /* The oldest, which the caller frees, or NULL. */
/* To the last request. It has at most RUMOR_MAX_PAYLOAD bytes, and is repeated as need be. */
void rumor_peer_answer(rumor_peer *peer, rumor_span answer);

/* Serves the file at `path` to anyone with the key, until the peer is closed. It is opened now and
 * not hashed again. Best called before `rumor_peer_start`, so that whoever has the job can have its
 * files. Offering a file twice is harmless. */
rumor_status rumor_peer_offer(rumor_peer *peer, const char *path, const rumor_file_id *id,
                              rumor_error *err);
/* Makes `path` hold that file, from the seeds or any member that they know, and then offers it.
 * Blocks. Bytes gather in `path`.part, from which a later call resumes, and which is renamed only
 * if its hash is right. After `rumor_peer_leave` it returns RUMOR_OK with `*complete` false. It
 * fails if the disk does, or if no member has had a sound copy for a minute. `progress` may be
 * NULL. */
rumor_status rumor_peer_fetch(rumor_peer *peer, const char *path, const rumor_file_id *id,
                              rumor_fetch_progress *progress, void *context, bool *complete,
                              rumor_error *err);

/* A relay calls this in place of finding a job and starting. */
rumor_status rumor_peer_relay(rumor_peer *peer, rumor_error *err);
/* Becomes a member. The store is used only within `rumor_peer_poll`. */
rumor_status rumor_peer_start(rumor_peer *peer, const rumor_job *job, const rumor_store *store,
                              rumor_error *err);
/* Reports the work so far, runs the tasks that are due, and returns the orders. The store's
 * functions add what they do to `*work`. */
rumor_view rumor_peer_poll(rumor_peer *peer, const rumor_work *work);
/* Sleeps until there is reason to poll again, or for `timeout_ms`. */
void rumor_peer_wait(rumor_peer *peer, uint64_t timeout_ms);
/* Asks to leave; the phase then turns to STOPPED. Safe in any thread and in a signal handler. */
void rumor_peer_leave(rumor_peer *peer);

/* RUMOR_REFUSED if it has stopped because the owner has revoked it. */
rumor_status rumor_peer_check(rumor_peer *peer, rumor_error *err);

char *rumor_peer_memory(rumor_peer *peer, size_t *size); /* As of the last poll. */
rumor_roll *rumor_peer_roll(rumor_peer *peer);           /* NULL without memory. */

typedef struct {
    uint64_t sent, received; /* Bytes of messages, before encryption and TCP add theirs. */
} rumor_traffic;

rumor_traffic rumor_peer_traffic(const rumor_peer *peer);

/* The rest are safe in any thread, but not inside `notify`. Publish about once a second in every
 * phase; the goodbye carries the latest. */
void rumor_peer_publish(rumor_peer *peer, const rumor_summary *summary);
rumor_cluster_snapshot *rumor_peer_snapshot(rumor_peer *peer); /* NULL without memory. */
void rumor_peer_watch(rumor_peer *peer); /* Keeps the snapshots fresh for half a minute. */

/* Dials the seeds that this node's invitations name too, so that it meets those who go there. */
void rumor_peer_add_invitees_seed(rumor_peer *peer, const char *address);
/* `list` holds rumor_revocations. Forged ones are ignored, and those that are news get a notice. */
void rumor_peer_revoke(rumor_peer *peer, rumor_span list, bool is_news);
rumor_span rumor_peer_revocations(rumor_peer *peer); /* All that it knows. The caller frees them. */
