/* node/run/evaluation.h: scoring the weights on this site's held-out samples, whether the trainer
 * asks or gossip does, and reporting the scores. Main thread only. */
#pragma once

#include "node/run/node.h"

uint64_t rumor_evaluation_samples(const rumor_node *node);
/* Gossip has the weights scored all through a job. This is for the time before and between. */
bool rumor_evaluation_is_due(const rumor_node *node, bool is_training);
void rumor_evaluate(rumor_node *node);                                /* Into the node's figures. */
void rumor_evaluation_report(rumor_node *node);                       /* Logs those. */
double rumor_evaluation_score(void *context, const rumor_task *task); /* With the node. */
