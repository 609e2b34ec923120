/* gossip/core.h: the whole protocol as a state machine. It does no I/O and reads no clock:
 * events go in, and messages, tasks and notices come out. libuv and ZeroMQ drive it in a node, and
 * a seeded scheduler drives the same code in the simulator. One thread at a time. */
#pragma once

#include "gossip/exchange/exchange.h"

typedef struct rumor_core rumor_core;

typedef struct {
    enum {
        RUMOR_EVENT_TICK,
        RUMOR_EVENT_MESSAGE,
        RUMOR_EVENT_TASK_DONE,
        RUMOR_EVENT_SEND, /* The answer to an ASK_FILE. */
        RUMOR_EVENT_LINK_LOST,
        RUMOR_EVENT_MAPPED,         /* A router now forwards `address` to this node. */
        RUMOR_EVENT_INVITEES_SEED,  /* This node's invitations name `address`. */
        RUMOR_EVENT_REVOKE,         /* `frame` holds rumor_revocations... */
        RUMOR_EVENT_RECALL_REVOKED, /* ...or those that an earlier process knew. */
        RUMOR_EVENT_GATHER,         /* `frame` is this founder's request for statistics... */
        RUMOR_EVENT_ANSWER,         /* ...or this node's answer to one. */
        RUMOR_EVENT_LEAVE,
    } kind;
    uint64_t now_ms; /* Monotonic and above 0; never compared with another node's. */
    rumor_work work;
    rumor_span frame;           /* Borrowed for the call, as are the next three. Untrusted. */
    const rumor_route *origin;  /* MESSAGE; for SEND, where it goes. */
    const rumor_message *reply; /* SEND */
    const char *address;
    rumor_task *task; /* TASK_DONE: the core frees it. */
} rumor_event;

/* The callbacks come during a step, with the config's context, and must not call the core.
 * `random_seed` makes the node's identity, so it must differ at every start. NULL without memory.
 */
rumor_core *rumor_core_new(const rumor_group_config *config, rumor_task_runner *run,
                           uint64_t random_seed);
void rumor_core_free(rumor_core *core); /* Accepts NULL. */

/* Call once, then deliver a TICK. Until then the core only asks its seeds for their job. */
rumor_status rumor_core_start(rumor_core *core, const rumor_job *job, rumor_error *err);
/* Returns when the next TICK is due. An early one is harmless. */
uint64_t rumor_core_step(rumor_core *core, const rumor_event *event);
rumor_view rumor_core_view(const rumor_core *core);

/* Until its first summary, a node only passes on the others' when asked. */
void rumor_core_publish(rumor_core *core, const rumor_summary *summary);
void rumor_core_watch(rumor_core *core);                       /* As rumor_group_watch. */
rumor_span rumor_core_revocations(const rumor_core *core);     /* The caller frees them. */
rumor_cluster_snapshot *rumor_core_snapshot(rumor_core *core); /* NULL without memory. */

/* What a later start needs to resume beside today's weights: lineage, budget, counters and
 * members' addresses. `work` is all that went into those weights. The caller frees it. NULL while
 * there are no weights, or without memory. */
char *rumor_core_memory(const rumor_core *core, const rumor_work *work, size_t *size);
rumor_roll *rumor_core_roll(const rumor_core *core); /* Once started. NULL without memory. */

typedef struct {
    uint64_t id;
    rumor_census members;
    rumor_exchange_facts rounds;
} rumor_core_facts;

rumor_core_facts rumor_core_measure(const rumor_core *core);
