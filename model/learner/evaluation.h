/* model/learner/evaluation.h: a network's loss and answers on held-out samples. It belongs to the
 * device's thread. */
#pragma once

#include "model/families/loss.h"
#include "model/learner/feeder.h"
#include "model/learner/scores.h"

/* All zeros is empty. */
typedef struct {
    rumor_network *network; /* Borrowed, like the feeder. */
    rumor_feeder *feeder;
    size_t run; /* Samples that are taken together. */

    /* For a classifier only. */
    rumor_class_tally tally; /* Of the last evaluation. */
    float *logits;           /* Room for those that are on their way from a GPU, */
    uint32_t *labels;        /* and for their true classes. */
} rumor_evaluation;

/* Release it afterwards, even if this fails. */
rumor_status rumor_evaluation_alloc(rumor_evaluation *evaluation, rumor_network *network,
                                    rumor_feeder *feeder, size_t run, rumor_error *err);
void rumor_evaluation_release(rumor_evaluation *evaluation);

/* Of an even spread of `taken` among the runs. */
rumor_score rumor_evaluate_runs(rumor_evaluation *evaluation, const rumor_data *data, size_t taken);
/* Fills in the loss of every evaluation sample. Not for a language model. */
void rumor_evaluate_each(rumor_evaluation *evaluation, const rumor_data *data, float *losses);
