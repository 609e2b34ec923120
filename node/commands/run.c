/* `rumor run`: from flags to a member of a cluster. Everything that can be refused is checked
 * before anything stored is changed. */
#include <malloc.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/util.h"
#include "node/commands/commands.h"
#include "node/run/announce.h"
#include "node/run/evaluation.h"
#include "node/run/launch.h"
#include "node/run/monitor.h"
#include "node/run/privacy.h"
#include "node/run/promise.h"
#include "node/run/result.h"
#include "node/run/signals.h"
#include "node/run/stepper.h"
#include "node/run/trainer.h"
#include "node/store/admissions.h"
#include "node/system/descriptors.h"

enum { LARGE_BLOCK = 1 << 20 };

/* Whoever has only data and an invitation must not found a job of defaults by coming first. */
static bool means_to_found(const rumor_launch *l, const rumor_flags *flags) {
    const rumor_settings *settings = &l->node.settings;
    return !settings->extend &&
           (l->has_invited || flags->values[RUMOR_FLAG_MODEL] || settings->requested.budget);
}

static rumor_status open_peer(rumor_launch *l, const rumor_flags *flags, rumor_error *err) {
    rumor_node *node = &l->node;
    rumor_admissions *admissions;
    rumor_status status =
        rumor_admissions_read(node->settings.dir, &l->access.keys.identity, NULL, &admissions, err);
    l->has_invited = status == RUMOR_OK && admissions->seed_count;
    free(admissions);
    RUMOR_TRY(status);
    rumor_peer_config config = rumor_access_configure(&l->access, &node->settings);
    config.only_joins = !means_to_found(l, flags);
    config.hears_gatherings = true;
    config.context = node;
    config.notify = rumor_announce_notice;
    RUMOR_TRY(rumor_peer_open(&config, &node->peer, err));
    rumor_signals_stop(node->peer);
    return RUMOR_OK;
}

/* A short job must not end before the others are started: neither a new one, nor a finished one
 * that is being extended one machine at a time. */
static uint64_t members_to_wait_for(const rumor_launch *l) {
    const rumor_node *node = &l->node;
    if (node->settings.wait_for)
        return node->settings.wait_for;
    if (node->was_finished)
        return 1;
    if (l->recovery.saved.checkpoint.standing.finished)
        return node->standing.members;
    bool is_new = l->start != RUMOR_START_JOIN && !node->standing.cluster_samples;
    const rumor_peer_options *peer = &node->settings.peer;
    bool has_relay = l->has_invited || (!peer->config.listen && peer->config.seed_count);
    return is_new && (peer->listens_beyond_loopback || has_relay) ? 2 : 1;
}

/* A --wait-for tells the job to go on without missing sites only if it is meant so: it is new, or
 * the last run ended in a wait whose message asked for it. */
static bool insists(const rumor_launch *l) {
    uint64_t given = l->node.settings.wait_for;
    return l->start == RUMOR_START_RESUME && !l->is_retry && given &&
           given != l->node.standing.wait_for;
}

static rumor_status start_peer(rumor_launch *l, uint64_t wait_for, rumor_error *err) {
    rumor_node *node = &l->node;
    rumor_job job = {.description = rumor_span_of(node->job.text),
                     .traits = node->traits,
                     .unit = node->job.terms.unit,
                     .budget = node->standing.budget,
                     .start = l->start,
                     .memory = l->recovery.saved.checkpoint.cluster,
                     .site = node->standing.site,
                     .rows = rumor_data_train_count(node->data),
                     .batch = node->batch,
                     .wait_for = wait_for,
                     .held_out = rumor_evaluation_samples(node),
                     .has_gradients = true,
                     .insists = insists(l),
                     .spends_all = node->settings.requested.budget || node->standing.keeps_last,
                     .serves_result = node->was_finished && node->standing.unserved};
    rumor_privacy_cover_job(node, &job);
    rumor_store store = rumor_stepper_store(node);
    return rumor_peer_start(node->peer, &job, &store, err);
}

/* The job that a founder has made from its own table has only shown that its flags are sound. A
 * private founder gathers nothing, so that its rows play no part in the job. */
static rumor_status settle_job(rumor_launch *l, uint64_t *wait_for, rumor_error *err) {
    if (l->start != RUMOR_START_FOUND || *wait_for == 1 || l->node.settings.dp_epsilon > 0 ||
        !rumor_data_is_table(l->node.data)) {
        rumor_announce_start(l, *wait_for);
        return RUMOR_OK;
    }
    size_t parameters = rumor_learner_parameters(l->node.learner);
    rumor_announce_gathering(l, *wait_for);
    RUMOR_TRY(rumor_launch_gather_sites(l, wait_for, err));
    if (!l->stopped_early)
        rumor_announce_gathered(l, parameters);
    return RUMOR_OK;
}

static rumor_status take_part(rumor_launch *l, rumor_error *err) {
    rumor_node *node = &l->node;
    const rumor_settings *settings = &node->settings;
    uint64_t wait_for = members_to_wait_for(l);
    RUMOR_TRY(rumor_launch_gather_base(l, RUMOR_BASE_WHOLE, err));
    if (l->stopped_early)
        return RUMOR_OK;
    RUMOR_TRY(rumor_privacy_open(node, err));
    RUMOR_TRY(rumor_access_store(&l->access, settings, node->log, err));
    if (l->start == RUMOR_START_FOUND)
        RUMOR_TRY(
            rumor_access_invite_self(&l->access, settings->dir, rumor_peer_name(node->peer), err));
    RUMOR_TRY(rumor_checkpoints_set_aside(settings->dir, &l->recovery, node->log, err));
    RUMOR_TRY(settle_job(l, &wait_for, err));
    if (l->stopped_early)
        return RUMOR_OK;
    rumor_launch_identify_site(l);
    RUMOR_TRY(start_peer(l, wait_for, err));
    rumor_saved_free(&l->recovery.saved);
    RUMOR_TRY(rumor_node_train(node, err));
    return rumor_peer_check(node->peer, err);
}

static rumor_status launch_node(rumor_launch *l, const rumor_flags *flags, rumor_error *err) {
    rumor_node *node = &l->node;
    const rumor_settings *settings = &node->settings;
    RUMOR_TRY(rumor_settings_read(flags, &node->settings, err));
    RUMOR_TRY(rumor_access_read_flags(flags, &node->settings, err));
    RUMOR_TRY(rumor_access_check_standing(settings, err));
    if (settings->model_dir && rumor_path_is_same_file(settings->model_dir, settings->dir))
        return rumor_fail(err, RUMOR_BAD_INPUT,
                          "the result would replace the model in %s; give another --dir",
                          settings->dir);
    RUMOR_TRY(rumor_settings_open_model(&node->settings, &node->pretrained, err));
    if (rumor_path_exists(settings->dir))
        RUMOR_TRY(rumor_launch_recall(l, err));
    RUMOR_TRY(rumor_promise_recall(node, flags, l->start == RUMOR_START_RESUME, err));
    bool kept_last = node->standing.keeps_last;
    if (settings->keep)
        node->standing.keeps_last = settings->keep == RUMOR_KEEP_LAST;
    bool has_more_to_do =
        node->standing.keeps_last != kept_last || (node->standing.unserved && settings->data.path);
    if (node->standing.finished && !has_more_to_do) {
        fprintf(stderr,
                "the job in %s is finished (%s); --extend with a larger budget trains on, with any "
                "new sites, and a "
                "new job needs another --dir\n",
                settings->dir,
                rumor_budget_in_words(node->job.terms.unit, node->standing.budget).text);
        return RUMOR_OK;
    }
    if (!settings->data.path)
        return rumor_fail(err, RUMOR_BAD_INPUT, "run needs --data: " RUMOR_DATA_KINDS);
    if (settings->extend && l->start != RUMOR_START_RESUME && !settings->peer.config.seed_count)
        return rumor_fail(err, RUMOR_BAD_INPUT,
                          "--extend: %s holds no job, and no --seed names one", settings->dir);
    RUMOR_TRY(rumor_access_find(settings, &l->access, err));
    RUMOR_TRY(open_peer(l, flags, err));
    RUMOR_TRY(rumor_watch_open(flags, node, &node->watch, err));
    RUMOR_TRY(rumor_data_open(&settings->data, &node->data, err));
    if (l->start == RUMOR_START_RESUME)
        RUMOR_TRY(rumor_launch_prepare_learner(l, err));
    else if (!settings->peer.config.seed_count)
        RUMOR_TRY(rumor_launch_found(l, err));

    if (l->lock < 0) {
        RUMOR_TRY(rumor_dir_make(settings->dir, err));
        RUMOR_TRY(rumor_dir_lock(settings->dir, &l->lock, &l->is_unlocked, err));
    }
    RUMOR_TRY(rumor_log_open(settings->dir, rumor_peer_name(node->peer), &node->log, err));
    RUMOR_TRY(
        rumor_registrar_open(settings->dir, &l->access, node->peer, node->log, &l->registrar, err));
    if (!node->learner)
        RUMOR_TRY(rumor_launch_ask_seeds(l, err));
    if (!l->stopped_early)
        RUMOR_TRY(take_part(l, err));
    if (!l->stopped_early)
        return RUMOR_OK;
    RUMOR_TRY(rumor_peer_check(node->peer, err));
    rumor_node_report_idle_stop(node);
    return RUMOR_OK;
}

static rumor_status run_once(const rumor_flags *flags, bool *again, rumor_error *err) {
    rumor_launch l = {.start = RUMOR_START_JOIN, .lock = -1, .is_retry = *again};
    rumor_node *node = &l.node;
    rumor_descriptors_reserve();
    rumor_status status = launch_node(&l, flags, err);
    rumor_signals_stop(NULL);
    rumor_registrar_close(l.registrar);
    rumor_watch_close(node->watch);
    rumor_peer_close(node->peer);
    if (status != RUMOR_OK && node->log)
        rumor_report_error(node->log, err);
    rumor_log_close(node->log);
    rumor_privacy_close(node->privacy);
    rumor_learner_free(node->learner);
    rumor_data_close(node->data);
    rumor_pretrained_close(&node->pretrained);
    free(node->settings.requested.base);
    rumor_job_free(&node->job);
    rumor_saved_free(&l.recovery.saved);
    if (l.lock >= 0)
        close(l.lock);
    *again = node->stranded && !rumor_signals_have_come();
    return status;
}

rumor_status rumor_run(const rumor_flags *flags, rumor_error *err) {
    rumor_signals_prepare();
    /* Or the allocator would keep freed deltas, and the peak would grow by a model or more. */
    mallopt(M_MMAP_THRESHOLD, LARGE_BLOCK);
    bool again = false;
    do
        RUMOR_TRY(run_once(flags, &again, err));
    while (again);
    return RUMOR_OK;
}
