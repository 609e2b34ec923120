/* The loop's thread: it feeds the core with frames, time and finished tasks, and passes on what
 * comes out. */
#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/util.h"
#include "gossip/peer/state.h"

enum { REFUSAL_EVERY_MS = 30000, MOST_LETTERS = 256 };

static void on_timer(uv_timer_t *timer);

static bool is_worth_waking(const rumor_view *before, const rumor_view *after) {
    return before->phase != after->phase || before->pause_at_samples != after->pause_at_samples ||
           before->pause_at_steps < after->pause_at_steps || before->goal != after->goal ||
           before->step_samples != after->step_samples || before->offers_met != after->offers_met ||
           before->wants_gradients != after->wants_gradients;
}

void rumor_loop_post(rumor_peer *peer) {
    rumor_mailbox *mail = &peer->mail;
    rumor_view view = rumor_core_view(peer->core);
    uv_mutex_lock(&mail->lock);
    bool wake = peer->fresh.first || is_worth_waking(&mail->view, &view);
    mail->unread |= wake;
    mail->view = view;
    rumor_task_move_all(&peer->fresh, &mail->to_run);
    uv_mutex_unlock(&mail->lock);
    if (wake)
        uv_cond_signal(&mail->changed);
}

rumor_work rumor_loop_latest_work(rumor_peer *peer) {
    uv_mutex_lock(&peer->mail.lock);
    rumor_work work = peer->mail.work;
    uv_mutex_unlock(&peer->mail.lock);
    return work;
}

static void step(rumor_peer *peer, rumor_event event) {
    uv_update_time(&peer->loop);
    event.now_ms = uv_now(&peer->loop) + 1;
    uv_mutex_lock(&peer->core_lock);
    event.work = rumor_loop_latest_work(peer);
    uint64_t wake_at_ms = rumor_core_step(peer->core, &event);
    rumor_loop_post(peer);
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
    peer->file_request.reader = 0;
    step(peer, (rumor_event){.kind = RUMOR_EVENT_MESSAGE, .frame = frame, .origin = origin});
    if (peer->file_request.reader) /* Not within the step, since it may answer at once. */
        rumor_file_server_take(peer->file_server, &peer->file_request);
}

static void on_ask_file(void *context, const rumor_route *origin, const rumor_message *request) {
    rumor_file_request *wanted = &((rumor_peer *)context)->file_request;
    if (request->ask_file.hash.size != sizeof wanted->hash)
        return;
    *wanted = (rumor_file_request){*origin, request->from, .offset = request->ask_file.offset};
    memcpy(wanted->hash, request->ask_file.hash.data, sizeof wanted->hash);
}

static void on_link_lost(void *context) {
    step(context, (rumor_event){.kind = RUMOR_EVENT_LINK_LOST});
}

void rumor_loop_mail(rumor_peer *peer, const rumor_letter *head, rumor_span bytes) {
    rumor_letter *letter = malloc(sizeof *letter + bytes.size + 1), **end = &peer->mail.letters;
    if (!letter)
        return;
    *letter = *head;
    letter->size = bytes.size;
    rumor_span_copy(bytes, letter->bytes, bytes.size + 1);
    size_t count = 0;
    uv_mutex_lock(&peer->mail.lock);
    for (; *end; end = &(*end)->next)
        count++;
    if (count < MOST_LETTERS)
        *end = letter;
    else
        free(letter);
    uv_mutex_unlock(&peer->mail.lock);
    uv_async_send(&peer->wake);
}

static void read_letters(rumor_peer *peer) {
    uv_mutex_lock(&peer->mail.lock);
    rumor_letter *next = peer->mail.letters;
    peer->mail.letters = NULL;
    uv_mutex_unlock(&peer->mail.lock);
    for (rumor_letter *letter; (letter = next); free(letter)) {
        next = letter->next;
        letter->event.address = letter->bytes;
        letter->event.frame = (rumor_span){letter->bytes, letter->size};
        if (letter->is_notice)
            peer->config.notify(peer->config.context, &(rumor_notice){.kind = letter->notice_kind,
                                                                      .text = letter->bytes});
        else
            step(peer, letter->event);
    }
}

static void close_handles(rumor_peer *peer) {
    rumor_file_server_stop(peer->file_server);
    rumor_dialer_close(peer->dialer);
    rumor_listener_close(peer->listener);
    rumor_pump_close(&peer->transport.pump);
    uv_close((uv_handle_t *)&peer->timer, NULL);
    uv_close((uv_handle_t *)&peer->wake, NULL);
}

static void collect(rumor_peer *peer) {
    rumor_mailbox *mail = &peer->mail;
    rumor_task_queue done = {0};
    uv_mutex_lock(&mail->lock);
    rumor_task_move_all(&mail->done, &done);
    uv_mutex_unlock(&mail->lock);
    for (rumor_task *task; (task = rumor_task_pop(&done));)
        step(peer, (rumor_event){.kind = RUMOR_EVENT_TASK_DONE, .task = task});
}

static void on_wake(uv_async_t *wake) {
    rumor_peer *peer = wake->data;
    read_letters(peer);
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

void rumor_loop_send_file(void *context, const rumor_route *route, const rumor_message *reply) {
    step(context, (rumor_event){.kind = RUMOR_EVENT_SEND, .reply = reply, .origin = route});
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
static bool post_finding(rumor_peer *peer, rumor_finding finding, const rumor_notice *job,
                         const rumor_error *refusal) {
    rumor_mailbox *mail = &peer->mail;
    uv_mutex_lock(&mail->lock);
    bool wanted = !mail->found && !mail->started;
    if (wanted) {
        mail->found = true;
        mail->finding = finding;
        rumor_span_copy(rumor_span_of(job ? job->address : ""), mail->found_at,
                        sizeof mail->found_at);
        mail->round_trip_ms = job ? job->round_trip_ms : 0;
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
                      notice, &err))
        free(copy);
}

static void on_refusal(rumor_peer *peer, const rumor_notice *notice) {
    rumor_error err;
    rumor_error_set(&err, RUMOR_REFUSED, "refused by %s: %s", notice->address, notice->text);
    if (!post_finding(peer, (rumor_finding){.kind = RUMOR_FOUND_NOTHING}, NULL, &err) &&
        uv_now(&peer->loop) >= peer->refusal_at_ms) {
        peer->refusal_at_ms = uv_now(&peer->loop) + REFUSAL_EVERY_MS;
        warn(peer, err.message);
    }
}

/* The core stops by itself. */
static void on_put_out(rumor_peer *peer, const rumor_notice *notice) {
    rumor_error err;
    rumor_error_set(&err, RUMOR_REFUSED,
                    "the owner has revoked the invitation of %s, which is this node's",
                    notice->name);
    uv_mutex_lock(&peer->mail.lock);
    peer->mail.revocation = err;
    uv_mutex_unlock(&peer->mail.lock);
    post_finding(peer, (rumor_finding){.kind = RUMOR_FOUND_NOTHING}, NULL, &err);
    peer->leaving = true;
}

/* An answer that is dropped comes again. */
static void post_hearing(rumor_peer *peer, const rumor_notice *notice) {
    rumor_mailbox *mail = &peer->mail;
    rumor_hearing *heard =
        peer->config.hears_gatherings ? malloc(sizeof *heard + notice->job.size) : NULL;
    if (!heard)
        return;
    *heard = (rumor_hearing){.is_request = notice->kind == RUMOR_NOTICE_ASKED,
                             .author = notice->id,
                             .size = notice->job.size};
    rumor_span_copy(rumor_span_of(notice->name), heard->name, sizeof heard->name);
    if (heard->size)
        memcpy(heard->bytes, notice->job.data, heard->size);
    size_t count = 0;
    uv_mutex_lock(&mail->lock);
    rumor_hearing **end = &mail->hearings;
    for (; *end; end = &(*end)->next)
        count++;
    if (count < MOST_LETTERS)
        *end = heard;
    else
        free(heard);
    uv_cond_signal(&mail->changed);
    uv_mutex_unlock(&mail->lock);
}

static void on_notice(void *context, const rumor_notice *notice) {
    rumor_peer *peer = context;
    if (notice->kind == RUMOR_NOTICE_SEED_SILENT)
        rumor_seed_check_consider(&peer->seed_check, notice);
    else if (notice->kind == RUMOR_NOTICE_MAY_FOUND)
        post_finding(peer, (rumor_finding){.kind = RUMOR_FOUND_SELF}, NULL, &(rumor_error){0});
    else if (notice->kind == RUMOR_NOTICE_JOB)
        on_job(peer, notice);
    else if (notice->kind == RUMOR_NOTICE_REFUSED)
        on_refusal(peer, notice);
    else if (notice->kind == RUMOR_NOTICE_PUT_OUT)
        on_put_out(peer, notice);
    else if (notice->kind == RUMOR_NOTICE_ASKED || notice->kind == RUMOR_NOTICE_ANSWERED)
        post_hearing(peer, notice);
    else
        peer->config.notify(peer->config.context, notice);
}

static void run_loop(void *context) {
    sigset_t all; /* Signals are the program's business, and would interrupt ZeroMQ's calls. */
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, NULL);
    read_letters(context); /* Stored revocations must come before the first frame. */
    uv_run(&((rumor_peer *)context)->loop, UV_RUN_DEFAULT);
}

/* ---- Starting and ending it ---- */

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

rumor_status rumor_loop_open(rumor_peer *peer, rumor_error *err) {
    int failure = open_loop(peer);
    if (failure)
        return rumor_fail(err, RUMOR_FAILED, "cannot start the event loop: %s",
                          uv_strerror(failure));
    uv_timer_init(&peer->loop, &peer->timer);
    peer->wake.data = peer->timer.data = peer;
    peer->transport = (rumor_transport){
        .context = peer, .receive = on_frame, .warn = warn, .link_lost = on_link_lost};
    peer->seed_check = (rumor_seed_check){.transport = &peer->transport,
                                          .stop = &peer->closing,
                                          .context = peer,
                                          .notify = on_notice};
    return RUMOR_OK;
}

rumor_core *rumor_loop_new_core(rumor_peer *peer, rumor_group_config config, uint64_t random_seed) {
    config.context = peer;
    config.send = send_frame;
    config.notify = on_notice;
    config.ask_file = on_ask_file;
    return rumor_core_new(&config, queue_task, random_seed);
}

rumor_status rumor_loop_wake(rumor_peer *peer, rumor_error *err) {
    int failure = peer->running ? 0 : uv_thread_create(&peer->thread, run_loop, peer);
    if (failure)
        return rumor_fail(err, RUMOR_FAILED, "cannot start a thread: %s", uv_strerror(failure));
    peer->running = true;
    uv_async_send(&peer->wake);
    return RUMOR_OK;
}

void rumor_loop_close(rumor_peer *peer) {
    if (peer->running) {
        peer->closing = true;
        uv_async_send(&peer->wake);
        uv_thread_join(&peer->thread);
    } else {
        close_handles(peer);
        uv_run(&peer->loop, UV_RUN_DEFAULT);
    }
    rumor_pump_finish(&peer->transport.pump);
    uv_loop_close(&peer->loop);
    for (rumor_letter *letter; (letter = peer->mail.letters); free(letter))
        peer->mail.letters = letter->next;
}
