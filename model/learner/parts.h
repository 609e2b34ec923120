/* model/learner/parts.h: a learner's insides, for code in model/ that computes a gradient of its
 * own. Both are borrowed. */
#pragma once

#include "model/learner/feeder.h"

typedef struct rumor_learner rumor_learner;

rumor_network *rumor_learner_network(rumor_learner *learner);
rumor_feeder *rumor_learner_feeder(rumor_learner *learner);
