#include "node/run/promise.h"

#include <string.h>

#include "model/privacy/private_gradient.h"
#include "node/store/ledger.h"
#include "node/system/files.h"

#define BAD(...) rumor_fail(err, RUMOR_BAD_INPUT, __VA_ARGS__)

enum { DEFAULT_EPOCHS = 10 };

static rumor_status keep_to_ledger(const rumor_node *node, bool resumes, rumor_error *err) {
    const rumor_settings *settings = &node->settings;
    rumor_ledger ledger;
    RUMOR_TRY(rumor_ledger_read(settings->dir, &ledger, err));
    if (node->standing.dp_spent > rumor_millionths(rumor_ledger_spent_epsilon(&ledger)))
        return BAD("%s is missing or older than the checkpoint, so nothing says how much privacy "
                   "this site has spent; it cannot train again without that file",
                   rumor_path_in(settings->dir, RUMOR_LEDGER_NAME).text);
    if (ledger.epsilon == 0 && settings->dp_epsilon > 0 && resumes)
        return BAD("%s has run without --dp-epsilon, and what it sent then cannot be made private",
                   settings->dir);
    if (ledger.epsilon > 0 &&
        (settings->dp_epsilon != ledger.epsilon || settings->dp_delta != ledger.delta))
        return BAD(
            "%s has promised privacy, so every start needs --dp-epsilon %.15g --dp-delta %.15g",
            settings->dir, ledger.epsilon, ledger.delta);
    return RUMOR_OK;
}

static rumor_status check_flags(rumor_settings *settings, const rumor_flags *flags,
                                rumor_error *err) {
    if (strcmp(settings->device, "auto") != 0 && strcmp(settings->device, "cpu") != 0)
        return BAD("--dp-epsilon runs on the CPU alone, so it cannot take --device %s",
                   settings->device);
    settings->device = "cpu";
    if (settings->data.class_weights)
        return BAD("--dp-epsilon cannot take --class-weights, since it clips every row alike");
    if (settings->data.group)
        return BAD("--dp-epsilon protects single rows, and cannot protect a --group of them; keep "
                   "one row for each");
    if (flags->values[RUMOR_FLAG_HTTP])
        return BAD("--dp-epsilon cannot take --http, whose warnings tell of this site's loss; use "
                   "`rumor status`, or another site's page");
    return RUMOR_OK;
}

rumor_status rumor_promise_recall(rumor_node *node, const rumor_flags *flags, bool resumes,
                                  rumor_error *err) {
    rumor_settings *settings = &node->settings;
    RUMOR_TRY(keep_to_ledger(node, resumes, err));
    if (settings->dp_epsilon > 0)
        return check_flags(settings, flags, err);
    return settings->dp_public
               ? BAD("--dp-public gives no privacy by itself, so it needs --dp-epsilon")
               : RUMOR_OK;
}

rumor_status rumor_promise_check_job(const rumor_job_terms *terms, rumor_error *err) {
    RUMOR_TRY(rumor_private_check_model(terms->model, terms->recipe.head_only, err));
    if (terms->unit == RUMOR_BUDGET_TIME)
        return BAD("--dp-epsilon chooses its noise from the length of the job, so that needs "
                   "--epochs or --samples, and not --minutes");
    return RUMOR_OK;
}

rumor_status rumor_promise_found(rumor_node *node, rumor_error *err) {
    const rumor_settings *settings = &node->settings;
    if (*settings->requested.model)
        RUMOR_TRY(rumor_promise_check_job(&settings->requested, err));
    if (!settings->dp_public)
        return BAD("a founder's scaling, categories and classes go to every member, so with "
                   "--dp-epsilon they cannot come from its own rows; give --dp-public with public "
                   "or made-up samples of the same form, or let another site found the job");
    if (rumor_path_is_same_file(settings->dp_public, settings->data.path))
        return BAD("--dp-public is not protected, so it must not be this site's --data");
    rumor_data_config config = settings->data;
    config.path = settings->dp_public;
    config.eval_path = NULL;
    config.shard_index = config.shard_count = 0;
    rumor_data *sample;
    if (rumor_data_open(&config, &sample, err) != RUMOR_OK)
        return rumor_wrap(err, "--dp-public");
    rumor_job_terms terms = settings->requested;
    if (!terms.budget) /* A small sample would get the many passes of a small table. */
        terms.budget = DEFAULT_EPOCHS * (uint64_t)rumor_budget_scale(RUMOR_BUDGET_EPOCHS);
    rumor_status status = rumor_job_found(&terms, &node->pretrained, sample, &node->job, err);
    rumor_data_close(sample);
    RUMOR_TRY(status);
    return rumor_promise_check_job(&node->job.terms, err);
}
