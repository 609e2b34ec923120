/* gossip/peer/state.h: what the parts of a peer share. open.c puts it together, loop.c runs on the
 * loop's thread, and trainer.c on the thread that calls gossip/peer/peer.h. */
#pragma once

#include <stdatomic.h>

#include "gossip/files/fetch.h"
#include "gossip/files/file_server.h"
#include "gossip/net/dialer.h"
#include "gossip/net/listener.h"
#include "gossip/net/seed_check.h"
#include "gossip/peer/peer.h"
#include "gossip/router/port_mapper.h"

/* An event or a notice from another thread, with a copy of the text or bytes that it needs. */
typedef struct rumor_letter {
    struct rumor_letter *next;
    rumor_event event;
    bool is_notice;
    rumor_notice_kind notice_kind;
    size_t size;
    char bytes[]; /* Terminated. */
} rumor_letter;

/* All that the two threads share. Its lock is held only to copy a few words. */
typedef struct {
    uv_mutex_t lock;
    uv_cond_t changed;
    bool unread; /* Since the trainer last polled. */
    rumor_view view;
    rumor_task_queue to_run, done;
    rumor_work work;
    bool found, started;
    rumor_finding finding;
    char found_at[RUMOR_MAX_ADDRESS + 1];
    uint64_t round_trip_ms; /* To `found_at`. */
    rumor_error refusal, revocation;
    rumor_hearing *hearings; /* For the trainer, the oldest first. */
    rumor_letter *letters;   /* For the loop, the oldest first. */
} rumor_mailbox;

struct rumor_peer {
    rumor_peer_config config; /* For its callbacks. */
    char name[RUMOR_MAX_NAME + 1];
    char listen[RUMOR_MAX_ADDRESS + 1], address[RUMOR_MAX_ADDRESS + 1];
    rumor_mailbox mail;
    atomic_bool leaving, closing;
    _Atomic uint64_t sent, received;

    /* The trainer's. */
    rumor_replica *replica;
    bool running;
    uv_thread_t thread;
    rumor_fetcher fetcher;
    rumor_port_mapper *mapper;
    bool has_asked_router; /* The mapper's. It sets `address` only the first time. */

    /* The loop's. The trainer takes `core_lock` only to start the job, and for checkpoints and
     * summaries. */
    uv_loop_t loop;
    uv_async_t wake;
    uv_timer_t timer;
    rumor_transport transport;
    rumor_listener *listener;
    rumor_dialer *dialer;
    rumor_seed_check seed_check;
    rumor_file_server *file_server;
    rumor_file_request file_request; /* From this step, if it has a reader. */
    uv_mutex_t core_lock;
    rumor_core *core;
    rumor_task_queue fresh; /* From this step; they are posted together with its view. */
    uint64_t refusal_at_ms;
};

/* ---- loop.c, for the trainer's thread ---- */

/* Prepares the loop and its handles, and has the transport report to them. */
rumor_status rumor_loop_open(rumor_peer *peer, rumor_error *err);
/* Gives the config its callbacks. NULL without memory. */
rumor_core *rumor_loop_new_core(rumor_peer *peer, rumor_group_config config, uint64_t random_seed);
rumor_file_server_sender rumor_loop_send_file; /* For the file server; its context is the peer. */
/* The first call starts the thread. */
rumor_status rumor_loop_wake(rumor_peer *peer, rumor_error *err);
/* Says goodbye if the thread runs, and closes the loop with all that is on it. */
void rumor_loop_close(rumor_peer *peer);

/* Any thread. Without memory, or with 256 letters waiting, it is dropped. */
void rumor_loop_mail(rumor_peer *peer, const rumor_letter *head, rumor_span bytes);

/* ---- loop.c, for whoever holds `core_lock` ---- */

/* Tasks and view go out as one, so that a trainer that has run a task never goes on under orders
 * from before it. */
void rumor_loop_post(rumor_peer *peer);
/* The lock ensures that the core never sees it go backwards. */
rumor_work rumor_loop_latest_work(rumor_peer *peer);
