#include "gossip/peer.h"

#include <fcntl.h>
#include <signal.h>
#include <sodium.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/text.h"
#include "base/util.h"
#include "gossip/files/fetch.h"
#include "gossip/files/shelf.h"
#include "gossip/net/dialer.h"
#include "gossip/net/inquiry.h"
#include "gossip/net/listener.h"

enum {
    REFUSAL_EVERY_MS = 30000,
    GIVE_UP_FETCH_MS = 60000,
    /* Waking the loop is a system call, which on a busy machine can cost the trainer its turn on
     * the core: several steps, if they are short. So for this long after posting tasks, the loop
     * looks for them itself every millisecond. After a longer step the call no longer matters. */
    COLLECT_MS = 30,
};

/* All that the two threads share. Its lock is held only to copy a few words. */
typedef struct {
    uv_mutex_t lock;
    uv_cond_t changed;
    bool unread;     /* Since the trainer last polled. */
    bool collecting; /* The loop will look at `done` unasked. */
    rumor_view view;
    rumor_task_queue to_run, done;
    rumor_work work;
    bool found, started;
    rumor_finding finding;
    char found_at[RUMOR_MAX_ADDRESS + 1];
    rumor_error refusal;
} mailbox;

struct rumor_peer {
    rumor_peer_config config; /* For its callbacks. */
    char name[RUMOR_MAX_NAME + 1];
    char listen[RUMOR_MAX_ADDRESS + 1], address[RUMOR_MAX_ADDRESS + 1];
    mailbox mail;
    atomic_bool leaving, closing;
    _Atomic uint64_t sent, received;

    /* The trainer's. */
    float *weights;
    rumor_steering_arrays steering;
    const rumor_far_weights *far;
    rumor_task_queue begun; /* Not yet handed back. */
    bool running;
    uv_thread_t thread;
    rumor_fetcher fetcher;

    /* The loop's. The trainer takes `core_lock` only to start the job, and for checkpoints and
     * summaries. */
    uv_loop_t loop;
    uv_async_t wake;
    uv_timer_t timer, collector;
    uint64_t collect_until_ms;
    rumor_network network;
    rumor_listener *listener;
    rumor_dialer *dialer;
    rumor_inquiry inquiry;
    rumor_shelf *shelf;
    uv_mutex_t core_lock;
    rumor_core *core;
    rumor_task_queue fresh; /* From this step; they are posted together with its view. */
    uint64_t refusal_at_ms;
};

/* ---- The loop thread ---- */

static void on_timer(uv_timer_t *timer);
static void on_collector(uv_timer_t *timer);

static bool is_worth_waking(const rumor_view *before, const rumor_view *after) {
    return before->phase != after->phase || before->pause_at_samples != after->pause_at_samples ||
           before->pause_at_steps < after->pause_at_steps || before->goal != after->goal ||
           before->resting != after->resting;
}

/* The caller holds `core_lock`. Tasks and view go out as one, so that a trainer that has run a task
 * never goes on under orders from before it. */
static void publish(rumor_peer *peer) {
    mailbox *mail = &peer->mail;
    rumor_view view = rumor_core_view(peer->core);
    uv_mutex_lock(&mail->lock);
    bool wake = peer->fresh.first || is_worth_waking(&mail->view, &view);
    mail->unread |= wake;
    mail->collecting |= peer->fresh.first != NULL;
    mail->view = view;
    rumor_task_move_all(&peer->fresh, &mail->to_run);
    uv_mutex_unlock(&mail->lock);
    if (wake)
        uv_cond_signal(&mail->changed);
}

/* Read under `core_lock`, so that the core never sees it go backwards. */
static rumor_work latest_work(rumor_peer *peer) {
    uv_mutex_lock(&peer->mail.lock);
    rumor_work work = peer->mail.work;
    uv_mutex_unlock(&peer->mail.lock);
    return work;
}

static void step(rumor_peer *peer, rumor_event event) {
    uv_update_time(&peer->loop);
    event.now_ms = uv_now(&peer->loop) + 1;
    uv_mutex_lock(&peer->core_lock);
    event.work = latest_work(peer);
    uint64_t wake_at_ms = rumor_core_step(peer->core, &event);
    if (peer->fresh.first) {
        peer->collect_until_ms = uv_now(&peer->loop) + COLLECT_MS;
        uv_timer_start(&peer->collector, on_collector, 1, 1);
    }
    publish(peer);
    uv_mutex_unlock(&peer->core_lock);
    if (wake_at_ms != UINT64_MAX)
        uv_timer_start(&peer->timer, on_timer, wake_at_ms - event.now_ms, 0);
}

static void on_timer(uv_timer_t *timer) {
    step(timer->data, (rumor_event){.kind = RUMOR_EVENT_TICK});
}

static void on_frame(void *context, const rumor_route *origin, rumor_span frame) {
    rumor_peer *peer = context;
    peer->received += frame.size;
    if (!rumor_shelf_take(peer->shelf, origin, frame))
        step(peer, (rumor_event){.kind = RUMOR_EVENT_MESSAGE, .frame = frame, .origin = origin});
}

static void close_handles(rumor_peer *peer) {
    rumor_shelf_stop(peer->shelf);
    rumor_dialer_close(peer->dialer);
    rumor_listener_close(peer->listener);
    rumor_pump_close(&peer->network.pump);
    uv_close((uv_handle_t *)&peer->timer, NULL);
    uv_close((uv_handle_t *)&peer->collector, NULL);
    uv_close((uv_handle_t *)&peer->wake, NULL);
}

static void collect(rumor_peer *peer) {
    mailbox *mail = &peer->mail;
    rumor_task_queue done = {0};
    uv_mutex_lock(&mail->lock);
    rumor_task_move_all(&mail->done, &done);
    bool all_back = done.first && !mail->to_run.first;
    mail->collecting &= !all_back && uv_now(&peer->loop) < peer->collect_until_ms;
    bool collecting = mail->collecting;
    uv_mutex_unlock(&mail->lock);
    if (!collecting)
        uv_timer_stop(&peer->collector);
    for (rumor_task *task; (task = rumor_task_pop(&done));)
        step(peer, (rumor_event){.kind = RUMOR_EVENT_TASK_DONE, .task = task});
}

static void on_collector(uv_timer_t *timer) {
    collect(timer->data);
}

static void on_wake(uv_async_t *wake) {
    rumor_peer *peer = wake->data;
    collect(peer);
    bool closing = peer->closing;
    step(peer,
         (rumor_event){.kind = closing || peer->leaving ? RUMOR_EVENT_LEAVE : RUMOR_EVENT_TICK});
    if (closing)
        close_handles(peer);
}

static void send_frame(void *context, const rumor_route *route, rumor_span frame) {
    rumor_peer *peer = context;
    peer->sent += frame.size;
    if (route->caller)
        rumor_listener_send(peer->listener, route->caller, frame);
    else
        rumor_dialer_send(peer->dialer, route, frame);
}

static void send_file_frame(void *context, const rumor_route *route, rumor_span frame) {
    step(context, (rumor_event){.kind = RUMOR_EVENT_SEND, .frame = frame, .origin = route});
}

static void queue_task(void *context, rumor_task *task) {
    rumor_task_push(&((rumor_peer *)context)->fresh, task);
}

static void warn(void *context, const char *text) {
    rumor_peer *peer = context;
    peer->config.notify(peer->config.context,
                        &(rumor_notice){.kind = RUMOR_NOTICE_WARNING, .text = text});
}

/* Answers `rumor_peer_find_job`. False if that was answered already, or is not needed. */
static bool post_finding(rumor_peer *peer, rumor_finding finding, const char *address,
                         const rumor_error *refusal) {
    mailbox *mail = &peer->mail;
    uv_mutex_lock(&mail->lock);
    bool wanted = !mail->found && !mail->started;
    if (wanted) {
        mail->found = true;
        mail->finding = finding;
        rumor_span_copy(rumor_span_of(address), mail->found_at, sizeof mail->found_at);
        mail->refusal = *refusal;
        uv_cond_signal(&mail->changed);
    }
    uv_mutex_unlock(&mail->lock);
    return wanted;
}

static void on_job(rumor_peer *peer, const rumor_notice *notice) {
    rumor_error err = {0};
    char *copy = malloc(notice->job.size + 1);
    if (copy)
        rumor_span_copy(notice->job, copy, notice->job.size + 1);
    else
        rumor_error_set(&err, RUMOR_FAILED, "out of memory");
    if (!post_finding(peer,
                      (rumor_finding){RUMOR_FOUND_JOB, {copy, notice->job.size}, notice->budget},
                      notice->address, &err))
        free(copy);
}

static void on_refusal(rumor_peer *peer, const rumor_notice *notice) {
    rumor_error err;
    rumor_error_set(&err, RUMOR_REFUSED, "refused by %s: %s", notice->address, notice->text);
    if (!post_finding(peer, (rumor_finding){.kind = RUMOR_FOUND_NOTHING}, "", &err) &&
        uv_now(&peer->loop) >= peer->refusal_at_ms) {
        peer->refusal_at_ms = uv_now(&peer->loop) + REFUSAL_EVERY_MS;
        warn(peer, err.message);
    }
}

static void on_notice(void *context, const rumor_notice *notice) {
    rumor_peer *peer = context;
    if (notice->kind == RUMOR_NOTICE_SEED_SILENT)
        rumor_inquiry_consider(&peer->inquiry, notice);
    else if (notice->kind == RUMOR_NOTICE_SEED_IS_ME)
        post_finding(peer, (rumor_finding){.kind = RUMOR_FOUND_SELF}, "", &(rumor_error){0});
    else if (notice->kind == RUMOR_NOTICE_JOB)
        on_job(peer, notice);
    else if (notice->kind == RUMOR_NOTICE_REFUSED)
        on_refusal(peer, notice);
    else
        peer->config.notify(peer->config.context, notice);
}

static void run_loop(void *context) {
    sigset_t all; /* Signals are the program's business, and would interrupt ZeroMQ's calls. */
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, NULL);
    uv_run(&((rumor_peer *)context)->loop, UV_RUN_DEFAULT);
}

/* ---- Opening and closing ---- */

static void choose_name(rumor_peer *peer, const char *given, unsigned port, uint64_t random) {
    char host[256] = "node";
    gethostname(host, sizeof host - 1);
    host[strcspn(host, ".")] = '\0';
    if (given)
        rumor_text_append(peer->name, sizeof peer->name, "%s", given);
    else if (!port)
        rumor_text_append(peer->name, sizeof peer->name, "%.50s-%04x", host,
                          (unsigned)(random >> 48));
    else if (port == RUMOR_DEFAULT_PORT)
        rumor_text_append(peer->name, sizeof peer->name, "%s", host);
    else
        rumor_text_append(peer->name, sizeof peer->name, "%.50s:%u", host, port);
}

static rumor_status open_core(rumor_peer *peer, const rumor_address *bound, rumor_error *err) {
    const rumor_peer_config *config = &peer->config;
    char addresses[RUMOR_MAX_ADDRESSES + 1] = "";
    bool wildcard = bound->port && !config->advertise && rumor_address_is_wildcard(bound);
    if (wildcard)
        rumor_address_interfaces(bound, addresses);
    else if (bound->port)
        rumor_text_append(addresses, sizeof addresses, "%s",
                          config->advertise ? config->advertise : peer->listen);
    rumor_span_copy((rumor_span){addresses, strcspn(addresses, ",")}, peer->address,
                    sizeof peer->address);

    uint64_t seed;
    randombytes_buf(&seed, sizeof seed);
    choose_name(peer, config->name, bound->port, seed);
    peer->core =
        rumor_core_new(&(rumor_core_config){.name = peer->name,
                                            .addresses = addresses,
                                            .wildcard_port = wildcard ? bound->port : 0,
                                            .seeds = config->seeds,
                                            .seed_count = config->seed_count,
                                            .bandwidth = config->bandwidth,
                                            .outputs = {peer, send_frame, queue_task, on_notice}},
                       seed);
    return peer->core ? RUMOR_OK : rumor_out_of_memory(err);
}

static rumor_status open_files(rumor_peer *peer, rumor_error *err) {
    const rumor_network *network = &peer->network;
    rumor_fetcher *fetcher = &peer->fetcher;
    uint64_t id = rumor_core_measure(peer->core).id;
    *fetcher = (rumor_fetcher){
        .visitor = {network->pump.context, network->encrypted ? &network->keys : NULL, id},
        .loopback_only = network->loopback_only,
        .give_up_ms = GIVE_UP_FETCH_MS,
        .bandwidth = peer->config.bandwidth,
        .stop = &peer->leaving,
        .received = &peer->received};
    for (size_t i = 0; i < peer->config.seed_count; i++)
        rumor_fetcher_add_source(fetcher, peer->config.seeds[i]);
    peer->shelf = rumor_shelf_new(&peer->loop, id, send_file_frame, peer);
    return peer->shelf ? RUMOR_OK : rumor_out_of_memory(err);
}

static rumor_status open_network(rumor_peer *peer, rumor_error *err) {
    const rumor_peer_config *config = &peer->config;
    rumor_network *network = &peer->network;
    *network = (rumor_network){.encrypted = config->key != NULL,
                               .loopback_only = !config->key && !config->insecure,
                               .context = peer,
                               .receive = on_frame,
                               .warn = warn};
    peer->inquiry = (rumor_inquiry){.network = network, .context = peer, .notify = on_notice};
    if (!rumor_pump_open(&network->pump, &peer->loop) || sodium_init() < 0 ||
        !(peer->dialer = rumor_dialer_new(network)))
        return rumor_fail(err, RUMOR_FAILED, "cannot start the network: %s", zmq_strerror(errno));
    if (config->key)
        network->keys = rumor_key_derive(config->key);

    rumor_address bound = {0};
    if (config->listen) {
        RUMOR_TRY(rumor_address_parse(config->listen, &bound, err));
        if (network->loopback_only && !rumor_address_is_loopback(&bound))
            return rumor_fail(err, RUMOR_BAD_INPUT, "listening beyond loopback needs a key");
        RUMOR_TRY(rumor_listener_open(network, &bound, &peer->listener, err));
        rumor_address shown = bound;
        if (!*shown.host)
            strcpy(shown.host, "0.0.0.0");
        rumor_address_format(&shown, peer->listen);
    }
    RUMOR_TRY(open_core(peer, &bound, err));
    return open_files(peer, err);
}

/* libuv aborts when it closes a descriptor below 3, which it would get in a program that has closed
 * a standard stream. So those numbers are held while it opens its own. */
static int open_loop(rumor_peer *peer) {
    int held[STDERR_FILENO + 1];
    for (size_t i = 0; i < RUMOR_COUNT(held); i++)
        held[i] = open("/", O_PATH | O_CLOEXEC);
    int failure = uv_loop_init(&peer->loop);
    if (!failure && (failure = uv_async_init(&peer->loop, &peer->wake, on_wake)))
        uv_loop_close(&peer->loop);
    for (size_t i = 0; i < RUMOR_COUNT(held); i++)
        if (held[i] >= 0)
            close(held[i]);
    return failure;
}

rumor_status rumor_peer_open(const rumor_peer_config *config, rumor_peer **out, rumor_error *err) {
    rumor_peer *peer = calloc(1, sizeof *peer);
    *out = NULL;
    if (!peer)
        return rumor_out_of_memory(err);
    int failure = open_loop(peer);
    if (failure) {
        free(peer);
        return rumor_fail(err, RUMOR_FAILED, "cannot start the event loop: %s",
                          uv_strerror(failure));
    }
    peer->config = *config;
    uv_mutex_init(&peer->core_lock);
    uv_mutex_init(&peer->mail.lock);
    uv_cond_init(&peer->mail.changed);
    uv_timer_init(&peer->loop, &peer->timer);
    uv_timer_init(&peer->loop, &peer->collector);
    peer->wake.data = peer->timer.data = peer->collector.data = peer;
    rumor_status status = open_network(peer, err);
    if (status == RUMOR_OK)
        *out = peer;
    else
        rumor_peer_close(peer);
    return status;
}

void rumor_peer_close(rumor_peer *peer) {
    if (!peer)
        return;
    rumor_peer_use_far_weights(peer, NULL);
    if (peer->running) {
        peer->closing = true;
        uv_async_send(&peer->wake);
        uv_thread_join(&peer->thread);
    } else {
        close_handles(peer);
        uv_run(&peer->loop, UV_RUN_DEFAULT);
    }
    rumor_pump_finish(&peer->network.pump);
    uv_loop_close(&peer->loop);
    rumor_shelf_free(peer->shelf);
    rumor_core_free(peer->core);
    rumor_task_free_all(&peer->mail.to_run);
    rumor_task_free_all(&peer->mail.done);
    free((char *)peer->mail.finding.description.data);
    uv_cond_destroy(&peer->mail.changed);
    uv_mutex_destroy(&peer->mail.lock);
    uv_mutex_destroy(&peer->core_lock);
    sodium_memzero(&peer->network.keys, sizeof peer->network.keys);
    free(peer);
}

/* ---- The trainer's side ---- */

const char *rumor_peer_name(const rumor_peer *peer) {
    return peer->name;
}

const char *rumor_peer_listen(const rumor_peer *peer) {
    return peer->listen;
}

const char *rumor_peer_address(const rumor_peer *peer) {
    return peer->address;
}

rumor_traffic rumor_peer_traffic(const rumor_peer *peer) {
    return (rumor_traffic){peer->sent, peer->received};
}

static rumor_status wake_loop(rumor_peer *peer, rumor_error *err) {
    int failure = peer->running ? 0 : uv_thread_create(&peer->thread, run_loop, peer);
    if (failure)
        return rumor_fail(err, RUMOR_FAILED, "cannot start a thread: %s", uv_strerror(failure));
    peer->running = true;
    uv_async_send(&peer->wake);
    return RUMOR_OK;
}

rumor_status rumor_peer_look_for_job(rumor_peer *peer, uint64_t timeout_ms, rumor_finding *out,
                                     rumor_error *err) {
    mailbox *mail = &peer->mail;
    RUMOR_TRY(wake_loop(peer, err));
    uv_mutex_lock(&mail->lock);
    while (!mail->found && !rumor_phase_is_over(mail->view.phase))
        if (uv_cond_timedwait(&mail->changed, &mail->lock, timeout_ms * 1000000))
            break;
    *out = mail->found ? mail->finding : (rumor_finding){.kind = RUMOR_FOUND_NOTHING};
    if (*mail->found_at) /* Other seeds may be down. */
        peer->fetcher.current = rumor_fetcher_add_source(&peer->fetcher, mail->found_at);
    *err = mail->refusal;
    uv_mutex_unlock(&mail->lock);
    return err->status;
}

rumor_status rumor_peer_find_job(rumor_peer *peer, rumor_finding *out, rumor_error *err) {
    enum { ANY_WHILE_MS = 60000 };
    do
        RUMOR_TRY(rumor_peer_look_for_job(peer, ANY_WHILE_MS, out, err));
    while (out->kind == RUMOR_FOUND_NOTHING && !peer->leaving);
    return RUMOR_OK;
}

rumor_status rumor_peer_offer(rumor_peer *peer, const char *path, const rumor_file_id *id,
                              rumor_error *err) {
    return rumor_shelf_add(peer->shelf, path, id, err);
}

rumor_status rumor_peer_fetch(rumor_peer *peer, const char *path, const rumor_file_id *id,
                              rumor_fetch_progress *progress, void *context, bool *complete,
                              rumor_error *err) {
    RUMOR_TRY(rumor_fetch(&peer->fetcher, path, id, progress, context, complete, err));
    return *complete ? rumor_peer_offer(peer, path, id, err) : RUMOR_OK;
}

rumor_status rumor_peer_start(rumor_peer *peer, const rumor_job *job, float *weights,
                              rumor_error *err) {
    peer->weights = weights;
    uv_mutex_lock(&peer->mail.lock);
    peer->mail.started = true;
    uv_mutex_unlock(&peer->mail.lock);
    uv_mutex_lock(&peer->core_lock);
    rumor_status status = rumor_core_start(peer->core, job, err);
    publish(peer);
    uv_mutex_unlock(&peer->core_lock);
    return status == RUMOR_OK ? wake_loop(peer, err) : status;
}

/* Posts the tasks that were begun, and returns whether the loop must be woken for them. */
static bool hand_back(rumor_peer *peer, bool urgent) {
    if (!peer->begun.first)
        return false;
    if (peer->far)
        peer->far->finish(peer->far->context);
    uv_mutex_lock(&peer->mail.lock);
    rumor_task_move_all(&peer->begun, &peer->mail.done);
    bool wake = urgent || !peer->mail.collecting;
    uv_mutex_unlock(&peer->mail.lock);
    return wake;
}

void rumor_peer_use_far_weights(rumor_peer *peer, const rumor_far_weights *far) {
    if (hand_back(peer, true))
        uv_async_send(&peer->wake);
    peer->far = far;
}

void rumor_peer_use_steering(rumor_peer *peer, rumor_steering_arrays arrays) {
    peer->steering = arrays;
}

rumor_view rumor_peer_poll(rumor_peer *peer, const rumor_work *work) {
    mailbox *mail = &peer->mail;
    rumor_task_queue tasks = {0};
    uv_mutex_lock(&mail->lock);
    mail->work = *work;
    mail->unread = false;
    rumor_view view = mail->view;
    rumor_task_move_all(&mail->to_run, &tasks);
    uv_mutex_unlock(&mail->lock);

    bool wake = rumor_view_wants_report(&view, work), training = view.phase == RUMOR_PHASE_TRAINING;
    wake |= hand_back(peer, !training);
    for (rumor_task *task; (task = rumor_task_pop(&tasks));) {
        if (task->kind == RUMOR_TASK_RETIRE)
            peer->config.retire(peer->config.context);
        uint64_t began_ns = uv_hrtime();
        if (peer->config.run)
            peer->config.run(peer->config.context, task);
        else if (peer->far)
            rumor_task_start(task, peer->far);
        else
            rumor_task_run(task, peer->weights, &peer->steering);
        task->took_ms = (double)(uv_hrtime() - began_ns) / 1e6;
        rumor_task_push(&peer->begun, task);
    }
    /* A device is still busy with the last step. To wait for it now would leave it idle until the
     * next is queued, so its tasks go back a poll later. */
    if (!peer->far || !training)
        wake |= hand_back(peer, !training);
    if (wake)
        uv_async_send(&peer->wake);
    return view;
}

void rumor_peer_wait(rumor_peer *peer, uint64_t timeout_ms) {
    if (hand_back(peer, true))
        uv_async_send(&peer->wake);
    uv_mutex_lock(&peer->mail.lock);
    if (!peer->mail.unread)
        uv_cond_timedwait(&peer->mail.changed, &peer->mail.lock, timeout_ms * 1000000);
    uv_mutex_unlock(&peer->mail.lock);
}

void rumor_peer_leave(rumor_peer *peer) {
    peer->leaving = true;
    uv_async_send(&peer->wake);
}

void rumor_peer_publish(rumor_peer *peer, const rumor_summary *summary) {
    rumor_summary whole = *summary;
    whole.bytes_sent = peer->sent;
    whole.bytes_received = peer->received;
    uv_mutex_lock(&peer->core_lock);
    rumor_core_publish(peer->core, &whole);
    uv_mutex_unlock(&peer->core_lock);
}

rumor_picture *rumor_peer_picture(rumor_peer *peer) {
    uv_mutex_lock(&peer->core_lock);
    rumor_picture *picture = rumor_core_picture(peer->core);
    uv_mutex_unlock(&peer->core_lock);
    return picture;
}

char *rumor_peer_memory(rumor_peer *peer, size_t *size) {
    uv_mutex_lock(&peer->core_lock);
    rumor_work work = latest_work(peer);
    char *memory = rumor_core_memory(peer->core, &work, size);
    uv_mutex_unlock(&peer->core_lock);
    return memory;
}
