/* gossip/averaging/skew.h: whether this site's data is unlike the others'.
 *
 * A site's delta always differs from the mean. With like data that difference is sampling noise,
 * and points a new way in each round. With unlike data it keeps its direction. */
#pragma once

#include <stdbool.h>

#include "gossip/averaging/sketch.h"
#include "gossip/progress/site.h"

/* All zeros has no readings. */
typedef struct {
    rumor_sketch directions; /* The sum of one unit vector for each reading. */
    unsigned readings;
} rumor_skew;

/* Takes one round's reading, unless it has enough. `weight` is this site's in the mean. */
void rumor_skew_read(rumor_skew *skew, const rumor_sketch *own, const rumor_sketch *mean,
                     double weight);
/* `overlap` is the share of rows that two rounds have in common. Even like data persists by that.
 */
bool rumor_skew_is_found(const rumor_skew *skew, bool of_gradients, double overlap);
rumor_signature rumor_skew_signature(const rumor_skew *skew);
