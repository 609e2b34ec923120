/* `rumor relay`: a member with no data and no trainer. It serves one job after another until it is
 * stopped. */
#include <unistd.h>

#include "node/commands/commands.h"
#include "node/run/announce.h"
#include "node/run/registrar.h"
#include "node/run/signals.h"

enum { PUBLISH_MS = 1000 };

typedef struct {
    rumor_settings settings;
    rumor_access access;
    int lock;
    rumor_peer *peer;
    rumor_log *log;
    rumor_registrar *registrar;
} relay;

static void on_notice(void *context, const rumor_notice *notice) {
    rumor_log *log = ((relay *)context)->log;
    if (notice->kind == RUMOR_NOTICE_OTHER_JOB)
        rumor_log_warn(log, "%s runs another job, and a relay serves one at a time",
                       notice->address);
    else
        rumor_report_notice(log, notice);
}

static rumor_status open_relay(relay *r, const rumor_flags *flags, rumor_error *err) {
    rumor_settings *settings = &r->settings;
    bool is_unlocked = false;
    RUMOR_TRY(rumor_settings_read(flags, settings, err));
    RUMOR_TRY(rumor_access_read_flags(flags, settings, err));
    RUMOR_TRY(rumor_access_check_standing(settings, err));
    RUMOR_TRY(rumor_access_find(settings, &r->access, err));
    if (r->access.origin == RUMOR_KEY_NEW)
        return rumor_fail(err, RUMOR_BAD_INPUT,
                          "a relay needs --invite with a file from 'rumor invite', or --key-file");
    RUMOR_TRY(rumor_dir_make(settings->dir, err));
    RUMOR_TRY(rumor_dir_lock(settings->dir, &r->lock, &is_unlocked, err));
    rumor_peer_config config = rumor_access_configure(&r->access, settings);
    config.is_relay = true;
    config.context = r;
    config.notify = on_notice;
    RUMOR_TRY(rumor_peer_open(&config, &r->peer, err));
    RUMOR_TRY(rumor_log_open(settings->dir, rumor_peer_name(r->peer), &r->log, err));
    RUMOR_TRY(rumor_access_store(&r->access, settings, r->log, err));
    return rumor_registrar_open(settings->dir, &r->access, r->peer, r->log, &r->registrar, err);
}

static rumor_status serve(relay *r, rumor_error *err) {
    const rumor_summary summary = rumor_summary_blank(); /* The peer adds its bytes. */
    rumor_announce_relay(r->log, r->peer, &r->settings);
    RUMOR_TRY(rumor_peer_relay(r->peer, err));
    rumor_signals_stop(r->peer);
    while (!rumor_phase_is_over(rumor_peer_poll(r->peer, &(rumor_work){0}).phase)) {
        rumor_peer_publish(r->peer, &summary);
        rumor_peer_wait(r->peer, PUBLISH_MS);
    }
    RUMOR_TRY(rumor_peer_check(r->peer, err));
    rumor_report_relay_done(r->log, rumor_peer_traffic(r->peer));
    return RUMOR_OK;
}

rumor_status rumor_relay(const rumor_flags *flags, rumor_error *err) {
    relay r = {.lock = -1};
    rumor_signals_prepare();
    rumor_status status = open_relay(&r, flags, err);
    if (status == RUMOR_OK)
        status = serve(&r, err);
    rumor_signals_stop(NULL);
    rumor_registrar_close(r.registrar);
    rumor_peer_close(r.peer);
    if (status != RUMOR_OK && r.log)
        rumor_report_error(r.log, err);
    rumor_log_close(r.log);
    if (r.lock >= 0)
        close(r.lock);
    return status;
}
