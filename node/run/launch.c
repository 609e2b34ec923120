#include "node/run/launch.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/random.h"
#include "base/text.h"
#include "base/util.h"
#include "node/run/gathering.h"
#include "node/run/promise.h"

rumor_status rumor_launch_recall(rumor_launch *l, rumor_error *err) {
    rumor_node *node = &l->node;
    const rumor_settings *settings = &node->settings;
    const rumor_saved *saved = &l->recovery.saved;
    RUMOR_TRY(rumor_dir_lock(settings->dir, &l->lock, &l->is_unlocked, err));
    RUMOR_TRY(rumor_checkpoints_recover(settings->dir, &l->recovery, err));
    if (!saved->tensors) {
        const rumor_error *damage = l->recovery.damage;
        if (damage->status == RUMOR_OK)
            damage++;
        if (damage->status != RUMOR_OK && !settings->peer.config.seed_count)
            return rumor_fail(err, RUMOR_BAD_INPUT,
                              "no sound checkpoint: %s; give a --seed to rejoin, or another --dir",
                              damage->message);
        if (damage->status == RUMOR_OK && rumor_path_exists(rumor_model_path(settings->dir).text))
            return rumor_fail(err, RUMOR_BAD_INPUT,
                              "%s holds a model but no checkpoint to resume; give another --dir",
                              settings->dir);
        return RUMOR_OK;
    }
    l->start = RUMOR_START_RESUME;
    node->standing = saved->checkpoint.standing;
    RUMOR_TRY(rumor_job_parse(rumor_span_of(saved->job.text), &node->job, err));
    if (rumor_job_check(&settings->requested, settings->extend, &node->job.terms, "the stored",
                        &node->standing.budget, err) != RUMOR_OK) {
        rumor_text_append(err->message, sizeof err->message, " (a new job needs another --dir)");
        return rumor_wrap(err, "%s", settings->dir);
    }
    node->standing.finished &= node->standing.budget == saved->checkpoint.standing.budget &&
                               rumor_path_exists(rumor_model_path(settings->dir).text);
    node->was_finished = node->standing.finished;
    return RUMOR_OK;
}

rumor_status rumor_launch_gather_base(rumor_launch *l, rumor_base_part part, rumor_error *err) {
    bool complete;
    RUMOR_TRY(rumor_base_gather(&l->node, part, l->start == RUMOR_START_JOIN, &complete, err));
    l->stopped_early = !complete;
    return RUMOR_OK;
}

static rumor_status bind_data(rumor_launch *l, rumor_error *err) {
    rumor_node *node = &l->node;
    const rumor_manifest *own = node->settings.requested.base;
    if (node->settings.dp_epsilon > 0 && json_object_get(node->job.schema, "class_weights"))
        rumor_error_set(err, RUMOR_REFUSED,
                        "the job has --class-weights, which repeat rows, and --dp-epsilon could "
                        "not protect those");
    else if (node->settings.dp_epsilon > 0 && json_object_get(node->job.schema, "group"))
        rumor_error_set(err, RUMOR_REFUSED,
                        "the job has a --group of rows for each person, and --dp-epsilon protects "
                        "only single rows");
    else if ((!own || !rumor_data_has_conversations(node->data) ||
              rumor_manifest_check_chat(own, node->job.terms.base, err) == RUMOR_OK) &&
             rumor_job_bind(&node->job, &node->pretrained, node->data, err) == RUMOR_OK)
        return RUMOR_OK;
    if (err->status == RUMOR_REFUSED && l->start != RUMOR_START_JOIN)
        err->status = RUMOR_BAD_INPUT;
    return err->status;
}

/* For a node without --model. The weights come last, so that data which does not fit is refused
 * before a long wait. */
static rumor_status bind_data_by_own_base(rumor_launch *l, rumor_error *err) {
    rumor_node *node = &l->node;
    RUMOR_TRY(rumor_launch_gather_base(l, RUMOR_BASE_WITHOUT_WEIGHTS, err));
    if (l->stopped_early)
        return RUMOR_OK;
    RUMOR_TRY(rumor_pretrained_open(rumor_base_path(node->settings.dir).text,
                                    &node->job.terms.base->files, &node->pretrained, err));
    RUMOR_TRY(bind_data(l, err));
    return rumor_launch_gather_base(l, RUMOR_BASE_WHOLE, err);
}

static rumor_regime regime_of(const rumor_job_terms *terms) {
    bool is_muon = !strcmp(terms->optimizer, "muon");
    if (terms->context || terms->base)
        return is_muon && !terms->base ? RUMOR_REGIME_PRETRAINING : RUMOR_REGIME_FIXED_RATE;
    if (is_muon)
        return RUMOR_REGIME_LARGE_BATCH;
    return strcmp(terms->optimizer, "adamw") == 0 ? RUMOR_REGIME_ADAPTIVE : RUMOR_REGIME_FIXED_RATE;
}

static rumor_status make_learner(rumor_node *node, rumor_error *err) {
    enum { PASS_BATCHES = 4 }; /* Where steps are large, larger passes are quicker. */
    const rumor_settings *settings = &node->settings;
    rumor_regime regime = regime_of(&node->job.terms);
    rumor_defaults defaults;
    rumor_learner_config config;
    RUMOR_TRY(rumor_job_defaults(&node->job.terms, &defaults, err));
    RUMOR_TRY(rumor_settings_for_learner(settings, &node->job, &config, err));
    node->batch =
        rumor_min(config.batch * settings->accumulate, rumor_data_train_count(node->data));
    if (regime == RUMOR_REGIME_LARGE_BATCH && !settings->batch && settings->accumulate == 1) {
        node->batch = 0;
        config.batch *= PASS_BATCHES;
    }
    config.longest = rumor_data_longest(node->data);
    config.frozen = config.recipe.head_only;
    if (config.recipe.lora)
        RUMOR_TRY(rumor_pretrained_suit(&node->pretrained, &config, err));
    else if (config.widest == config.narrowest)
        return rumor_fail(err, RUMOR_BAD_INPUT,
                          "--base-precision is for the frozen weights of a job with --lora");
    RUMOR_TRY(rumor_learner_new(&config, &node->learner, err));
    node->traits = (rumor_traits){.regime = regime,
                                  .parameters = rumor_learner_parameters(node->learner),
                                  .trainable = rumor_learner_trainable(node->learner),
                                  .optimizer = rumor_learner_optimizer_size(node->learner),
                                  .batch = defaults.batch,
                                  .exchange_every = node->job.terms.exchange_every,
                                  .has_noisy_scores = rumor_data_is_table(node->data)};
    return RUMOR_OK;
}

rumor_status rumor_launch_prepare_learner(rumor_launch *l, rumor_error *err) {
    rumor_node *node = &l->node;
    const rumor_settings *settings = &node->settings;
    const rumor_job_terms *terms = &node->job.terms;
    RUMOR_TRY(terms->base && !settings->model_dir ? bind_data_by_own_base(l, err)
                                                  : bind_data(l, err));
    if (l->stopped_early)
        return RUMOR_OK;
    RUMOR_TRY(make_learner(node, err));
    if (l->start != RUMOR_START_RESUME) /* A joiner too: it may then have nothing to copy. */
        rumor_learner_initialize(node->learner, terms->random_seed);
    if (rumor_job_freezes(terms) || (terms->base && l->start == RUMOR_START_FOUND))
        RUMOR_TRY(rumor_pretrained_load(&node->pretrained, node->learner, err));
    if (l->start == RUMOR_START_RESUME)
        return rumor_learner_restore(node->learner, l->recovery.saved.tensors,
                                     RUMOR_STATE_WITH_OPTIMIZER, err);
    return RUMOR_OK;
}

rumor_status rumor_launch_found(rumor_launch *l, rumor_error *err) {
    rumor_node *node = &l->node;
    l->start = RUMOR_START_FOUND;
    if (node->settings.dp_epsilon > 0)
        RUMOR_TRY(rumor_promise_found(node, err));
    else
        RUMOR_TRY(rumor_job_found(&node->settings.requested, &node->pretrained, node->data,
                                  &node->job, err));
    node->standing.budget = node->job.terms.budget;
    return rumor_launch_prepare_learner(l, err);
}

static rumor_status follow(rumor_launch *l, rumor_finding finding, rumor_error *err) {
    rumor_node *node = &l->node;
    l->stopped_early = finding.kind == RUMOR_FOUND_NOTHING;
    if (finding.kind != RUMOR_FOUND_JOB)
        return finding.kind == RUMOR_FOUND_SELF ? rumor_launch_found(l, err) : RUMOR_OK;
    l->start = RUMOR_START_JOIN;
    node->standing.budget = finding.budget;
    if (rumor_job_parse(finding.description, &node->job, err) != RUMOR_OK ||
        rumor_job_check(&node->settings.requested, node->settings.extend, &node->job.terms,
                        "the cluster's", &node->standing.budget, err) != RUMOR_OK)
        return err->status = RUMOR_REFUSED;
    return rumor_launch_prepare_learner(l, err);
}

rumor_status rumor_launch_ask_seeds(rumor_launch *l, rumor_error *err) {
    rumor_finding finding;
    RUMOR_TRY(rumor_gathering_attend(&l->node, &finding, err));
    return follow(l, finding, err);
}

rumor_status rumor_launch_gather_sites(rumor_launch *l, uint64_t *wait_for, rumor_error *err) {
    rumor_node *node = &l->node;
    rumor_finding finding;
    RUMOR_TRY(rumor_gathering_lead(node, wait_for, &finding, err));
    rumor_learner_free(node->learner);
    node->learner = NULL;
    rumor_job_free(&node->job);
    return follow(l, finding, err);
}

/* A site is its data and its place: its --name, or else its directory and host. It stays the same
 * site if only one of them changes. Two sites with the same rows
 * must not draw the same batches, but a founder's order must not depend on its name, or a lone run
 * could not be repeated. */
void rumor_launch_identify_site(rumor_launch *l) {
    rumor_node *node = &l->node;
    rumor_standing *standing = &node->standing;
    uint64_t digest = rumor_data_digest(node->data);
    char name[PATH_MAX + HOST_NAME_MAX] = "";
    if (node->settings.peer.config.name)
        rumor_text_append(name, sizeof name, "%s", node->settings.peer.config.name);
    else if (realpath(node->settings.dir, name))
        gethostname(name + strlen(name), HOST_NAME_MAX);
    uint64_t place = rumor_digest(name, strlen(name));
    bool resumes = l->start == RUMOR_START_RESUME, has_moved = place != standing->place;
    standing->place = place;
    if (resumes && digest == standing->data_digest)
        return;
    if (resumes)
        rumor_log_doubt(node->log, "the data differs from the last run's, %s",
                        has_moved
                            ? "and so does the node's name or place, so it counts as another site's"
                            : "and replaces it as this site's");
    standing->data_digest = digest;
    if (!resumes || has_moved)
        standing->site = place ^ digest;
    uint64_t salt = l->start == RUMOR_START_FOUND ? digest : standing->site;
    standing->cursor = (rumor_cursor){.random_seed = rumor_mix(node->job.terms.random_seed) ^ salt};
}
