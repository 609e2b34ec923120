#include "node/watch/site.h"

#include <stdlib.h>
#include <string.h>
#include <uv.h>

#include "node/clock.h"
#include "node/log.h"
#include "node/watch/history.h"
#include "node/watch/http.h"
#include "node/watch/metrics.h"
#include "node/watch/overview.h"

extern const unsigned char rumor_page[]; /* The build joins it from the files in page/. */

struct rumor_site {
    rumor_peer *peer;
    rumor_http *http;
    double opened_s;

    uv_mutex_t lock; /* For the rest. */
    char job[512];
    rumor_verdict verdicts[RUMOR_AILMENT_COUNT];
    rumor_history history;
};

static json_t *fresh_overview(const rumor_site *site) {
    rumor_picture *picture = rumor_peer_picture(site->peer);
    json_t *overview = picture ? rumor_overview(picture) : NULL;
    free(picture);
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

static bool write_page(void *site, FILE *body) {
    (void)site;
    return fputs((const char *)rumor_page, body) >= 0;
}

static bool write_page_data(void *context, FILE *body) {
    rumor_site *site = context;
    json_t *overview = fresh_overview(site), *warnings = json_array();
    uv_mutex_lock(&site->lock);
    for (size_t i = 0; i < RUMOR_AILMENT_COUNT; i++)
        if (*site->verdicts[i].advice)
            json_array_append_new(warnings, rumor_json_text(site->verdicts[i].advice));
    json_t *data =
        json_pack("{so so so sf so}", "status", overview, "job", rumor_json_text(site->job),
                  "warnings", warnings, "now", rumor_seconds() - site->opened_s, "traces",
                  rumor_history_json(&site->history));
    uv_mutex_unlock(&site->lock);
    return write_json(data, body);
}

static bool write_status(void *site, FILE *body) {
    return write_json(fresh_overview(site), body);
}

static bool write_metrics(rumor_site *site, bool of_all, FILE *body) {
    json_t *overview = fresh_overview(site);
    if (!overview)
        return false;
    uv_mutex_lock(&site->lock);
    rumor_metrics_write(body, overview, of_all, site->verdicts);
    uv_mutex_unlock(&site->lock);
    json_decref(overview);
    return true;
}

static bool write_own_metrics(void *site, FILE *body) {
    return write_metrics(site, false, body);
}

static bool write_all_metrics(void *site, FILE *body) {
    return write_metrics(site, true, body);
}

/* Whatever the phase: restarting a node helps it neither to find its seeds nor to save its model.
 */
static bool write_health(void *site, FILE *body) {
    (void)site;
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

rumor_status rumor_site_open(const char *where, rumor_peer *peer, rumor_site **out,
                             rumor_error *err) {
    rumor_site *site = *out = calloc(1, sizeof *site);
    if (!site)
        return rumor_out_of_memory(err);
    site->peer = peer;
    site->opened_s = rumor_seconds();
    uv_mutex_init(&site->lock);
    rumor_status status = rumor_http_open(where, routes, site, &site->http, err);
    if (status != RUMOR_OK) {
        rumor_site_close(site);
        *out = NULL;
    }
    return status;
}

void rumor_site_close(rumor_site *site) {
    if (!site)
        return;
    rumor_http_close(site->http);
    uv_mutex_destroy(&site->lock);
    free(site);
}

const char *rumor_site_address(const rumor_site *site) {
    return rumor_http_address(site->http);
}

void rumor_site_record(rumor_site *site, const rumor_picture *picture, const char *job,
                       const rumor_verdict verdicts[RUMOR_AILMENT_COUNT]) {
    json_t *overview = rumor_overview(picture);
    uv_mutex_lock(&site->lock);
    snprintf(site->job, sizeof site->job, "%s", job);
    memcpy(site->verdicts, verdicts, sizeof site->verdicts);
    rumor_history_record(&site->history, overview, rumor_seconds() - site->opened_s);
    uv_mutex_unlock(&site->lock);
    json_decref(overview);
}
