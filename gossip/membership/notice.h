/* gossip/membership/notice.h: what the protocol has to tell the program that runs it. */
#pragma once

#include "gossip/wire/wire.h"

typedef enum {
    RUMOR_NOTICE_MEMBER,      /* `name` at `address` is now in `state`. */
    RUMOR_NOTICE_INFO,        /* `text` */
    RUMOR_NOTICE_WARNING,     /* `text` */
    RUMOR_NOTICE_DOUBT,       /* A warning that the result may be poor. */
    RUMOR_NOTICE_REFUSED,     /* `address` will not have this node, because of `text`. */
    RUMOR_NOTICE_SEED_SILENT, /* The seed at `address` has not answered for `silent_ms`. */
    RUMOR_NOTICE_MAY_FOUND,   /* The first seed is this node, or a relay that has no job. */
    RUMOR_NOTICE_JOB,         /* Here is the cluster's `job` and its `budget`. */
    RUMOR_NOTICE_OTHER_JOB,   /* `address` runs another `job`. */
    RUMOR_NOTICE_PUT_OUT,     /* The owner has revoked `name`, which is this node's. */
    RUMOR_NOTICE_ASKED,       /* A founder asks for statistics; `job` is its request. */
    RUMOR_NOTICE_ANSWERED,    /* `job` is the answer of the node with this `id` and `name`. */
} rumor_notice_kind;

/* What an INFO puts on record. `name` is an invited member's, or "". */
typedef enum {
    RUMOR_DEED_NONE,
    RUMOR_DEED_REVOKED,
    RUMOR_DEED_READ_STATUS, /* From `address`, which is "" if the request was relayed. */
    RUMOR_DEED_READ_FILES,
} rumor_deed;

/* Borrowed for the call. Names and jobs are a peer's bytes: clean them before showing them. */
typedef struct {
    rumor_notice_kind kind;
    rumor_deed deed;
    const char *name, *address, *text;
    rumor_member_state state;
    uint64_t id, members, silent_ms, budget, round_trip_ms;
    rumor_span job;
} rumor_notice;
