/* node/run/trainer.h: the training loop. Between steps it runs gossip's tasks, and now and then it
 * reports, evaluates and checkpoints. */
#pragma once

#include "node/run/node.h"

/* Trains until the job ends or the node is stopped, then saves. */
rumor_status rumor_node_train(rumor_node *node, rumor_error *err);
