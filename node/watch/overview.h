/* node/watch/overview.h: a member's snapshot of its cluster, as the JSON of `rumor status --json`
 * and /status. The table, the metrics and the page are all made from it, so they cannot differ. */
#pragma once

#include <jansson.h>

#include "gossip/wire/summary.h"

/* Its text is clean, and its nodes are in order of name and have a name each of their own. NULL
 * without memory. */
json_t *rumor_overview(const rumor_cluster_snapshot *snapshot);

bool rumor_overview_is_live(const json_t *node); /* Alive or suspect. */
/* As one line, without its end. The caller frees it. NULL without memory. */
char *rumor_overview_text(const json_t *overview);
