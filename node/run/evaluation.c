#include "node/run/evaluation.h"

#include <math.h>

#include "base/clock.h"
#include "base/util.h"
#include "node/run/monitor.h"

enum {
    /* A score is logged at every tenth of the job, and at least once a minute unless that would
     * take more than a tenth of the time. */
    REPORTS = 10,
    REPORT_EVERY_S = 60,
    IDLE_TIMES = 9,
    /* A language model's held-out text could take hours, so it is scored on an even spread of its
     * samples: what a CPU does in some seconds. */
    MOST_GFLOP = 400,
    FEWEST_SAMPLES = 16,
};

uint64_t rumor_evaluation_samples(const rumor_node *node) {
    uint64_t context = node->job.terms.context, all = rumor_data_eval_count(node->data),
             weights = 0;
    if (!context)
        return all;
    if (rumor_data_is_chat(node->data))
        context = rumor_data_longest(node->data);
    rumor_layer_info layer;
    for (size_t i = 0; rumor_learner_layer(node->learner, i, &layer); i++)
        weights += layer.parameters;
    uint64_t affordable = MOST_GFLOP * UINT64_C(1000000000) / (2 * weights * context + 1);
    return rumor_min(all, rumor_max(FEWEST_SAMPLES, affordable));
}

static rumor_metrics measure(rumor_node *node) {
    rumor_evaluator *evaluator = &node->evaluator;
    double began_s = rumor_seconds();
    rumor_metrics metrics =
        rumor_learner_evaluate_some(node->learner, node->data, rumor_evaluation_samples(node));
    evaluator->took_s = rumor_seconds() - began_s;
    evaluator->total_s += evaluator->took_s;
    return metrics;
}

bool rumor_evaluation_is_due(const rumor_node *node, bool is_training) {
    const rumor_evaluator *evaluator = &node->evaluator;
    double since_s = rumor_seconds() - evaluator->reported_s;
    return !evaluator->has_reported ||
           (is_training && since_s >= fmax(REPORT_EVERY_S, IDLE_TIMES * evaluator->took_s));
}

void rumor_evaluate(rumor_node *node) {
    rumor_figures *figures = &node->figures;
    figures->metrics = measure(node);
    figures->evaluated_s = rumor_seconds();
    node->evaluator.is_of_final = false;
    if (!figures->cluster_samples)
        node->evaluator.untrained_loss = figures->metrics.loss;
}

void rumor_evaluation_report(rumor_node *node) {
    rumor_evaluator *evaluator = &node->evaluator;
    if (rumor_data_eval_count(node->data))
        rumor_report_eval(node->log, &node->figures);
    rumor_watch_update(node->watch, RUMOR_WATCH_EVAL, &node->figures);
    evaluator->has_reported = true;
    evaluator->reported_s = rumor_seconds();
    evaluator->reported_at_progress = node->figures.progress;
}

/* By the plain loss, the best weights would be those that heed the class weights least. */
static double loss_to_pool(rumor_node *node, double plain) {
    if (!rumor_data_weigh_eval(node->data, true))
        return plain;
    double loss = measure(node).loss;
    rumor_data_weigh_eval(node->data, false);
    return loss;
}

double rumor_evaluation_score(void *context, const rumor_task *task) {
    rumor_node *node = context;
    rumor_evaluator *evaluator = &node->evaluator;
    rumor_figures *figures = &node->figures;
    if (!task)
        return loss_to_pool(node, measure(node).loss);
    figures->step = evaluator->step = node->standing.step;
    figures->cluster_samples = task->cluster_samples;
    figures->progress = fmax(figures->progress, task->progress);
    rumor_evaluate(node);
    evaluator->is_of_final = task->progress >= 1;
    if (!evaluator->is_of_final &&
        (floor(figures->progress * REPORTS) > floor(evaluator->reported_at_progress * REPORTS) ||
         figures->evaluated_s - evaluator->reported_s >= REPORT_EVERY_S))
        rumor_evaluation_report(node);
    return loss_to_pool(node, figures->metrics.loss);
}
