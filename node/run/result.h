/* node/run/result.h: the end of a run: the model, the last checkpoint, and the logs' last lines. */
#pragma once

#include "node/run/node.h"

/* Saves and reports, once `view` says that the node has left the cluster. */
rumor_status rumor_node_conclude(rumor_node *node, rumor_checkpointer *checkpointer,
                                 const rumor_view *view, rumor_error *err);
/* Ends the log of a node that was stopped before it had a job. */
void rumor_node_report_idle_stop(rumor_node *node);
