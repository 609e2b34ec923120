#include "node/commands/alone.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

#include "base/path.h"
#include "base/util.h"
#include "node/commands/lone_training.h"
#include "node/commands/scorecard.h"
#include "node/system/log.h"

enum { SHARED, ALONE, MODELS };
enum { FEWEST_HELD_OUT = 5 };

typedef struct {
    rumor_settings settings;
    rumor_trained trained;
    bool has_standing;
    rumor_standing standing; /* From the node's checkpoint, or zeros. */
    uint64_t samples;        /* The budget of the model that is trained alone. */
    json_t *cards[MODELS];
    float *losses[MODELS]; /* Of each held-out sample. */
} comparison;

/* The shared model's loss less the other's, and half the width of its 95% interval. */
typedef struct {
    double mean, margin;
} difference;

/* Scoring the shared model on rows that it was trained on would flatter it. The checkpoint's digest
 * shows whether these training rows, and so the rest, are those of the run. */
static rumor_status check_rows(comparison *c, rumor_error *err) {
    const char *dir = c->settings.dir;
    rumor_path path = rumor_path_in(dir, RUMOR_CHECKPOINT_NAME);
    if (!rumor_path_exists(path.text)) {
        fprintf(stderr, "rumor: warning: without the node's checkpoint, nothing shows that the "
                        "shared model was not trained on the rows that are held out here\n");
        return RUMOR_OK;
    }
    rumor_saved saved = {0};
    rumor_status status = rumor_checkpoint_read(path.text, &saved, err);
    c->standing = saved.checkpoint.standing;
    c->has_standing = true;
    rumor_saved_free(&saved);
    if (status == RUMOR_OK && c->standing.dp_epsilon)
        return rumor_fail(err, RUMOR_BAD_INPUT,
                          "a site with --dp-epsilon holds rows out by a secret lot, so --alone "
                          "cannot find them; for data that it has never seen give --dir %s",
                          c->trained.path.text);
    if (status != RUMOR_OK || c->standing.data_digest == rumor_data_digest(c->trained.data))
        return status;
    return rumor_fail(
        err, RUMOR_BAD_INPUT,
        "these are not the training rows that the node in %s had, so the shared model "
        "may have seen the held-out ones; give --data and the flags that divide it as "
        "they were for run, or for data that it has never seen give --dir %s",
        dir, c->trained.path.text);
}

static rumor_status open_data(comparison *c, rumor_error *err) {
    rumor_trained *trained = &c->trained;
    RUMOR_TRY(rumor_data_open(&c->settings.data, &trained->data, err));
    if (rumor_job_bind(&trained->model.job, &trained->pretrained, trained->data, err) != RUMOR_OK)
        return err->status = RUMOR_BAD_INPUT;
    for (size_t i = 0; rumor_data_warning(trained->data, i); i++)
        fprintf(stderr, "rumor: warning: %s\n", rumor_data_warning(trained->data, i));
    fprintf(stderr, "data: %s\n", rumor_data_summary(trained->data));
    if (rumor_data_eval_count(trained->data) < FEWEST_HELD_OUT)
        return rumor_fail(err, RUMOR_BAD_INPUT,
                          "--alone needs at least %d held-out samples, and this site has %" PRIu64,
                          FEWEST_HELD_OUT, rumor_data_eval_count(trained->data));
    return check_rows(c, err);
}

/* As many passes over this site's rows as the job made. On few rows those may be too few steps, so
 * it gets at least the default budget for such data, unless the whole job had less than that. */
static uint64_t fair_samples(const comparison *c) {
    const rumor_job_terms *terms = &c->trained.model.job.terms;
    uint64_t rows = rumor_data_train_count(c->trained.data);
    uint64_t budget = rumor_max(terms->budget, c->standing.budget), own = c->standing.samples;
    if (terms->unit == RUMOR_BUDGET_EPOCHS)
        own = (uint64_t)fmin(ceil((double)rows * (double)budget / rumor_budget_scale(terms->unit)),
                             (double)RUMOR_MAX_COUNT);
    uint64_t whole = c->has_standing                       ? c->standing.cluster_samples
                     : terms->unit == RUMOR_BUDGET_SAMPLES ? budget
                                                           : UINT64_MAX;
    uint64_t usual = rows * rumor_data_default_epochs(c->trained.data);
    return rumor_max(own, rumor_clamp(whole, 1, usual));
}

static rumor_status score(comparison *c, size_t model, rumor_error *err) {
    const rumor_trained *trained = &c->trained;
    RUMOR_TRY(rumor_scorecard_make(trained->learner, trained->data, &c->cards[model], err));
    c->losses[model] = calloc(rumor_data_eval_count(trained->data), sizeof(float));
    if (!c->losses[model])
        return rumor_out_of_memory(err);
    rumor_learner_losses(trained->learner, trained->data, c->losses[model]);
    RUMOR_TRY(rumor_learner_check(trained->learner, err));
    return rumor_data_check(trained->data, err);
}

/* The 97.5% point of Student's t, by Fisher's expansion: within 0.001 from 4 degrees of freedom. */
static double t_quantile(double freedom) {
    double x = 1 / freedom;
    return 1.959964 + x * (2.372272 + x * (2.822499 + x * (2.555850 + x * 1.589534)));
}

/* A paired t test: both models are scored on the same rows, so what makes a row hard cancels. */
static difference difference_of(const comparison *c) {
    static const double rounding = 1e-5; /* Two equal models may differ by this much. */
    size_t rows = rumor_data_eval_count(c->trained.data);
    double count = (double)rows, mean = 0, squares = 0;
    for (size_t i = 0; i < rows; i++)
        mean += ((double)c->losses[SHARED][i] - c->losses[ALONE][i]) / count;
    for (size_t i = 0; i < rows; i++)
        squares += pow((double)c->losses[SHARED][i] - c->losses[ALONE][i] - mean, 2);
    return (difference){
        mean, fmax(rounding, t_quantile(count - 1) * sqrt(squares / (count - 1) / count))};
}

/* Why the t test settles nothing in this job, or NULL. */
static const char *objection_to_test(const comparison *c) {
    const rumor_schema *job = rumor_data_job(c->trained.data);
    if (job->is_weighted)
        return "this loss ignores the class weights, so go by the balanced accuracy and the AUC";
    if (*job->group || c->settings.data.group)
        return "the rows of a group are not independent, so the true interval is wider";
    return NULL;
}

static rumor_status print_json(const comparison *c, difference d, rumor_error *err) {
    // clang-format off
    json_t *json = json_pack("{sO sO sI ss sb so so ss?}",
        "shared", c->cards[SHARED],
        "alone", c->cards[ALONE],
        "alone_samples", (json_int_t)c->samples,
        "keep", c->standing.keeps_last ? "last" : "best",
        "same_rows", c->has_standing,
        "loss_difference", rumor_json_number(d.mean),
        "margin", rumor_json_number(d.margin),
        "better", objection_to_test(c) || fabs(d.mean) <= d.margin ? NULL : d.mean < 0 ? "shared" : "alone");
    // clang-format on
    if (!json)
        return rumor_out_of_memory(err);
    rumor_scorecard_print_json(json);
    json_decref(json);
    return RUMOR_OK;
}

static void print_text(const comparison *c, difference d) {
    uint64_t rows = rumor_data_train_count(c->trained.data);
    rumor_scorecard_print_pair((const json_t *[]){c->cards[SHARED], c->cards[ALONE]},
                               (const char *[]){"shared", "alone"});
    printf("\nalone: the same model, trained for %.4g epochs on this site's %" PRIu64 " rows%s\n",
           (double)c->samples / (double)rows, rows,
           rumor_data_job(c->trained.data)->is_weighted ? ", with the repeats of class weights"
                                                        : "");
    if (c->standing.keeps_last)
        puts("kept: the last weights of both, so the held-out rows chose neither");
    else
        printf("kept: alone's best weights by these held-out rows, as %s by all sites'; that "
               "favours alone a little\n",
               c->has_standing ? "the shared ones were chosen" : "a job's are by default");
    printf("loss, shared less alone: %+.4f (95%% interval %+.4f to %+.4f, from %" PRIu64 " rows)\n",
           d.mean, d.mean - d.margin, d.mean + d.margin, rumor_data_eval_count(c->trained.data));
    if (objection_to_test(c))
        printf("no verdict: %s\n", objection_to_test(c));
    else if (fabs(d.mean) <= d.margin)
        puts("the difference is within noise: these rows cannot tell which model is better");
    else
        printf("the %s is better here, by more than noise\n",
               d.mean < 0 ? "shared model" : "model trained alone");
}

static rumor_status compare(comparison *c, const rumor_flags *flags, rumor_error *err) {
    rumor_trained *trained = &c->trained;
    RUMOR_TRY(rumor_settings_read(flags, &c->settings, err));
    if (!c->settings.data.path)
        return rumor_fail(err, RUMOR_BAD_INPUT,
                          "--alone needs --data: this site's data, as it was given to run");
    RUMOR_TRY(rumor_trained_find(trained, c->settings.dir, 0, err));
    if (trained->model.job.terms.context)
        return rumor_fail(err, RUMOR_BAD_INPUT,
                          "--alone is for classifiers and regressions; for a language model, run "
                          "the job without peers in another --dir, and eval both");
    RUMOR_TRY(open_data(c, err));
    rumor_learner_config config;
    RUMOR_TRY(rumor_settings_for_learner(&c->settings, &trained->model.job, &config, err));
    RUMOR_TRY(rumor_trained_load(trained, &config, err));
    RUMOR_TRY(score(c, SHARED, err));
    c->samples = fair_samples(c);
    RUMOR_TRY(rumor_train_alone(trained, &c->settings, c->samples, !c->standing.keeps_last, err));
    RUMOR_TRY(score(c, ALONE, err));
    difference d = difference_of(c);
    if (!isfinite(d.mean))
        return rumor_fail(err, RUMOR_FAILED, "a model's loss on the held-out rows is not finite");
    if (flags->values[RUMOR_FLAG_JSON])
        RUMOR_TRY(print_json(c, d, err));
    else
        print_text(c, d);
    fflush(stdout);
    rumor_scorecard_warn(c->cards[SHARED], "the shared model: ");
    return RUMOR_OK;
}

rumor_status rumor_eval_alone(const rumor_flags *flags, rumor_error *err) {
    comparison c = {0};
    rumor_status status = compare(&c, flags, err);
    for (size_t i = 0; i < MODELS; i++) {
        json_decref(c.cards[i]);
        free(c.losses[i]);
    }
    rumor_trained_close(&c.trained);
    return status;
}
