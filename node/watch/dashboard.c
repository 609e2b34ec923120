#include "node/watch/dashboard.h"

#include <stdlib.h>
#include <string.h>
#include <uv.h>

#include "base/clock.h"
#include "node/system/log.h"
#include "node/watch/history.h"
#include "node/watch/http.h"
#include "node/watch/metrics.h"
#include "node/watch/overview.h"

extern const unsigned char rumor_page[]; /* The build joins it from the files in page/. */

struct rumor_dashboard {
    rumor_peer *peer;
    rumor_http *http;
    double opened_s;

    uv_mutex_t lock; /* For the rest. */
    char job[512];
    rumor_alert alerts[RUMOR_ALERT_KINDS];
    rumor_history history;
};

static json_t *fresh_overview(const rumor_dashboard *dashboard) {
    rumor_cluster_snapshot *snapshot = rumor_peer_snapshot(dashboard->peer);
    json_t *overview = snapshot ? rumor_overview(snapshot) : NULL;
    free(snapshot);
    return overview;
}

/* Takes `json`. */
static bool write_json(json_t *json, FILE *body) {
    char *text = rumor_overview_text(json);
    bool is_written = text && fprintf(body, "%s\n", text) > 0;
    free(text);
    json_decref(json);
    return is_written;
}

static bool write_page(void *dashboard, FILE *body) {
    (void)dashboard;
    return fputs((const char *)rumor_page, body) >= 0;
}

static bool write_page_data(void *context, FILE *body) {
    rumor_dashboard *dashboard = context;
    json_t *overview = fresh_overview(dashboard), *warnings = json_array();
    uv_mutex_lock(&dashboard->lock);
    for (size_t i = 0; i < RUMOR_ALERT_KINDS; i++)
        if (*dashboard->alerts[i].advice)
            json_array_append_new(warnings, rumor_json_text(dashboard->alerts[i].advice));
    json_t *data =
        json_pack("{so so so sf so}", "status", overview, "job", rumor_json_text(dashboard->job),
                  "warnings", warnings, "now", rumor_seconds() - dashboard->opened_s, "traces",
                  rumor_history_json(&dashboard->history));
    uv_mutex_unlock(&dashboard->lock);
    return write_json(data, body);
}

static bool write_status(void *dashboard, FILE *body) {
    return write_json(fresh_overview(dashboard), body);
}

static bool write_metrics(rumor_dashboard *dashboard, bool of_all, FILE *body) {
    json_t *overview = fresh_overview(dashboard);
    if (!overview)
        return false;
    uv_mutex_lock(&dashboard->lock);
    rumor_metrics_write(body, overview, of_all, dashboard->alerts);
    uv_mutex_unlock(&dashboard->lock);
    json_decref(overview);
    return true;
}

static bool write_own_metrics(void *dashboard, FILE *body) {
    return write_metrics(dashboard, false, body);
}

static bool write_all_metrics(void *dashboard, FILE *body) {
    return write_metrics(dashboard, true, body);
}

/* Whatever the phase: restarting a node helps it neither to find its seeds nor to save its model.
 */
static bool write_health(void *dashboard, FILE *body) {
    (void)dashboard;
    return fputs("ok\n", body) >= 0;
}

static const char prometheus_text[] = "text/plain; version=0.0.4; charset=utf-8";

static const rumor_http_route routes[] = {
    {"/", "text/html; charset=utf-8", write_page},
    {"/page.json", "application/json", write_page_data},
    {"/status", "application/json", write_status},
    {"/metrics", prometheus_text, write_own_metrics},
    {"/metrics/all", prometheus_text, write_all_metrics},
    {"/healthz", "text/plain; charset=utf-8", write_health},
    {0},
};

rumor_status rumor_dashboard_open(const char *where, rumor_peer *peer, rumor_dashboard **out,
                                  rumor_error *err) {
    rumor_dashboard *dashboard = *out = calloc(1, sizeof *dashboard);
    if (!dashboard)
        return rumor_out_of_memory(err);
    dashboard->peer = peer;
    dashboard->opened_s = rumor_seconds();
    uv_mutex_init(&dashboard->lock);
    rumor_status status = rumor_http_open(where, routes, dashboard, &dashboard->http, err);
    if (status != RUMOR_OK) {
        rumor_dashboard_close(dashboard);
        *out = NULL;
    }
    return status;
}

void rumor_dashboard_close(rumor_dashboard *dashboard) {
    if (!dashboard)
        return;
    rumor_http_close(dashboard->http);
    uv_mutex_destroy(&dashboard->lock);
    free(dashboard);
}

const char *rumor_dashboard_address(const rumor_dashboard *dashboard) {
    return rumor_http_address(dashboard->http);
}

void rumor_dashboard_record(rumor_dashboard *dashboard, const rumor_cluster_snapshot *snapshot,
                            const char *job, const rumor_alert alerts[RUMOR_ALERT_KINDS]) {
    json_t *overview = rumor_overview(snapshot);
    uv_mutex_lock(&dashboard->lock);
    snprintf(dashboard->job, sizeof dashboard->job, "%s", job);
    memcpy(dashboard->alerts, alerts, sizeof dashboard->alerts);
    rumor_history_record(&dashboard->history, overview, rumor_seconds() - dashboard->opened_s);
    uv_mutex_unlock(&dashboard->lock);
    json_decref(overview);
}
