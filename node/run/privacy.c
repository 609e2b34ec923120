#include "node/run/privacy.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/text.h"
#include "base/util.h"
#include "node/run/promise.h"
#include "node/run/spending.h"

/* As a summary's device, where `rumor status` shows them and other members look. */
static const char PRIVATE_DEVICE[] = "cpu, private", SPENT_DEVICE[] = "cpu, privacy spent";
/* Of the job. The learning rate is so low by then that a site is not missed. */
static const double NEARLY_ALL = 0.98;

struct rumor_privacy {
    rumor_node *node;
    rumor_secret_random rng;
    rumor_private_gradient *gradient;
    rumor_spending spending;
    rumor_error fault;
    bool ran_out_early;

    rumor_view view;
    struct {
        bool is_current;
        double progress, rows, present_rows; /* Of all sites. */
    } roll;
};

static void update_standing(const rumor_privacy *p) {
    const rumor_ledger *ledger = &p->spending.ledger;
    p->node->standing.dp_epsilon = rumor_millionths(ledger->epsilon);
    p->node->standing.dp_spent = rumor_millionths(rumor_ledger_spent_epsilon(ledger));
}

/* The count is drawn once, since every new draw would cost as much again. */
static rumor_status open_ledger(rumor_privacy *p, rumor_error *err) {
    const rumor_settings *settings = &p->node->settings;
    rumor_ledger *ledger = &p->spending.ledger;
    p->spending.dir = settings->dir;
    RUMOR_TRY(rumor_ledger_read(settings->dir, ledger, err));
    p->spending.stored_cost = ledger->cost;
    if (ledger->epsilon > 0)
        return RUMOR_OK;
    *ledger = (rumor_ledger){.epsilon = settings->dp_epsilon,
                             .delta = settings->dp_delta,
                             .site = rumor_secret_word(&p->rng) >> 11 | 1};
    int64_t rows = (int64_t)rumor_data_train_count(p->node->data) +
                   rumor_secret_laplace(&p->rng, rumor_ledger_count_epsilon(ledger));
    ledger->rows = rows < 1 ? 1 : (uint64_t)rows;
    return rumor_ledger_write(settings->dir, ledger, err);
}

static void announce(const rumor_privacy *p, bool holds_out_anew) {
    enum { USEFUL_ROWS = 500 }; /* At epsilon 1, and a rough guide only. */
    const rumor_node *node = p->node;
    const rumor_ledger *ledger = &p->spending.ledger;
    double rows = (double)rumor_data_train_count(node->data);
    rumor_log_say(node->log,
                  "privacy: epsilon %g and delta %g for each row; peers are told of %" PRIu64
                  " rows, and of no loss or score",
                  ledger->epsilon, ledger->delta, ledger->rows);
    if (ledger->delta * rows >= 1)
        rumor_log_warn(node->log,
                       "--dp-delta %g is a weak promise for %.0f rows; it should be far below %.1g",
                       ledger->delta, rows, 1 / rows);
    if (ledger->epsilon * rows < USEFUL_ROWS)
        rumor_log_doubt(node->log,
                        "%.0f rows are few for --dp-epsilon %g, so this site sends mostly noise",
                        rows, ledger->epsilon);
    if (node->job.terms.recipe.dropout > 0 || node->job.terms.recipe.augment)
        rumor_log_say(node->log, "a private site uses neither dropout nor augmentation");
    if (holds_out_anew && ledger->cost > 0)
        rumor_log_doubt(node->log, "this site's score is partly on rows that it trained on before "
                                   "the restart; --eval-data gives a fair one");
}

static bool toss(void *rng, double chance) {
    return rumor_secret_uniform(rng) < chance;
}

rumor_status rumor_privacy_open(rumor_node *node, rumor_error *err) {
    if (node->settings.dp_epsilon == 0)
        return RUMOR_OK;
    RUMOR_TRY(rumor_promise_check_job(&node->job.terms, err));
    rumor_privacy *p = node->privacy = calloc(1, sizeof *p);
    if (!p)
        return rumor_out_of_memory(err);
    p->node = node;
    RUMOR_TRY(rumor_private_gradient_new(node->learner, &p->rng, &p->gradient, err));
    /* The usual choice follows from the number of rows, so one more would change all of it. */
    bool holds_out_anew = rumor_data_hold_out_by_lot(node->data, toss, &p->rng);
    RUMOR_TRY(open_ledger(p, err));
    if (node->batch) /* It was limited by the true count. */
        node->batch = rumor_min((node->settings.batch ? node->settings.batch : node->traits.batch) *
                                    node->settings.accumulate,
                                p->spending.ledger.rows);
    update_standing(p);
    announce(p, holds_out_anew);
    return RUMOR_OK;
}

void rumor_privacy_close(rumor_privacy *p) {
    if (p)
        rumor_private_gradient_free(p->gradient);
    free(p);
}

void rumor_privacy_cover_job(const rumor_node *node, rumor_job *job) {
    if (!node->privacy)
        return;
    job->site = node->privacy->spending.ledger.site;
    job->rows = node->privacy->spending.ledger.rows;
    job->held_out = 0; /* So it scores no weights for the cluster. */
}

/* Only what is named here gets out, so a new figure is withheld until somebody adds it. */
void rumor_privacy_cover_summary(const rumor_node *node, rumor_summary *summary) {
    if (!node->privacy)
        return;
    rumor_summary covered = rumor_summary_blank();
    rumor_text_append(covered.device, sizeof covered.device, "%s",
                      node->privacy->ran_out_early ? SPENT_DEVICE : PRIVATE_DEVICE);
    covered.step = summary->step;
    covered.samples = summary->samples;
    covered.samples_per_s = summary->samples_per_s;
    covered.lr = summary->lr;
    covered.progress = summary->progress;
    covered.seconds_left = summary->seconds_left;
    *summary = covered;
}

void rumor_privacy_warn_of_others(rumor_node *node) {
    rumor_cluster_snapshot *snapshot = rumor_peer_snapshot(node->peer);
    for (size_t i = 1; snapshot && i < snapshot->count; i++)
        if (!strcmp(snapshot->nodes[i].summary.device, SPENT_DEVICE))
            rumor_log_doubt(node->log,
                            "%s spent its privacy budget before the end, and the rest of the job "
                            "learned nothing from its rows",
                            snapshot->nodes[i].name);
    free(snapshot);
}

void rumor_privacy_follow(rumor_privacy *p, const rumor_view *view) {
    p->roll.is_current &= view->exchanges == p->view.exchanges && view->sites == p->view.sites &&
                          view->members == p->view.members && view->goal == p->view.goal &&
                          view->phase == p->view.phase;
    p->view = *view;
}

static void read_roll(rumor_privacy *p) {
    rumor_roll *roll = rumor_peer_roll(p->node->peer);
    if (!roll)
        return;
    p->roll.is_current = true;
    p->roll.progress = roll->progress;
    p->roll.rows = p->roll.present_rows = 0;
    for (const rumor_site *site = roll->sites; site < roll->sites + roll->count; site++) {
        p->roll.rows += (double)site->rows;
        p->roll.present_rows += site->flags & RUMOR_SITE_AWAY ? 0 : (double)site->rows;
    }
    free(roll);
}

/* The sites that are present share what is left of the job by their rows. */
static rumor_forecast forecast(rumor_privacy *p) {
    const rumor_node *node = p->node;
    if (!p->roll.is_current)
        read_roll(p);
    double own = (double)p->spending.ledger.rows;
    double goal = (double)rumor_max(node->standing.budget, p->view.budget);
    if (node->job.terms.unit == RUMOR_BUDGET_EPOCHS)
        goal *= fmax(own, p->roll.rows) / rumor_budget_scale(RUMOR_BUDGET_EPOCHS);
    double all = goal * own / fmax(own, p->roll.present_rows);
    double seen = p->view.goal ? rumor_view_fraction(&p->view, &node->stepper.work) : 0;
    return (rumor_forecast){all, all * (1 - fmax(seen, p->roll.progress))};
}

static void pay(rumor_privacy *p, uint64_t samples) {
    rumor_forecast expected = forecast(p);
    p->fault.status = rumor_spending_pay(&p->spending, samples, expected, &p->fault);
    update_standing(p);
    double progress = 1 - expected.left / expected.all;
    p->ran_out_early = p->spending.is_spent && progress < NEARLY_ALL;
    if (p->ran_out_early)
        rumor_log_doubt(p->node->log,
                        "the privacy budget is spent at %.0f%% of the job, so the rest learns "
                        "nothing from this site's rows; it stays to receive the result",
                        100 * progress);
}

float rumor_privacy_gradient(rumor_privacy *p, uint64_t samples) {
    if (!rumor_privacy_is_silent(p))
        pay(p, samples);
    if (!rumor_privacy_is_silent(p))
        return rumor_private_gradient_compute(p->gradient, p->node->data, &p->spending.step);
    rumor_private_gradient_clear(p->gradient);
    return 0;
}

bool rumor_privacy_is_silent(const rumor_privacy *p) {
    return p->spending.is_spent || p->fault.status != RUMOR_OK;
}

rumor_status rumor_privacy_check(const rumor_privacy *p, rumor_error *err) {
    if (p->fault.status == RUMOR_OK)
        return RUMOR_OK;
    *err = p->fault;
    return rumor_wrap(err, "the privacy that is spent cannot be recorded");
}

void rumor_privacy_report(const rumor_privacy *p, bool aloud) {
    const rumor_ledger *ledger = &p->spending.ledger;
    const rumor_private_step *step = &p->spending.step;
    bool is_stepping = step->samples && !rumor_privacy_is_silent(p);
    double spent = rumor_ledger_spent_epsilon(ledger);
    char line[128] = "";
    rumor_text_append(line, sizeof line, "privacy: epsilon %.4g of %g is spent, at delta %g", spent,
                      ledger->epsilon, ledger->delta);
    // clang-format off
    json_t *fields = json_pack("{sI sf sf sf sI so so}",
        "step", (json_int_t)p->node->standing.step,
        "epsilon", ledger->epsilon,
        "delta", ledger->delta,
        "epsilon_spent", spent,
        "order", (json_int_t)ledger->order,
        "sample_rate", rumor_json_number(is_stepping ? step->rate : NAN),
        "noise_multiplier", rumor_json_number(is_stepping ? step->noise : NAN));
    // clang-format on
    rumor_log_write(p->node->log, "privacy", fields, aloud ? line : NULL);
}

void rumor_privacy_finish(rumor_privacy *p) {
    rumor_error err;
    if (rumor_spending_settle(&p->spending, &err) != RUMOR_OK)
        rumor_log_warn(p->node->log, "%s; a restart would count a little more privacy as spent",
                       err.message);
    rumor_privacy_report(p, true);
}
