#include "node/run/registrar.h"

#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <uv.h>

#include "node/store/admissions.h"

enum { PERIOD_MS = 500 };

struct rumor_registrar {
    const char *dir;
    const rumor_identity *identity;
    rumor_peer *peer;
    rumor_log *log;
    uv_thread_t thread;
    uv_mutex_t lock; /* For `is_closing`. */
    uv_cond_t closed;
    bool is_closing;

    /* The thread's. */
    rumor_admissions *stored;
    off_t stored_size;
    bool is_failing;
};

static off_t size_of_file(const rumor_registrar *r) {
    struct stat about;
    return stat(rumor_admissions_path(r->dir).text, &about) ? 0 : about.st_size;
}

static rumor_status read_file(rumor_registrar *r, rumor_error *err) {
    rumor_admissions *fresh;
    r->stored_size = size_of_file(r);
    if (rumor_admissions_read(r->dir, r->identity, NULL, &fresh, err) != RUMOR_OK) {
        free(fresh);
        return err->status;
    }
    for (size_t i = 0; i < fresh->seed_count; i++)
        rumor_peer_add_invitees_seed(r->peer, fresh->seeds[i]);
    rumor_span list = {(const char *)fresh->revocations,
                       fresh->revocation_count * sizeof *fresh->revocations};
    if (list.size)
        rumor_peer_revoke(r->peer, list, r->stored != NULL);
    free(r->stored);
    r->stored = fresh;
    return RUMOR_OK;
}

static rumor_status write_news(const rumor_registrar *r, rumor_error *err) {
    rumor_span known = rumor_peer_revocations(r->peer);
    const rumor_revocation *list = (const rumor_revocation *)known.data;
    rumor_status status = RUMOR_OK;
    for (size_t i = 0; status == RUMOR_OK && i < known.size / sizeof *list; i++)
        if (r->stored->revocation_count < RUMOR_MAX_REVOCATIONS &&
            !rumor_admissions_revoke(r->stored, list[i].name))
            status = rumor_admissions_add_revocation(r->dir, &list[i], err);
    free((char *)known.data);
    return status;
}

static void reconcile(rumor_registrar *r) {
    rumor_error err;
    bool failed = (size_of_file(r) != r->stored_size && read_file(r, &err) != RUMOR_OK) ||
                  write_news(r, &err) != RUMOR_OK;
    if (failed && !r->is_failing)
        rumor_log_warn(r->log, "%s; after a restart, this node must hear of revocations again",
                       err.message);
    r->is_failing = failed;
}

static void run(void *context) {
    rumor_registrar *r = context;
    for (bool is_last = false; !is_last; reconcile(r)) {
        uv_mutex_lock(&r->lock);
        if (!r->is_closing)
            uv_cond_timedwait(&r->closed, &r->lock, (uint64_t)PERIOD_MS * 1000000);
        is_last = r->is_closing;
        uv_mutex_unlock(&r->lock);
    }
}

static void release(rumor_registrar *r) {
    uv_cond_destroy(&r->closed);
    uv_mutex_destroy(&r->lock);
    free(r->stored);
    free(r);
}

static rumor_status start(rumor_registrar *r, rumor_error *err) {
    RUMOR_TRY(read_file(r, err));
    if (r->stored->bad_line)
        rumor_log_warn(r->log, "%s:%zu is damaged or of another cluster, and is ignored",
                       rumor_admissions_path(r->dir).text, r->stored->bad_line);
    return uv_thread_create(&r->thread, run, r)
               ? rumor_fail(err, RUMOR_FAILED, "cannot start a thread")
               : RUMOR_OK;
}

rumor_status rumor_registrar_open(const char *dir, const rumor_access *access, rumor_peer *peer,
                                  rumor_log *log, rumor_registrar **out, rumor_error *err) {
    *out = NULL;
    if (access->origin == RUMOR_KEY_NONE)
        return RUMOR_OK;
    rumor_registrar *r = malloc(sizeof *r);
    if (!r)
        return rumor_out_of_memory(err);
    *r =
        (rumor_registrar){.dir = dir, .identity = &access->keys.identity, .peer = peer, .log = log};
    uv_mutex_init(&r->lock);
    uv_cond_init(&r->closed);
    rumor_status status = start(r, err);
    if (status == RUMOR_OK)
        *out = r;
    else
        release(r);
    return status;
}

void rumor_registrar_close(rumor_registrar *registrar) {
    if (!registrar)
        return;
    uv_mutex_lock(&registrar->lock);
    registrar->is_closing = true;
    uv_cond_signal(&registrar->closed);
    uv_mutex_unlock(&registrar->lock);
    uv_thread_join(&registrar->thread);
    release(registrar);
}
