/* node/watch/whereabouts.h: where a directory's node and the members that it has met could last be
 * dialled, from its log. */
#pragma once

#include "gossip/net/address.h"

enum { RUMOR_RECALLED_MEMBERS = 4 };

/* An address that is not known is "". */
typedef struct {
    bool has_run;
    char here[RUMOR_MAX_ADDRESS + 1];                            /* From this machine, */
    char address[RUMOR_MAX_ADDRESS + 1];                         /* and from others. */
    char members[RUMOR_RECALLED_MEMBERS][RUMOR_MAX_ADDRESS + 1]; /* The latest to come is first. */
} rumor_whereabouts;

/* `log` is the path of a log.jsonl. */
rumor_status rumor_whereabouts_read(const char *log, rumor_whereabouts *out, rumor_error *err);
