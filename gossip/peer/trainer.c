/* The trainer's side of the mailbox: finding the job, and running tasks between steps. */
#include <stdlib.h>

#include "base/util.h"
#include "gossip/peer/state.h"

rumor_traffic rumor_peer_traffic(const rumor_peer *peer) {
    return (rumor_traffic){peer->sent, peer->received};
}

rumor_status rumor_peer_look_for_job(rumor_peer *peer, uint64_t timeout_ms, rumor_finding *out,
                                     rumor_error *err) {
    rumor_mailbox *mail = &peer->mail;
    RUMOR_TRY(rumor_loop_wake(peer, err));
    uv_mutex_lock(&mail->lock);
    while (!mail->found && !mail->hearings && !rumor_phase_is_over(mail->view.phase))
        if (uv_cond_timedwait(&mail->changed, &mail->lock, timeout_ms * 1000000))
            break;
    *out = mail->found ? mail->finding : (rumor_finding){.kind = RUMOR_FOUND_NOTHING};
    if (*mail->found_at) /* Other seeds may be down. */
        peer->fetcher.current = rumor_fetcher_add_source(&peer->fetcher, mail->found_at);
    peer->fetcher.round_trip_ms = mail->round_trip_ms;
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

bool rumor_peer_is_leaving(const rumor_peer *peer) {
    return peer->leaving;
}

rumor_status rumor_peer_gather(rumor_peer *peer, rumor_span request, rumor_error *err) {
    if (request.size > RUMOR_MAX_PAYLOAD)
        return rumor_fail(err, RUMOR_BAD_INPUT,
                          "the request for the sites' statistics takes %zu bytes; the limit is %d",
                          request.size, RUMOR_MAX_PAYLOAD);
    rumor_mailbox *mail = &peer->mail;
    uv_mutex_lock(&mail->lock);
    free((char *)mail->finding.description.data);
    mail->finding = (rumor_finding){0};
    mail->refusal = (rumor_error){0};
    mail->found = false;
    uv_mutex_unlock(&mail->lock);
    rumor_loop_mail(peer, &(rumor_letter){.event.kind = RUMOR_EVENT_GATHER}, request);
    return rumor_loop_wake(peer, err);
}

rumor_hearing *rumor_peer_hear(rumor_peer *peer) {
    uv_mutex_lock(&peer->mail.lock);
    rumor_hearing *heard = peer->mail.hearings;
    if (heard)
        peer->mail.hearings = heard->next;
    uv_mutex_unlock(&peer->mail.lock);
    return heard;
}

void rumor_peer_answer(rumor_peer *peer, rumor_span answer) {
    rumor_loop_mail(peer, &(rumor_letter){.event.kind = RUMOR_EVENT_ANSWER}, answer);
}

rumor_status rumor_peer_offer(rumor_peer *peer, const char *path, const rumor_file_id *id,
                              rumor_error *err) {
    return rumor_file_server_add(peer->file_server, path, id, err);
}

rumor_status rumor_peer_fetch(rumor_peer *peer, const char *path, const rumor_file_id *id,
                              rumor_fetch_progress *progress, void *context, bool *complete,
                              rumor_error *err) {
    RUMOR_TRY(rumor_fetch(&peer->fetcher, path, id, progress, context, complete, err));
    return *complete ? rumor_peer_offer(peer, path, id, err) : RUMOR_OK;
}

rumor_status rumor_peer_relay(rumor_peer *peer, rumor_error *err) {
    peer->mail.started = true; /* The loop does not run yet. */
    return rumor_loop_wake(peer, err);
}

rumor_status rumor_peer_start(rumor_peer *peer, const rumor_job *job, const rumor_store *store,
                              rumor_error *err) {
    if (!(peer->replica = rumor_replica_new(&job->traits, store)))
        return rumor_out_of_memory(err);
    uv_mutex_lock(&peer->mail.lock);
    peer->mail.started = true;
    uv_mutex_unlock(&peer->mail.lock);
    uv_mutex_lock(&peer->core_lock);
    rumor_status status = rumor_core_start(peer->core, job, err);
    rumor_loop_post(peer);
    uv_mutex_unlock(&peer->core_lock);
    return status == RUMOR_OK ? rumor_loop_wake(peer, err) : status;
}

static void run_task(rumor_peer *peer, rumor_task *task, const rumor_work *work) {
    uint64_t began_ns = uv_hrtime(), busy_us = work->busy_us;
    rumor_replica_run(peer->replica, task);
    task->work = *work;
    task->coding_us = rumor_excess((uv_hrtime() - began_ns) / 1000, work->busy_us - busy_us);
    uv_mutex_lock(&peer->mail.lock);
    peer->mail.work = *work;
    rumor_task_push(&peer->mail.done, task);
    uv_mutex_unlock(&peer->mail.lock);
}

rumor_view rumor_peer_poll(rumor_peer *peer, const rumor_work *work) {
    rumor_mailbox *mail = &peer->mail;
    rumor_task_queue tasks = {0};
    uv_mutex_lock(&mail->lock);
    mail->work = *work;
    mail->unread = false;
    rumor_view view = mail->view;
    rumor_task_move_all(&mail->to_run, &tasks);
    uv_mutex_unlock(&mail->lock);

    bool wake = tasks.first || rumor_view_wants_report(&view, work);
    for (rumor_task *task; (task = rumor_task_pop(&tasks));) {
        run_task(peer, task, work);
        if (tasks.first && rumor_task_may_take_long(tasks.first))
            uv_async_send(&peer->wake);
    }
    if (wake)
        uv_async_send(&peer->wake);
    return view;
}

void rumor_peer_wait(rumor_peer *peer, uint64_t timeout_ms) {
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

rumor_cluster_snapshot *rumor_peer_snapshot(rumor_peer *peer) {
    uv_mutex_lock(&peer->core_lock);
    rumor_cluster_snapshot *snapshot = rumor_core_snapshot(peer->core);
    uv_mutex_unlock(&peer->core_lock);
    return snapshot;
}

rumor_status rumor_peer_check(rumor_peer *peer, rumor_error *err) {
    uv_mutex_lock(&peer->mail.lock);
    rumor_error found = peer->mail.revocation;
    uv_mutex_unlock(&peer->mail.lock);
    if (found.status != RUMOR_OK)
        *err = found;
    return found.status;
}

void rumor_peer_watch(rumor_peer *peer) {
    uv_mutex_lock(&peer->core_lock);
    rumor_core_watch(peer->core);
    uv_mutex_unlock(&peer->core_lock);
}

void rumor_peer_add_invitees_seed(rumor_peer *peer, const char *address) {
    rumor_loop_mail(peer, &(rumor_letter){.event.kind = RUMOR_EVENT_INVITEES_SEED},
                    rumor_span_of(address));
}

void rumor_peer_revoke(rumor_peer *peer, rumor_span list, bool is_news) {
    rumor_loop_mail(
        peer,
        &(rumor_letter){.event.kind = is_news ? RUMOR_EVENT_REVOKE : RUMOR_EVENT_RECALL_REVOKED},
        list);
}

rumor_span rumor_peer_revocations(rumor_peer *peer) {
    uv_mutex_lock(&peer->core_lock);
    rumor_span list = rumor_core_revocations(peer->core);
    uv_mutex_unlock(&peer->core_lock);
    return list;
}

char *rumor_peer_memory(rumor_peer *peer, size_t *size) {
    uv_mutex_lock(&peer->core_lock);
    rumor_work work = rumor_loop_latest_work(peer);
    char *memory = rumor_core_memory(peer->core, &work, size);
    uv_mutex_unlock(&peer->core_lock);
    return memory;
}

rumor_roll *rumor_peer_roll(rumor_peer *peer) {
    uv_mutex_lock(&peer->core_lock);
    rumor_roll *roll = rumor_core_roll(peer->core);
    uv_mutex_unlock(&peer->core_lock);
    return roll;
}
