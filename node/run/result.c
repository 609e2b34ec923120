#include "node/run/result.h"

#include <math.h>
#include <stdlib.h>

#include "node/run/evaluation.h"
#include "node/run/hub_files.h"
#include "node/run/monitor.h"
#include "node/run/verdict.h"
#include "node/system/descriptors.h"
#include "node/system/files.h"

void rumor_node_report_idle_stop(rumor_node *node) {
    rumor_figures figures = rumor_figures_unknown();
    rumor_report_done(node->log, &figures, &(rumor_end){.reason = "stopped", .kept_progress = NAN});
}

static uint64_t count_unserved(const rumor_roll *roll) {
    uint64_t count = 0;
    for (size_t i = 0; i < roll->count; i++)
        count += !(roll->sites[i].flags & RUMOR_SITE_SERVED);
    return count;
}

/* The model goes first: a checkpoint that says "finished" promises that it is there. If it cannot
 * be written, the checkpoint may still be. */
static rumor_status save(rumor_node *node, rumor_checkpointer *checkpointer, bool is_final,
                         bool keeps_best, rumor_hash *hash, rumor_error *err) {
    rumor_error second;
    if (keeps_best)
        rumor_learner_swap_best(node->learner);
    rumor_status status =
        rumor_node_save_model(node, rumor_model_path(node->settings.dir).text, hash, err);
    if (keeps_best)
        rumor_learner_swap_best(node->learner);
    if (status == RUMOR_OK)
        status = rumor_write_hub_files(node, err);
    node->standing.finished = is_final && status == RUMOR_OK;
    if (rumor_checkpointer_finish(checkpointer, rumor_node_describe(node),
                                  rumor_learner_snapshot(node->learner, RUMOR_STATE_WITH_OPTIMIZER),
                                  &second) != RUMOR_OK)
        rumor_log_warn(node->log, "%s; a restart would resume from the last good checkpoint",
                       second.message);
    return status;
}

static rumor_status save_and_report(rumor_node *node, rumor_checkpointer *checkpointer,
                                    rumor_phase phase, rumor_roll *roll, rumor_end end,
                                    rumor_error *err) {
    rumor_hash hash;
    rumor_path path = rumor_model_path(node->settings.dir);
    bool keeps_best = roll->prefers_best && !node->standing.keeps_last;
    bool is_final = phase == RUMOR_PHASE_FINISHED && !roll->is_cut_short;
    node->standing.unserved = count_unserved(roll);
    /* A node that was stopped while it stayed for latecomers is as finished as it was. */
    RUMOR_TRY(save(node, checkpointer, is_final || (node->was_finished && roll->has_ended),
                   keeps_best, &hash, err));

    if (!node->evaluator.is_of_final || node->evaluator.step != node->standing.step)
        rumor_evaluate(node);
    if (keeps_best) {
        rumor_metrics last = node->figures.metrics;
        rumor_learner_swap_best(node->learner);
        rumor_evaluate(node);
        rumor_verdict_check_choice(node, &last);
    }
    rumor_evaluation_report(node);
    rumor_watch_flush(node->watch);
    if (phase != RUMOR_PHASE_STOPPED)
        rumor_verdict_check_score(node);
    end.model_hash = hash.text;
    end.path = path.text;
    end.kept_progress = keeps_best        ? roll->best_progress
                        : roll->has_ended ? roll->progress
                                          : node->figures.progress;
    rumor_verdict_say(node, roll, keeps_best);
    rumor_report_done(node->log, &node->figures, &end);
    return RUMOR_OK;
}

rumor_status rumor_node_conclude(rumor_node *node, rumor_checkpointer *checkpointer,
                                 const rumor_view *view, rumor_error *err) {
    rumor_phase phase = view->phase;
    rumor_end end = {.reason = phase == RUMOR_PHASE_FINISHED  ? "finished"
                               : phase == RUMOR_PHASE_STOPPED ? "stopped"
                                                              : "unsettled",
                     .kept_progress = NAN};
    if (phase == RUMOR_PHASE_UNSETTLED)
        rumor_log_doubt(
            node->log,
            "the cluster's result could not be fetched, so other nodes' models may differ");
    if (!view->has_weights) {
        rumor_report_done(node->log, &node->figures, &end);
        return phase == RUMOR_PHASE_STOPPED
                   ? RUMOR_OK
                   : rumor_fail(err, RUMOR_FAILED, "no member gave this node any weights");
    }
    rumor_roll *roll = rumor_peer_roll(node->peer);
    if (!roll)
        return rumor_out_of_memory(err);
    if (phase != RUMOR_PHASE_STOPPED)
        node->figures.progress = roll->is_cut_short ? roll->progress : 1;
    end.roll = roll;
    rumor_descriptors_free_some();
    rumor_status status = save_and_report(node, checkpointer, phase, roll, end, err);
    free(roll);
    return status;
}
