/* librumor: gossip/peer/peer.h for a loop that is someone else's. Such a loop cannot be paced or
 * cut short, so its job has no budget, and a step counts as one sample. */
#include "gossip/rumor.h"

#include <inttypes.h>
#include <math.h>
#include <sodium.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/text.h"
#include "base/util.h"
#include "gossip/library/extras.h"
#include "gossip/library/layout.h"
#include "gossip/library/options.h"
#include "gossip/net/transport.h"

enum { WAIT_MS = 50, PUBLISH_MS = 1000, EXPLAIN_WAIT_MS = 5000, OVERRUN_MS = 1000 };

#define MOST_WEIGHTS (UINT64_C(1) << 40)

typedef enum { PREPARING, TRAINING, SETTLED } stage;

struct rumor {
    pid_t process;
    stage stage;
    rumor_code code;
    rumor_error error;

    rumor_options options;
    rumor_layout layout;
    size_t count, fixed;
    float *weights;
    rumor_access_fn *access, *access_gradients;
    rumor_log_fn *log;
    rumor_wait_fn *keep_waiting;
    void *access_context, *log_context, *wait_context;
    bool access_failed;
    rumor_watcher watcher; /* Or all zeros. */

    rumor_peer *peer; /* NULL before joining, and once it has left. */
    char address[RUMOR_MAX_ADDRESS + 1];
    rumor_terms terms;
    rumor_work work;
    rumor_view view;
    rumor_traffic traffic; /* As it left. */
    rumor_summary summary;
    double closing_disagreement; /* The most since its loop ended. */
    double loss_sum;
    uint64_t losses; /* Reported since the last summary. */
    uint64_t began_ms, published_ms, scored_ms;
    uint64_t stall_ns, turn_began_ns; /* In past turns; and of the present one, or 0. */
    uint64_t site;
    rumor_span memory;      /* Owned: the site, and then what its peer remembers. */
    uint64_t returned_ns;   /* To the caller's loop. */
    uint64_t overrun_pause; /* The last one that it gave up waiting at. */
    rumor_journal journal;
};

const char *rumor_version(void) {
    return RUMOR_VERSION;
}

rumor *rumor_new(void) {
    rumor *node = calloc(1, sizeof *node);
    if (!node)
        return NULL;
    node->process = getpid();
    node->view.disagreement = node->closing_disagreement = NAN;
    node->summary = rumor_summary_blank();
    rumor_journal_open(&node->journal);
    return node;
}

static void close_peer(rumor *node) {
    if (!node->peer)
        return;
    node->traffic = rumor_peer_traffic(node->peer);
    if (node->watcher.close)
        node->watcher.close(node->watcher.context);
    rumor_peer_close(node->peer);
    node->peer = NULL;
}

void rumor_leave(rumor *node) {
    if (!node || node->process != getpid()) /* A forked child has none of the threads to end. */
        return;
    close_peer(node);
    rumor_options_clear(&node->options);
    rumor_layout_clear(&node->layout);
    rumor_journal_close(&node->journal);
    free((char *)node->memory.data);
    free(node);
}

const char *rumor_error_message(const rumor *node) {
    return !node ? "out of memory" : node->code ? node->error.message : "";
}

/* Every call ends here. The first three failures have the same values in both types. */
static rumor_code conclude(rumor *node, rumor_status status) {
    if (status != RUMOR_OK) {
        node->code = node->view.phase == RUMOR_PHASE_UNSETTLED && node->view.has_weights
                         ? RUMOR_ERROR_UNSETTLED
                         : (rumor_code)status;
        rumor_text_clean(node->error.message);
        rumor_key_mask(node->error.message);
        close_peer(node);
    }
    return node->code;
}

/* RUMOR_SUCCESS if the call may go ahead. */
static rumor_code begin(rumor *node, stage needed, const char *call, bool arguments_are_sound) {
    static const char *const times[] = {"before joining", "after joining", "after settling"};
    if (!node || node->code)
        return node ? node->code : RUMOR_ERROR_FAILED;
    if (node->stage != needed)
        return conclude(node, rumor_fail(&node->error, RUMOR_BAD_INPUT, "%s was called %s", call,
                                         times[node->stage]));
    if (!arguments_are_sound)
        return conclude(node, rumor_fail(&node->error, RUMOR_BAD_INPUT, "%s was given NULL", call));
    return RUMOR_SUCCESS;
}

/* ---- Before joining ---- */

rumor_code rumor_set(rumor *node, const char *option, const char *value) {
    rumor_code code = begin(node, PREPARING, __func__, option && value);
    return code ? code
                : conclude(node, rumor_options_set(&node->options, option, value, &node->error));
}

rumor_code rumor_describe(rumor *node, const char *line) {
    rumor_code code = begin(node, PREPARING, __func__, line);
    return code ? code : conclude(node, rumor_layout_add(&node->layout, line, &node->error));
}

static rumor_status take_sizes(rumor *node, size_t count, size_t fixed, rumor_error *err) {
    if (node->count)
        return rumor_fail(err, RUMOR_BAD_INPUT, "the weights are shared already");
    if (!count || count > MOST_WEIGHTS || fixed > MOST_WEIGHTS)
        return rumor_fail(err, RUMOR_BAD_INPUT, "a node shares from 1 to 2^40 weights");
    node->count = count;
    node->fixed = fixed;
    return RUMOR_OK;
}

rumor_code rumor_share(rumor *node, float *weights, size_t count) {
    rumor_code code = begin(node, PREPARING, __func__, weights);
    if (code)
        return code;
    node->weights = weights;
    return conclude(node, take_sizes(node, count, 0, &node->error));
}

rumor_code rumor_share_through(rumor *node, size_t count, size_t fixed, rumor_access_fn *access,
                               void *context) {
    rumor_code code = begin(node, PREPARING, __func__, access);
    if (code)
        return code;
    node->access = access;
    node->access_context = context;
    return conclude(node, take_sizes(node, count, fixed, &node->error));
}

void rumor_share_gradients(rumor *node, rumor_access_fn *access) {
    if (node)
        node->access_gradients = access;
}

void rumor_on_log(rumor *node, rumor_log_fn *log, void *context) {
    if (node) {
        node->log = log;
        node->log_context = context;
    }
}

void rumor_on_wait(rumor *node, rumor_wait_fn *keep_waiting, void *context) {
    if (node) {
        node->keep_waiting = keep_waiting;
        node->wait_context = context;
    }
}

void rumor_on_watch(rumor *node, rumor_watcher watcher) {
    if (node)
        node->watcher = watcher;
}

/* ---- Checkpoints ---- */

static bool keep_memory(rumor *node, rumor_span of_peer) {
    size_t size = sizeof node->site + of_peer.size;
    char *memory = realloc((char *)node->memory.data, size);
    if (!memory)
        return false;
    memcpy(memory, &node->site, sizeof node->site);
    memcpy(memory + sizeof node->site, of_peer.data, of_peer.size);
    node->memory = (rumor_span){memory, size};
    return true;
}

static rumor_span peers_part(const rumor *node, rumor_span memory) {
    return (rumor_span){memory.data + sizeof node->site, memory.size - sizeof node->site};
}

rumor_span rumor_recall(rumor *node) {
    if (!node)
        return (rumor_span){0};
    size_t size = 0;
    char *of_peer = node->peer ? rumor_peer_memory(node->peer, &size) : NULL;
    if (of_peer) /* Without memory, the last will do. */
        keep_memory(node, (rumor_span){of_peer, size});
    free(of_peer);
    return node->memory;
}

static rumor_status resume(rumor *node, rumor_span recalled, rumor_error *err) {
    if (recalled.size <= sizeof node->site)
        return rumor_fail(err, RUMOR_BAD_INPUT, "the stored cluster state is malformed");
    memcpy(&node->site, recalled.data, sizeof node->site);
    return keep_memory(node, peers_part(node, recalled)) ? RUMOR_OK : rumor_out_of_memory(err);
}

rumor_code rumor_resume(rumor *node, rumor_span recalled) {
    rumor_code code = begin(node, PREPARING, __func__, recalled.data);
    return code ? code : conclude(node, resume(node, recalled, &node->error));
}

/* ---- The peer's callbacks ---- */

static void on_notice(void *context, const rumor_notice *notice) {
    rumor *node = context;
    rumor_error why = {.message = "its description was compressed in another way"};
    if (notice->kind == RUMOR_NOTICE_MEMBER) {
        rumor_journal_write_member(&node->journal, notice);
    } else if (notice->kind == RUMOR_NOTICE_OTHER_JOB) {
        rumor_layout_check(&node->layout, notice->job, &why);
        rumor_journal_write(&node->journal, true, "%s runs another job, so the two stay apart: %s",
                            notice->address, why.message);
    } else {
        rumor_journal_write(&node->journal, notice->kind != RUMOR_NOTICE_INFO, "%s", notice->text);
    }
}

static void on_retire(void *context) {
    rumor_journal_write(&((rumor *)context)->journal, true,
                        "met a more trained cluster of this model, and is adopting its weights");
}

static bool on_access(void *context, rumor_array array, size_t offset, size_t count, float *values,
                      bool writing) {
    rumor *node = context;
    rumor_access_fn *access = array == RUMOR_GRADIENTS ? node->access_gradients : node->access;
    if (array == RUMOR_WEIGHTS && node->weights)
        memcpy(writing ? node->weights + offset : values, writing ? values : node->weights + offset,
               count * sizeof *values);
    else
        node->access_failed = node->access_failed || !access ||
                              !access(node->access_context, offset, count, values, writing);
    return !node->access_failed;
}

/* ---- Training ---- */

static void deliver_journal(rumor *node) {
    rumor_journal_line line;
    while ((node->log || node->watcher.hear) && rumor_journal_take(&node->journal, &line)) {
        if (node->watcher.hear)
            node->watcher.hear(node->watcher.context, &line);
        else
            node->log(node->log_context, line.warning, line.text);
    }
}

static void give_reading(rumor *node) {
    if (!node->watcher.read)
        return;
    uint64_t stall_ns =
        node->stall_ns + (node->turn_began_ns ? uv_hrtime() - node->turn_began_ns : 0);
    rumor_loop_reading reading = {
        .summary = node->summary,
        .view = node->view,
        .traffic = rumor_peer_traffic(node->peer),
        .cluster_steps = rumor_view_cluster_samples(&node->view, &node->work),
        .mean_loss = node->losses ? node->loss_sum / (double)node->losses : NAN,
        .train_s = (double)node->work.busy_us / 1e6,
        .stall_s = (double)stall_ns / 1e9};
    if (node->view.phase == RUMOR_PHASE_FINISHED) /* The very last round finds none left. */
        reading.view.disagreement = node->closing_disagreement;
    node->loss_sum = 0;
    node->losses = 0;
    node->summary.agreement = node->watcher.read(node->watcher.context, &reading);
}

static void publish(rumor *node, uint64_t now_ms) {
    rumor_summary *summary = &node->summary;
    summary->samples_per_s = 1000 * (double)(node->work.steps - summary->step) /
                             (double)rumor_max(1, now_ms - node->published_ms);
    summary->step = summary->samples = node->work.steps;
    summary->eval_age_s = node->scored_ms ? (double)(now_ms - node->scored_ms) / 1000 : NAN;
    node->published_ms = now_ms;
    give_reading(node);
    rumor_peer_publish(node->peer, summary);
}

static rumor_status poll_peer(rumor *node, uint64_t now_ms, rumor_error *err) {
    node->view = rumor_peer_poll(node->peer, &node->work);
    if (node->work.done)
        node->closing_disagreement = fmax(node->closing_disagreement, node->view.disagreement);
    if (now_ms >= node->published_ms + PUBLISH_MS)
        publish(node, now_ms);
    deliver_journal(node);
    if (node->access_failed)
        return rumor_fail(err, RUMOR_FAILED, "the weights could not be read or written");
    switch (node->view.phase) {
    case RUMOR_PHASE_STOPPED:
        return rumor_peer_check(node->peer, err);
    case RUMOR_PHASE_DIVERGED:
        return rumor_fail(err, RUMOR_FAILED,
                          "the weights are not finite, and no member has sound ones");
    case RUMOR_PHASE_STRANDED:
        return rumor_fail(err, RUMOR_FAILED,
                          "the weights were given up for a cluster that then vanished");
    case RUMOR_PHASE_UNSETTLED:
        return rumor_fail(
            err, RUMOR_FAILED, "%s",
            node->view.has_weights
                ? "the cluster's result could not be fetched, so other nodes' weights may differ"
                : "the weights were lost, and no member gave this node new ones");
    default:
        return RUMOR_OK;
    }
}

static rumor_status may_wait_on(rumor *node, const char *for_what, rumor_error *err) {
    uint64_t timeout_s = node->stage == PREPARING ? node->terms.timeout_s : 0;
    if (node->keep_waiting && !node->keep_waiting(node->wait_context))
        return rumor_fail(err, RUMOR_FAILED, "interrupted while waiting for %s", for_what);
    if (timeout_s && rumor_clock_ms() >= node->began_ms + 1000 * timeout_s)
        return rumor_fail(err, RUMOR_FAILED, "gave up waiting for %s after %" PRIu64 " s", for_what,
                          timeout_s);
    return RUMOR_OK;
}

static const char *awaited(const rumor *node) {
    if (node->view.phase == RUMOR_PHASE_TRAINING)
        return node->work.done ? "other members to end their loops" : "other members' steps";
    return node->view.phase == RUMOR_PHASE_WAITING ? "more members" : "the cluster's weights";
}

typedef bool condition(rumor *node, uint64_t waited_ms);

static bool is_training(rumor *node, uint64_t waited_ms) {
    (void)waited_ms;
    return node->view.phase == RUMOR_PHASE_TRAINING;
}

static bool has_finished(rumor *node, uint64_t waited_ms) {
    (void)waited_ms;
    return node->view.phase == RUMOR_PHASE_FINISHED;
}

static bool may_step(rumor *node, uint64_t waited_ms) {
    const rumor_view *view = &node->view;
    if (view->may_overrun && waited_ms >= OVERRUN_MS)
        node->overrun_pause = view->pause_at_steps;
    return is_training(node, waited_ms) &&
           (node->work.steps < view->pause_at_steps ||
            (view->may_overrun && node->overrun_pause == view->pause_at_steps));
}

static bool has_mean_gradient(rumor *node, uint64_t waited_ms) {
    (void)waited_ms;
    return !node->view.wants_gradients || node->view.offers_met >= node->work.offers;
}

/* A wait that is not explained looks like a hang. */
static rumor_status wait_until(rumor *node, condition *holds, rumor_error *err) {
    uint64_t began_ms = rumor_clock_ms(), now_ms = began_ms;
    RUMOR_TRY(poll_peer(node, now_ms, err));
    for (bool has_explained = false; !holds(node, now_ms - began_ms);) {
        RUMOR_TRY(may_wait_on(node, awaited(node), err));
        if (!has_explained && now_ms >= began_ms + EXPLAIN_WAIT_MS) {
            has_explained = true;
            bool alone = node->view.phase == RUMOR_PHASE_WAITING && !node->terms.wait_for &&
                         node->view.members == 1;
            rumor_journal_write(&node->journal, true, "waiting for %s%s", awaited(node),
                                alone ? "; set wait-for to 1 to train alone" : "");
        }
        rumor_peer_wait(node->peer, WAIT_MS);
        RUMOR_TRY(poll_peer(node, now_ms = rumor_clock_ms(), err));
    }
    return RUMOR_OK;
}

static rumor_status find_job(rumor *node, rumor_finding *finding, rumor_error *err) {
    for (;;) {
        RUMOR_TRY(rumor_peer_look_for_job(node->peer, WAIT_MS, finding, err));
        deliver_journal(node);
        if (finding->kind == RUMOR_FOUND_JOB)
            return rumor_layout_check(&node->layout, finding->description, err);
        if (finding->kind == RUMOR_FOUND_SELF)
            return RUMOR_OK;
        RUMOR_TRY(may_wait_on(node, "a seed to answer", err));
    }
}

static rumor_status open_peer(rumor *node, rumor_error *err) {
    rumor_peer_config callbacks = {.context = node, .notify = on_notice};
    RUMOR_TRY(rumor_options_open_peer(&node->options, callbacks, &node->terms, &node->peer, err));
    rumor_options_clear(&node->options);
    rumor_span_copy(rumor_span_of(rumor_peer_address(node->peer)), node->address,
                    sizeof node->address);
    memcpy(node->summary.device, node->terms.device, sizeof node->summary.device);
    return node->watcher.open ? node->watcher.open(node->watcher.context, node->peer, err)
                              : RUMOR_OK;
}

/* A node that gave no rows would weigh next to nothing beside one that did, so they do not mix. */
static rumor_status complete_layout(rumor *node, rumor_error *err) {
    char totals[96];
    snprintf(totals, sizeof totals, "%zu weights and %zu fixed values in all", node->count,
             node->fixed);
    RUMOR_TRY(rumor_layout_add(&node->layout, totals, err));
    return rumor_layout_add(&node->layout,
                            node->terms.rows ? "the rows option, which all nodes need if one has it"
                                             : "no rows option",
                            err);
}

static rumor_status become_member(rumor *node, rumor_span description, rumor_error *err) {
    rumor_finding finding = {.kind = RUMOR_FOUND_SELF};
    if (node->terms.has_seeds)
        RUMOR_TRY(find_job(node, &finding, err));
    bool founds = finding.kind == RUMOR_FOUND_SELF;
    rumor_journal_write(&node->journal, false, "%s a cluster%s%s", founds ? "founding" : "joining",
                        *node->address ? "; listening at " : "", node->address);
    /* A founder that went ahead alone could be gone before the others have started. */
    rumor_job job = {.description = founds ? description : finding.description,
                     .traits = {.regime = RUMOR_REGIME_LOOP,
                                .parameters = node->count + node->fixed,
                                .trainable = node->count,
                                .fixed = node->fixed,
                                .batch = 1,
                                .exchange_every = node->terms.exchange_every},
                     .unit = RUMOR_BUDGET_NONE,
                     .budget = 1,
                     .start = founds ? RUMOR_START_FOUND : RUMOR_START_JOIN,
                     .rows = rumor_max(1, node->terms.rows),
                     .batch = 1,
                     .has_gradients = node->access_gradients && !node->terms.exchange_every,
                     .wait_for = node->terms.wait_for ? node->terms.wait_for : 1U + founds};
    if (node->memory.size) {
        job.start = RUMOR_START_RESUME;
        job.memory = peers_part(node, node->memory);
        /* It has weights, so it could go ahead alone; but no loop waits for a certain site. */
        job.wait_for = node->terms.wait_for ? node->terms.wait_for : 2;
        job.insists = true;
    } else {
        randombytes_buf(&node->site, sizeof node->site);
    }
    job.site = node->site;
    rumor_store store = {.context = node, .access = on_access, .retire = on_retire};
    return rumor_peer_start(node->peer, &job, &store, err);
}

static rumor_status join(rumor *node, rumor_error *err) {
    if (!node->count)
        return rumor_fail(err, RUMOR_BAD_INPUT, "rumor_join was called with no weights shared");
    RUMOR_TRY(open_peer(node, err));
    RUMOR_TRY(complete_layout(node, err));
    rumor_span description;
    RUMOR_TRY(rumor_layout_pack(&node->layout, &description, err));
    node->began_ms = rumor_clock_ms();
    rumor_status status = become_member(node, description, err);
    free((char *)description.data);
    RUMOR_TRY(status);
    RUMOR_TRY(wait_until(node, is_training, err));
    node->stage = TRAINING;
    node->returned_ns = uv_hrtime();
    return RUMOR_OK;
}

rumor_code rumor_join(rumor *node) {
    rumor_code code = begin(node, PREPARING, __func__, true);
    return code ? code : conclude(node, join(node, &node->error));
}

/* The time since the last call was the caller's own. */
static rumor_status take_turn(rumor *node, condition *may_return, rumor_error *err) {
    node->turn_began_ns = uv_hrtime();
    node->work.busy_us += (node->turn_began_ns - node->returned_ns) / 1000;
    rumor_status status = wait_until(node, may_return, err);
    node->returned_ns = uv_hrtime();
    node->stall_ns += node->returned_ns - node->turn_began_ns;
    node->turn_began_ns = 0;
    return status;
}

rumor_code rumor_average_gradients(rumor *node) {
    rumor_code code = begin(node, TRAINING, __func__, true);
    if (code || !node->view.wants_gradients)
        return code;
    node->work.offers++;
    return conclude(node, take_turn(node, has_mean_gradient, &node->error));
}

static rumor_status step(rumor *node, rumor_error *err) {
    node->work.samples = ++node->work.steps;
    return take_turn(node, may_step, err);
}

rumor_code rumor_step(rumor *node) {
    rumor_code code = begin(node, TRAINING, __func__, true);
    return code ? code : conclude(node, step(node, &node->error));
}

static rumor_status settle(rumor *node, rumor_error *err) {
    node->work.done = true;
    publish(node, rumor_clock_ms());
    rumor_recall(node); /* For a checkpoint that is written after it has left. */
    RUMOR_TRY(wait_until(node, has_finished, err));
    give_reading(node);
    node->stage = SETTLED;
    close_peer(node);
    return RUMOR_OK;
}

rumor_code rumor_settle(rumor *node) {
    rumor_code code = begin(node, TRAINING, __func__, true);
    return code ? code : conclude(node, settle(node, &node->error));
}

/* ---- Watching ---- */

const char *rumor_node_address(const rumor *node) {
    return node ? node->address : "";
}

double rumor_get(const rumor *node, const char *figure) {
    if (!node || !figure)
        return NAN;
    rumor_traffic traffic = node->peer ? rumor_peer_traffic(node->peer) : node->traffic;
    const struct {
        const char *name;
        double value;
    } figures[] = {
        {"members", (double)node->view.members},
        {"steps", (double)node->work.steps},
        {"cluster_steps", (double)rumor_view_cluster_samples(&node->view, &node->work)},
        {"exchanges", (double)node->view.exchanges},
        {"copies", (double)node->view.copies},
        {"disagreement", node->view.disagreement},
        {"bytes_sent", (double)traffic.sent},
        {"bytes_received", (double)traffic.received},
    };
    for (size_t i = 0; i < RUMOR_COUNT(figures); i++)
        if (!strcmp(figure, figures[i].name))
            return figures[i].value;
    return NAN;
}

void rumor_report(rumor *node, const char *figure, double value) {
    if (!node || !figure)
        return;
    rumor_summary *summary = &node->summary;
    const struct {
        const char *name;
        double *value;
    } figures[] = {{"loss", &summary->loss},
                   {"eval_loss", &summary->eval_loss},
                   {"accuracy", &summary->accuracy},
                   {"lr", &summary->lr}};
    for (size_t i = 0; i < RUMOR_COUNT(figures); i++)
        if (!strcmp(figure, figures[i].name))
            *figures[i].value = value;
    if (!strcmp(figure, "loss")) {
        node->loss_sum += value;
        node->losses++;
    } else if (!strcmp(figure, "eval_loss") || !strcmp(figure, "accuracy")) {
        node->scored_ms = rumor_clock_ms();
    }
}
