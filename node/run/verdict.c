#include "node/run/verdict.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/text.h"

enum { LINE = 900, SHOWN_SITES = 8, SHOWN_CLASSES = 10 };

typedef struct {
    rumor_baseline score;
    const char *how; /* What gets that score. */
} baseline;

static baseline baseline_of(const rumor_node *node) {
    const rumor_metrics *metrics = &node->figures.metrics;
    double untrained = node->evaluator.untrained_loss;
    if (!metrics->language)
        return (baseline){rumor_data_baseline(node->data),
                          metrics->regression ? "always answering the mean"
                                              : "always answering the commonest class"};
    if (node->job.terms.base && untrained > 0)
        return (baseline){{.loss = untrained}, "the model before tuning"};
    return (baseline){{.loss = log((double)rumor_job_vocabulary(&node->job))},
                      "guessing at random"};
}

/* By two standard errors of a guesser's balanced accuracy. */
static bool beats_guessing(const rumor_class_scores *scores) {
    double chance = 1 / (double)scores->class_count, variance = 0, present = 0;
    for (size_t i = 0; i < scores->class_count; i++) {
        if (scores->classes[i].samples) {
            variance += chance * (1 - chance) / scores->classes[i].samples;
            present++;
        }
    }
    return scores->balanced_accuracy > chance + 2 * sqrt(variance) / present;
}

static void check_recalls(rumor_node *node) {
    enum { ONE_IN = 10 };
    const rumor_class_scores *scores = &node->figures.metrics.scores;
    const rumor_classes *classes = &rumor_data_job(node->data)->classes;
    rumor_class_warning missed = rumor_never_predicted(scores, classes);
    if (*missed.text) {
        rumor_log_doubt(node->log, "%s", missed.text);
        return;
    }
    for (size_t i = 0; i < scores->class_count; i++) {
        rumor_class_counts counts = scores->classes[i];
        if (counts.samples >= ONE_IN && rumor_recall(counts) < 1.0 / ONE_IN) {
            rumor_log_doubt(node->log,
                            "the model finds only %.1f%% of class '%s'; go by its AUC, and put a "
                            "threshold of your own on predict --probabilities",
                            100 * rumor_recall(counts), classes->names[i]);
            return;
        }
    }
}

/* A rare class can be well ranked and never predicted, so a classifier is judged by its loss too.
 * Nothing beats the trivial answer where all held-out samples have one class, so there the model
 * must only beat an even guess among the classes. One with class weights gives up accuracy on
 * purpose, and is judged by its recalls. */
void rumor_verdict_check_score(rumor_node *node) {
    const rumor_metrics *metrics = &node->figures.metrics;
    if (!rumor_data_eval_count(node->data))
        return;
    baseline trivial = baseline_of(node);
    double classes = (double)rumor_data_job(node->data)->classes.count;
    if (trivial.score.accuracy == 1 && classes > 1)
        trivial = (baseline){{.loss = log(classes), .accuracy = 1 / classes}, "guessing at random"};
    if (rumor_data_job(node->data)->is_weighted && metrics->scores.class_count) {
        if (!beats_guessing(&metrics->scores))
            rumor_log_doubt(node->log,
                            "this site's held-out samples do not show that the model is better "
                            "than guessing at random; check the data and its labels");
    } else if (trivial.score.loss > 0 && !(metrics->loss < trivial.score.loss) &&
               !(metrics->accuracy > trivial.score.accuracy))
        rumor_log_doubt(node->log,
                        "on this site's held-out samples the model is no better than %s; check the "
                        "data and its labels, or try a larger budget",
                        trivial.how);
    check_recalls(node);
}

void rumor_verdict_check_choice(rumor_node *node, const rumor_metrics *last) {
    static const double far_worse = 1.25;
    const rumor_metrics *kept = &node->figures.metrics;
    if (kept->loss > far_worse * last->loss)
        rumor_log_doubt(
            node->log,
            "the saved weights are the best for all sites together, but this site's "
            "held-out loss is %.4g with them and %.4g with the last; --keep last saves those",
            kept->loss, last->loss);
}

static int by_falling_share(const void *first, const void *second) {
    const rumor_site *a = first, *b = second;
    return a->samples != b->samples ? (a->samples < b->samples ? 1 : -1)
                                    : strverscmp(a->name, b->name);
}

static void say_sites(rumor_node *node, rumor_roll *roll) {
    char line[LINE] = "";
    double all = 0, listed = 0;
    qsort(roll->sites, roll->count, sizeof *roll->sites, by_falling_share);
    for (size_t i = 0; i < roll->count; i++)
        all += roll->sites[i].samples;
    if (roll->count < 2 || all == 0) {
        rumor_log_say(node->log, "sites: %s",
                      roll->count < 2 ? "this one alone" : "none has trained");
        return;
    }
    for (size_t i = 0; i < roll->count && i < SHOWN_SITES; i++) {
        const rumor_site *site = &roll->sites[i];
        listed += site->samples;
        rumor_text_append(line, sizeof line, "%s%s %.3g%%%s", i ? ", " : "", site->name,
                          100 * site->samples / all,
                          site->flags & RUMOR_SITE_AWAY ? " (away)" : "");
    }
    if (roll->count > SHOWN_SITES)
        rumor_text_append(line, sizeof line, ", and %zu more with %.3g%%",
                          roll->count - SHOWN_SITES, 100 * (1 - listed / all));
    rumor_log_say(node->log, "sites, by their share of the training: %s", line);
}

/* Of many classes, those with the lowest recall. */
static void say_recalls(rumor_node *node) {
    const rumor_class_scores *scores = &node->figures.metrics.scores;
    char line[LINE] = "";
    size_t shown = 0, present = 0;
    for (size_t i = 0; i < scores->class_count; i++) {
        double recall = rumor_recall(scores->classes[i]);
        size_t lower = 0;
        for (size_t j = 0; j < scores->class_count; j++) {
            double other = rumor_recall(scores->classes[j]);
            lower += other < recall || (other == recall && j < i);
        }
        present += scores->classes[i].samples > 0;
        if (!isnan(recall) && lower < SHOWN_CLASSES)
            rumor_text_append(line, sizeof line, "%s'%s' %.1f%% of %u", shown++ ? ", " : "",
                              rumor_data_job(node->data)->classes.names[i], 100 * recall,
                              scores->classes[i].samples);
    }
    if (present < scores->class_count)
        rumor_text_append(line, sizeof line, "; classes with no held-out sample here: %zu",
                          scores->class_count - present);
    rumor_log_say(node->log, "%s: %s", shown < present ? "lowest recalls" : "recall", line);
}

static void say_class_scores(rumor_node *node) {
    const rumor_class_scores *scores = &node->figures.metrics.scores;
    char auc[48] = "unknown with one class";
    if (!isnan(scores->auc))
        snprintf(auc, sizeof auc, "%.4f", scores->auc);
    rumor_log_say(node->log, "balanced accuracy %.2f%%, AUC %s, majority's share %.2f%%",
                  100 * scores->balanced_accuracy, auc, 100 * scores->majority_share);
    say_recalls(node);
}

static void say_score(rumor_node *node) {
    const rumor_metrics *metrics = &node->figures.metrics;
    if (!rumor_data_eval_count(node->data)) {
        rumor_log_say(node->log, "score: unknown, since this site holds no samples out");
        return;
    }
    baseline trivial = baseline_of(node);
    if (metrics->regression)
        rumor_log_say(node->log, "score on held-out samples: rmse %.4g; %s gets %.4g",
                      metrics->rmse, trivial.how, trivial.score.rmse);
    else if (metrics->language)
        rumor_log_say(node->log, "score on held-out samples: loss %.4f; %s gets %.4f",
                      metrics->loss, trivial.how, trivial.score.loss);
    else
        rumor_log_say(node->log, "score on held-out samples: accuracy %.2f%%; %s gets %.2f%%",
                      100 * metrics->accuracy, trivial.how, 100 * trivial.score.accuracy);
    if (metrics->scores.class_count)
        say_class_scores(node);
}

void rumor_verdict_say(rumor_node *node, rumor_roll *roll, bool kept_best) {
    say_sites(node, roll);
    say_score(node);
    if (roll->has_overfitted)
        rumor_log_say(node->log, "ended early, at %.0f%% of the budget, since the model overfits",
                      100 * roll->progress);
    if (kept_best)
        rumor_log_say(node->log,
                      "kept: the weights from %.0f%% of the budget, which had the lowest held-out "
                      "loss; --keep last saves the last",
                      100 * roll->best_progress);
    rumor_doubts doubts = rumor_log_doubts(node->log);
    for (size_t i = 0; i < doubts.count; i++)
        rumor_log_say(node->log, "doubtful: %s", doubts.texts[i]);
    if (doubts.other_warnings)
        rumor_log_say(node->log, "%swarnings in the log: %zu", doubts.count ? "other " : "",
                      doubts.other_warnings);
}
