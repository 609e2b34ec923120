/* `rumor run`: from flags to a member of a cluster. Everything that can be refused is checked
 * before anything stored is changed. */
#include <errno.h>
#include <inttypes.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

#include "base/random.h"
#include "base/text.h"
#include "base/util.h"
#include "node/access.h"
#include "node/base_files.h"
#include "node/commands.h"
#include "node/node.h"
#include "node/report.h"
#include "node/watch/watch.h"

/* The most of a trainer's time that exchanges should take, unless they are urgent or
 * --exchange-every fixes them. */
static const double GOSSIP_TIME_SHARE = 0.025;

typedef struct {
    rumor_node node;
    rumor_access access;
    rumor_recovery recovery;
    rumor_start start;
    int lock;
    bool stopped_early; /* While it waited for its job, or fetched files. */
} launch;

static atomic_bool stop_requested;
static rumor_peer *_Atomic peer_to_stop;

static void on_signal(int number) {
    (void)number;
    stop_requested = true;
    rumor_peer *peer = peer_to_stop;
    if (peer)
        rumor_peer_leave(peer);
}

static void prepare_process(void) {
    struct sigaction stop = {.sa_handler = on_signal, .sa_flags = SA_RESTART};
    sigaction(SIGINT, &stop, NULL);
    sigaction(SIGTERM, &stop, NULL);
    if (signal(SIGHUP, SIG_IGN) != SIG_IGN) /* As it is under nohup. */
        sigaction(SIGHUP, &stop, NULL);
    signal(SIGPIPE, SIG_IGN);
    signal(SIGXFSZ, SIG_IGN); /* A file-size limit is then an error like a full disk. */
    struct rlimit files;
    if (getrlimit(RLIMIT_NOFILE, &files) == 0) {
        files.rlim_cur = rumor_max(files.rlim_cur, rumor_min(files.rlim_max, 16384));
        setrlimit(RLIMIT_NOFILE, &files);
    }
}

static void warn_of_other_job(rumor_node *node, const rumor_notice *notice) {
    rumor_node_job other;
    rumor_error why;
    if (rumor_job_parse(notice->job, &other, &why) == RUMOR_OK &&
        rumor_job_check(&node->job.terms, false, &other.terms, "its", &other.terms.budget, &why) ==
            RUMOR_OK)
        rumor_error_set(&why, RUMOR_REFUSED,
                        "its data has another shape, or other columns, scaling or classes");
    rumor_log_warn(
        node->log,
        "%s runs another job, so the two stay apart: here, %s; a new --dir could join it",
        notice->address, why.message);
    rumor_job_free(&other);
}

static void on_notice(void *context, const rumor_notice *notice) {
    rumor_node *node = context;
    if (notice->kind == RUMOR_NOTICE_MEMBER)
        rumor_report_member(node->log, notice);
    else if (notice->kind == RUMOR_NOTICE_OTHER_JOB)
        warn_of_other_job(node, notice);
    else if (notice->kind == RUMOR_NOTICE_WARNING)
        rumor_log_warn(node->log, "%s", notice->text);
    else
        rumor_log_say(node->log, "%s", notice->text);
}

static void keep_retired_weights(void *context) {
    rumor_node *node = context;
    rumor_path path = rumor_path_unused(node->settings.dir, "retired", ".safetensors");
    rumor_error err;
    bool kept = rumor_node_save_model(node, path.text, NULL, &err) == RUMOR_OK;
    rumor_log_warn(node->log, "adopting a more trained lineage of this job; %s%s",
                   kept ? "the old weights are in " : "", kept ? path.text : err.message);
}

rumor_status rumor_node_set_aside(rumor_node *node, const char *path, rumor_error *err) {
    if (!rumor_path_exists(path))
        return RUMOR_OK;
    rumor_path aside = rumor_path_unused("", path, ".former");
    if (rename(path, aside.text))
        return rumor_fail(err, RUMOR_FAILED, "cannot make %s: %s", aside.text, strerror(errno));
    rumor_log_warn(node->log, "%s was not this job's, and is kept as %s", path, aside.text);
    return RUMOR_OK;
}

/* Reads what an earlier run left, and checks the flags against it. */
static rumor_status recall(launch *l, rumor_error *err) {
    rumor_node *node = &l->node;
    const rumor_settings *settings = &node->settings;
    const rumor_saved *saved = &l->recovery.saved;
    RUMOR_TRY(rumor_dir_lock(settings->dir, &l->lock, err));
    RUMOR_TRY(rumor_checkpoints_recover(settings->dir, &l->recovery, err));
    if (!saved->tensors) {
        const rumor_error *damage = l->recovery.damage;
        if (damage->status == RUMOR_OK)
            damage++;
        if (damage->status != RUMOR_OK && !settings->seed_count)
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
    if (rumor_job_check(&settings->wishes, settings->extend, &node->job.terms, "the stored",
                        &node->standing.budget, err) != RUMOR_OK) {
        rumor_text_append(err->message, sizeof err->message, " (a new job needs another --dir)");
        return rumor_wrap(err, "%s", settings->dir);
    }
    node->standing.finished &= node->standing.budget == saved->checkpoint.standing.budget &&
                               rumor_path_exists(rumor_model_path(settings->dir).text);
    return RUMOR_OK;
}

static rumor_status gather_base(launch *l, rumor_base_part part, rumor_error *err) {
    bool complete;
    RUMOR_TRY(rumor_base_gather(&l->node, part, l->start == RUMOR_START_JOIN, &complete, err));
    l->stopped_early = !complete;
    return RUMOR_OK;
}

static rumor_status bind_data(launch *l, rumor_error *err) {
    rumor_node *node = &l->node;
    if (rumor_job_bind(&node->job, &node->pretrained, node->data, err) == RUMOR_OK)
        return RUMOR_OK;
    if (err->status == RUMOR_REFUSED && l->start != RUMOR_START_JOIN)
        err->status = RUMOR_BAD_INPUT;
    return err->status;
}

/* For a node without --model. The weights come last, so that data which does not fit is refused
 * before a long wait. */
static rumor_status bind_data_by_own_base(launch *l, rumor_error *err) {
    rumor_node *node = &l->node;
    RUMOR_TRY(gather_base(l, RUMOR_BASE_WITHOUT_WEIGHTS, err));
    if (l->stopped_early)
        return RUMOR_OK;
    RUMOR_TRY(rumor_pretrained_open(rumor_base_path(node->settings.dir).text,
                                    &node->job.terms.base->files, &node->pretrained, err));
    RUMOR_TRY(bind_data(l, err));
    return gather_base(l, RUMOR_BASE_WHOLE, err);
}

static rumor_status prepare_learner(launch *l, rumor_error *err) {
    rumor_node *node = &l->node;
    const rumor_settings *settings = &node->settings;
    const rumor_job_terms *terms = &node->job.terms;
    RUMOR_TRY(terms->base && !settings->model_dir ? bind_data_by_own_base(l, err)
                                                  : bind_data(l, err));
    if (l->stopped_early)
        return RUMOR_OK;
    rumor_learner_config config;
    RUMOR_TRY(rumor_settings_for_learner(settings, &node->job, &config, err));
    RUMOR_TRY(rumor_learner_new(&config, &node->learner, err));
    node->step_samples =
        rumor_min(config.batch * settings->accumulate, rumor_data_train_count(node->data));
    if (l->start != RUMOR_START_RESUME) /* A joiner too: it may then have nothing to copy. */
        rumor_learner_initialize(node->learner, terms->random_seed);
    if (terms->recipe.lora || (terms->base && l->start == RUMOR_START_FOUND))
        RUMOR_TRY(rumor_pretrained_load(&node->pretrained, node->learner, err));
    if (l->start == RUMOR_START_RESUME)
        return rumor_learner_restore(node->learner, l->recovery.saved.tensors,
                                     RUMOR_STATE_WITH_OPTIMIZER, err);
    return RUMOR_OK;
}

static rumor_status found_job(launch *l, rumor_error *err) {
    rumor_node *node = &l->node;
    l->start = RUMOR_START_FOUND;
    RUMOR_TRY(
        rumor_job_found(&node->settings.wishes, &node->pretrained, node->data, &node->job, err));
    node->standing.budget = node->job.terms.budget;
    return prepare_learner(l, err);
}

static rumor_status ask_seeds_for_job(launch *l, rumor_error *err) {
    rumor_node *node = &l->node;
    rumor_finding finding;
    RUMOR_TRY(rumor_peer_find_job(node->peer, &finding, err));
    l->stopped_early = finding.kind == RUMOR_FOUND_NOTHING;
    if (finding.kind != RUMOR_FOUND_JOB)
        return finding.kind == RUMOR_FOUND_SELF ? found_job(l, err) : RUMOR_OK;
    node->standing.budget = finding.budget;
    if (rumor_job_parse(finding.description, &node->job, err) != RUMOR_OK ||
        rumor_job_check(&node->settings.wishes, node->settings.extend, &node->job.terms,
                        "the cluster's", &node->standing.budget, err) != RUMOR_OK)
        return err->status = RUMOR_REFUSED;
    return prepare_learner(l, err);
}

static rumor_status open_peer(launch *l, rumor_error *err) {
    rumor_node *node = &l->node;
    const rumor_settings *settings = &node->settings;
    RUMOR_TRY(rumor_peer_open(
        &(rumor_peer_config){.name = settings->name,
                             .listen = settings->listen,
                             .advertise = settings->advertise,
                             .seeds = settings->seeds,
                             .seed_count = settings->seed_count,
                             .key = l->access.origin == RUMOR_KEY_NONE ? NULL : &l->access.key,
                             .insecure = settings->insecure,
                             .bandwidth = settings->bandwidth,
                             .context = node,
                             .notify = on_notice,
                             .retire = keep_retired_weights},
        &node->peer, err));
    peer_to_stop = node->peer;
    if (stop_requested)
        rumor_peer_leave(node->peer);
    return RUMOR_OK;
}

/* A site is its data and its --name, or else its directory and host. Two sites with the same rows
 * must not draw the same batches, but a founder's order must not depend on its name, or a lone run
 * could not be repeated. */
static void identify_site(launch *l) {
    rumor_node *node = &l->node;
    rumor_standing *standing = &node->standing;
    uint64_t digest = rumor_data_digest(node->data);
    if (l->start == RUMOR_START_RESUME && digest == standing->data_digest)
        return;
    if (l->start == RUMOR_START_RESUME)
        rumor_log_warn(node->log,
                       "the data differs from the last run's, so it counts as another site's");
    char name[PATH_MAX + HOST_NAME_MAX] = "";
    if (node->settings.name)
        rumor_text_append(name, sizeof name, "%s", node->settings.name);
    else if (realpath(node->settings.dir, name))
        gethostname(name + strlen(name), HOST_NAME_MAX);
    standing->data_digest = digest;
    standing->site = rumor_digest(name, strlen(name)) ^ digest;
    uint64_t salt = l->start == RUMOR_START_FOUND ? digest : standing->site;
    standing->cursor = (rumor_cursor){.random_seed = rumor_mix(node->job.terms.random_seed) ^ salt};
}

static void print_join_command(const launch *l) {
    const rumor_settings *settings = &l->node.settings;
    const rumor_data_config *data = &settings->data;
    char shard[160] = "";
    if (data->shard_count > 1)
        rumor_text_append(shard, sizeof shard, " --shard %" PRIu32 "/%" PRIu32 "%s%s",
                          (data->shard_index + 1) % data->shard_count, data->shard_count,
                          settings->split ? " --split " : "",
                          settings->split ? settings->split : "");
    rumor_log_say(l->node.log, "to join: rumor run --data PATH%s --seed %s%s", shard,
                  rumor_peer_address(l->node.peer),
                  settings->insecure                   ? " --insecure"
                  : l->access.origin != RUMOR_KEY_NONE ? " --key-file cluster.key"
                                                       : " --listen 127.0.0.1:0 --dir DIR");
}

static void introduce(const launch *l, uint64_t wait_for) {
    static const char *const verbs[] = {[RUMOR_START_FOUND] = "founding",
                                        [RUMOR_START_JOIN] = "joining",
                                        [RUMOR_START_RESUME] = "resuming"};
    const rumor_node *node = &l->node;
    const rumor_settings *settings = &node->settings;
    const rumor_job_terms *terms = &node->job.terms;
    rumor_report_start(node->log, rumor_peer_listen(node->peer), node->learner);
    rumor_log_say(node->log, "%s a job: %s, %s, %s", verbs[l->start], terms->model,
                  rumor_recipe_in_words(terms).text,
                  rumor_budget_in_words(terms->unit, node->standing.budget).text);
    rumor_log_say(node->log, "data: %s; %" PRIu64 " samples a step", rumor_data_summary(node->data),
                  node->step_samples);
    for (size_t i = 0; rumor_data_warning(node->data, i); i++)
        rumor_log_warn(node->log, "%s", rumor_data_warning(node->data, i));
    if (settings->insecure)
        rumor_log_warn(
            node->log,
            "--insecure: anyone who can reach this node can read and change its weights");
    if (settings->listens_beyond_loopback && !strncmp(rumor_peer_address(node->peer), "127.", 4))
        rumor_log_warn(node->log,
                       "%s leads only to loopback, so no other machine can reach this node",
                       settings->listen);
    if (l->access.origin == RUMOR_KEY_NEW)
        rumor_log_say(node->log, "wrote a new key; copy %s to the other machines",
                      l->access.path.text);
    if (l->start != RUMOR_START_JOIN && settings->listen)
        print_join_command(l);
    if (wait_for > 1)
        rumor_log_say(node->log, "waiting for %" PRIu64 " members%s", wait_for,
                      settings->wait_for ? "" : "; --wait-for 1 trains alone");
}

/* A short job must not end before the others are started: neither a new one, nor a finished one
 * that is being extended one machine at a time. */
static uint64_t members_to_wait_for(const launch *l) {
    const rumor_node *node = &l->node;
    if (node->settings.wait_for)
        return node->settings.wait_for;
    if (l->recovery.saved.checkpoint.standing.finished)
        return node->standing.members;
    bool is_new = l->start != RUMOR_START_JOIN && !node->standing.cluster_samples;
    return is_new && node->settings.listens_beyond_loopback ? 2 : 1;
}

static rumor_status take_part(launch *l, rumor_error *err) {
    rumor_node *node = &l->node;
    const rumor_settings *settings = &node->settings;
    uint64_t wait_for = members_to_wait_for(l);
    RUMOR_TRY(gather_base(l, RUMOR_BASE_WHOLE, err));
    if (l->stopped_early)
        return RUMOR_OK;
    RUMOR_TRY(rumor_access_store(&l->access, settings->dir, node->log, err));
    RUMOR_TRY(rumor_checkpoints_set_aside(settings->dir, &l->recovery, node->log, err));
    identify_site(l);
    introduce(l, wait_for);
    const rumor_far_weights *far = rumor_learner_far_weights(node->learner);
    if (far)
        rumor_peer_use_far_weights(node->peer, far);
    rumor_peer_use_steering(node->peer, rumor_learner_steering(node->learner));
    const rumor_job_terms *terms = &node->job.terms;
    rumor_defaults defaults;
    RUMOR_TRY(rumor_job_defaults(terms, &defaults, err));
    rumor_job job = {.description = rumor_span_of(node->job.text),
                     .parameters = rumor_learner_parameters(node->learner),
                     .steered = rumor_learner_steered(node->learner),
                     .unit = terms->unit,
                     .budget = node->standing.budget,
                     .exchange_every =
                         terms->exchange_every ? terms->exchange_every : defaults.exchange_every,
                     .time_share = terms->exchange_every ? 0 : GOSSIP_TIME_SHARE,
                     .start = l->start,
                     .memory = l->recovery.saved.checkpoint.cluster,
                     .site = node->standing.site,
                     .rows = rumor_data_train_count(node->data),
                     .wait_for = wait_for};
    RUMOR_TRY(
        rumor_peer_start(node->peer, &job, far ? NULL : rumor_learner_weights(node->learner), err));
    rumor_saved_free(&l->recovery.saved);
    return rumor_node_train(node, err);
}

static rumor_status launch_node(launch *l, const rumor_flags *flags, rumor_error *err) {
    rumor_node *node = &l->node;
    const rumor_settings *settings = &node->settings;
    RUMOR_TRY(rumor_settings_read(flags, &node->settings, err));
    if (settings->model_dir && rumor_path_is_same_file(settings->model_dir, settings->dir))
        return rumor_fail(err, RUMOR_BAD_INPUT,
                          "the result would replace the model in %s; give another --dir",
                          settings->dir);
    RUMOR_TRY(rumor_settings_open_model(&node->settings, &node->pretrained, err));
    if (rumor_path_exists(settings->dir))
        RUMOR_TRY(recall(l, err));
    if (node->standing.finished) {
        fprintf(stderr,
                "the job in %s is finished (%s); --extend with a larger budget trains on, and a "
                "new job needs another --dir\n",
                settings->dir,
                rumor_budget_in_words(node->job.terms.unit, node->standing.budget).text);
        return RUMOR_OK;
    }
    if (!settings->data.path)
        return rumor_fail(err, RUMOR_BAD_INPUT, "run needs --data: " RUMOR_DATA_KINDS);
    if (settings->extend && l->start != RUMOR_START_RESUME && !settings->seed_count)
        return rumor_fail(err, RUMOR_BAD_INPUT,
                          "--extend: %s holds no job, and no --seed names one", settings->dir);
    RUMOR_TRY(rumor_access_find(settings, &l->access, err));
    RUMOR_TRY(open_peer(l, err));
    RUMOR_TRY(rumor_watch_open(flags, node, &node->watch, err));
    RUMOR_TRY(rumor_data_open(&settings->data, &node->data, err));
    if (l->start == RUMOR_START_RESUME)
        RUMOR_TRY(prepare_learner(l, err));
    else if (!settings->seed_count)
        RUMOR_TRY(found_job(l, err));

    if (l->lock < 0) {
        RUMOR_TRY(rumor_dir_make(settings->dir, err));
        RUMOR_TRY(rumor_dir_lock(settings->dir, &l->lock, err));
    }
    RUMOR_TRY(rumor_log_open(settings->dir, rumor_peer_name(node->peer), &node->log, err));
    if (!node->learner)
        RUMOR_TRY(ask_seeds_for_job(l, err));
    if (!l->stopped_early)
        RUMOR_TRY(take_part(l, err));
    if (l->stopped_early)
        rumor_node_report_idle_stop(node);
    return RUMOR_OK;
}

static rumor_status run_once(const rumor_flags *flags, bool *again, rumor_error *err) {
    launch l = {.start = RUMOR_START_JOIN, .lock = -1};
    rumor_node *node = &l.node;
    rumor_status status = launch_node(&l, flags, err);
    peer_to_stop = NULL;
    rumor_watch_close(node->watch);
    rumor_peer_close(node->peer);
    if (status != RUMOR_OK && node->log)
        rumor_log_write(node->log, "error",
                        json_pack("{so}", "message", rumor_json_text(err->message)), NULL);
    rumor_log_close(node->log);
    rumor_learner_free(node->learner);
    rumor_data_close(node->data);
    rumor_pretrained_close(&node->pretrained);
    free(node->settings.wishes.base);
    rumor_job_free(&node->job);
    rumor_saved_free(&l.recovery.saved);
    if (l.lock >= 0)
        close(l.lock);
    *again = node->stranded && !stop_requested;
    return status;
}

rumor_status rumor_run(const rumor_flags *flags, rumor_error *err) {
    prepare_process();
    for (bool again = true; again;)
        RUMOR_TRY(run_once(flags, &again, err));
    return RUMOR_OK;
}
