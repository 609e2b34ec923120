/* model/learner/evaluation.h: a network's loss on held-out samples. It belongs to the device's
 * thread. */
#pragma once

#include "model/families/loss.h"
#include "model/learner/feeder.h"

/* Of an even spread of `taken` among the runs of `run` samples. */
rumor_score rumor_evaluate_runs(rumor_network *network, rumor_feeder *feeder,
                                const rumor_data *data, size_t run, size_t taken);
