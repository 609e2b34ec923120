/* gossip/core.h: the whole protocol as a state machine. It does no I/O and reads no clock:
 * events go in, and messages, tasks and notices come out. libuv and ZeroMQ drive it in a node, and
 * a seeded scheduler drives the same code in the simulator. One thread at a time. */
#pragma once

#include "base/error.h"
#include "gossip/job.h"
#include "gossip/task.h"
#include "gossip/wire/summary.h"

enum { RUMOR_MAX_SEEDS = 64, RUMOR_MAX_MEMBERS = 8192, RUMOR_MAX_COUNTERS = 65536 };

typedef struct rumor_core rumor_core;

typedef enum {
    RUMOR_NOTICE_MEMBER,      /* `name` at `address` is now in `state`. */
    RUMOR_NOTICE_INFO,        /* `text` */
    RUMOR_NOTICE_WARNING,     /* `text` */
    RUMOR_NOTICE_REFUSED,     /* `address` will not have this node, because of `text`. */
    RUMOR_NOTICE_SEED_SILENT, /* The seed at `address` has not answered for `silent_ms`. */
    RUMOR_NOTICE_SEED_IS_ME,  /* The first seed is this node, which has no job yet. */
    RUMOR_NOTICE_JOB,         /* Here is the cluster's `job` and its `budget`. */
    RUMOR_NOTICE_OTHER_JOB,   /* `address` runs another `job`. */
} rumor_notice_kind;

/* Borrowed for the call. Names and jobs are a peer's bytes: clean them before showing them. */
typedef struct {
    rumor_notice_kind kind;
    const char *name, *address, *text;
    rumor_member_state state;
    uint64_t id, members, silent_ms, budget;
    rumor_span job;
} rumor_notice;

/* These are called during a step, and must not call back into the core. */
typedef struct {
    void *context;
    /* Best effort: the protocol survives loss, delay and reordering. `frame` is borrowed. */
    void (*send)(void *context, const rumor_route *route, rumor_span frame);
    /* Takes the task, which must come back in a TASK_DONE event once run, in order. */
    void (*run)(void *context, rumor_task *task);
    void (*notify)(void *context, const rumor_notice *notice);
} rumor_outputs;

/* Nothing in it is kept. */
typedef struct {
    const char *name;
    const char *addresses;  /* Where others may dial this node, joined by commas; "" if nowhere. */
    unsigned wildcard_port; /* If not 0, also offer this port on any host that peers see us at. */
    const char *const *seeds;
    size_t seed_count;
    uint64_t bandwidth; /* Bytes a second each way, or 0 for no cap. */
    rumor_outputs outputs;
} rumor_core_config;

typedef struct {
    enum {
        RUMOR_EVENT_TICK,
        RUMOR_EVENT_MESSAGE,
        RUMOR_EVENT_TASK_DONE,
        RUMOR_EVENT_SEND, /* Someone else's frame, which must keep to the bandwidth too. */
        RUMOR_EVENT_LEAVE,
    } kind;
    uint64_t now_ms; /* Monotonic and above 0; never compared with another node's. */
    rumor_work work;
    rumor_span frame; /* MESSAGE and SEND: borrowed for the call. A message is untrusted. */
    const rumor_route *origin; /* MESSAGE; for SEND, where it goes. */
    rumor_task *task;          /* TASK_DONE: the core frees it. */
} rumor_event;

/* `random_seed` makes the node's identity, so it must differ at every start. NULL without memory.
 */
rumor_core *rumor_core_new(const rumor_core_config *config, uint64_t random_seed);
void rumor_core_free(rumor_core *core); /* Accepts NULL. */

/* Call once, then deliver a TICK. Until then the core only asks its seeds for their job. */
rumor_status rumor_core_start(rumor_core *core, const rumor_job *job, rumor_error *err);
/* Returns when the next TICK is due. An early one is harmless. */
uint64_t rumor_core_step(rumor_core *core, const rumor_event *event);
rumor_view rumor_core_view(const rumor_core *core);

/* Until its first summary, a node only passes on the others' when asked. */
void rumor_core_publish(rumor_core *core, const rumor_summary *summary);
rumor_picture *rumor_core_picture(rumor_core *core); /* NULL without memory. */

/* What a later start needs to resume beside today's weights: lineage, budget, counters and
 * members' addresses. `work` is all that went into those weights. The caller frees it. NULL while
 * there are no weights, or without memory. */
char *rumor_core_memory(rumor_core *core, const rumor_work *work, size_t *size);

typedef struct {
    uint64_t id, lineage;
    size_t members, counters; /* Entries in the two tables that grow with the cluster. */
    size_t table_bytes;
    size_t tasks; /* Handed out and not yet back. */
} rumor_core_sizes;

rumor_core_sizes rumor_core_measure(const rumor_core *core);
