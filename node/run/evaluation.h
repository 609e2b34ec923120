/* node/run/evaluation.h: scoring the weights on this site's held-out samples, whether the trainer
 * asks or gossip does, and reporting the scores. Main thread only. */
#pragma once

#include "gossip/exchange/job.h"

struct rumor_node;

/* All zeros is new. */
typedef struct {
    bool has_reported;
    double reported_s, reported_at_progress;
    double took_s, total_s; /* The last one, and all. */
    double untrained_loss;  /* 0 unless it was seen. */
    bool is_of_final;       /* The node's metrics are those of the job's final round... */
    uint64_t step;          /* ...which came after so many steps. */
} rumor_evaluator;

uint64_t rumor_evaluation_samples(const struct rumor_node *node);
/* Gossip has the weights scored all through a job. This is for the time before and between. */
bool rumor_evaluation_is_due(const struct rumor_node *node, bool is_training);
void rumor_evaluate(struct rumor_node *node);                      /* Into the node's figures. */
void rumor_evaluation_report(struct rumor_node *node);             /* Logs those. */
double rumor_evaluation_score(void *node, const rumor_task *task); /* For gossip's store. */
