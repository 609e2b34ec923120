/* node/watch/class_scores.h: a classifier's scores in the overview, at one site and at all. */
#pragma once

#include <jansson.h>

#include "gossip/wire/summary.h"

/* The fields beside `accuracy`, each null if it is not known. NULL without memory. */
json_t *rumor_site_class_scores(const rumor_summary *summary);
/* The same fields, `accuracy` and `sites`, over the live members that have held-out samples. JSON's
 * null if there is none. docs/scores.md says how each is made. */
json_t *rumor_pooled_class_scores(const rumor_cluster_snapshot *snapshot);
