#include "node/run/gathering.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "base/clock.h"
#include "base/text.h"
#include "base/util.h"

enum {
    LOOK_MS = 250,
    GRACE_S = 5,     /* Without --wait-for, for one more site after each that comes. */
    SILENT_S = 15,   /* A waiting site answers every second or two. */
    PATIENCE_S = 120 /* Time enough to copy a key and start the next machine. */
};

typedef struct {
    uint64_t id, wait_for;
    char name[RUMOR_MAX_NAME + 1];
    json_t *answer;
    double heard_s;
} site;

typedef struct {
    rumor_node *node;
    json_t *request;
    char *text; /* Of the request. */
    size_t count;
    site sites[RUMOR_MAX_POOLED_SITES - 1]; /* The others. */
    double changed_s;
    bool has_warned_of_wait, has_warned_of_seed;
} gathering;

static json_int_t digest_of(rumor_span request) {
    return (json_int_t)(rumor_digest(request.data, request.size) >> 1);
}

/* A site that cannot report still answers, so that it gets the job and learns what is amiss. */
static rumor_status answer(rumor_node *node, rumor_span text, rumor_error *err) {
    json_t *request = json_loadb(text.data, text.size, 0, NULL), *report = json_null();
    rumor_error why;
    if (node->settings.dp_epsilon == 0 &&
        rumor_data_report(node->data, request, &report, &why) != RUMOR_OK)
        rumor_log_warn(node->log, "this site cannot give the founder its statistics: %s",
                       why.message);
    else
        rumor_log_say(node->log, "the founder is waiting for all sites; this one has sent %s",
                      json_is_null(report) ? "no statistics, since it is private or small"
                                           : "its table's sums and counts");
    json_decref(request);
    json_t *json = json_pack("{sI sI so*}", "request", digest_of(text), "wait_for",
                             (json_int_t)node->settings.wait_for, "report", report);
    char *bytes = json ? json_dumps(json, JSON_COMPACT) : NULL;
    json_decref(json);
    if (!bytes)
        return rumor_out_of_memory(err);
    rumor_peer_answer(node->peer, rumor_span_of(bytes));
    free(bytes);
    return RUMOR_OK;
}

/* A site that has restarted has a new id, but its name and its answer are as they were. */
static site *find_site(gathering *g, const rumor_hearing *heard, const json_t *json) {
    for (site *s = g->sites; s < g->sites + g->count; s++)
        if (s->id == heard->author ||
            (!strcmp(s->name, heard->name) && json_equal(s->answer, json)))
            return s;
    return NULL;
}

static void take_answer(gathering *g, const rumor_hearing *heard) {
    json_t *json = json_loadb(heard->bytes, heard->size, JSON_REJECT_DUPLICATES, NULL);
    site *s = find_site(g, heard, json);
    if (json_integer_value(json_object_get(json, "request")) != digest_of(rumor_span_of(g->text)) ||
        (!s && g->count == RUMOR_COUNT(g->sites))) {
        json_decref(json);
        return;
    }
    if (s) {
        json_decref(s->answer);
    } else {
        s = &g->sites[g->count++];
        g->changed_s = rumor_seconds();
        rumor_log_say(g->node->log, "%s is here, which makes %zu sites", heard->name, g->count + 1);
    }
    uint64_t wait_for = (uint64_t)json_integer_value(json_object_get(json, "wait_for"));
    *s = (site){.id = heard->author,
                .wait_for = wait_for <= RUMOR_MAX_MEMBERS ? wait_for : 0,
                .answer = json,
                .heard_s = rumor_seconds()};
    memcpy(s->name, heard->name, sizeof s->name);
}

/* `g` is NULL for a node that only answers. */
static rumor_status hear(rumor_node *node, gathering *g, rumor_error *err) {
    rumor_status status = RUMOR_OK;
    for (rumor_hearing *heard; status == RUMOR_OK && (heard = rumor_peer_hear(node->peer));
         free(heard)) {
        if (heard->is_request)
            status = answer(node, (rumor_span){heard->bytes, heard->size}, err);
        else if (g)
            take_answer(g, heard);
    }
    return status;
}

rumor_status rumor_gathering_attend(rumor_node *node, rumor_finding *out, rumor_error *err) {
    enum { ANY_WHILE_MS = 60000 };
    for (;;) {
        RUMOR_TRY(rumor_peer_look_for_job(node->peer, ANY_WHILE_MS, out, err));
        if (out->kind != RUMOR_FOUND_NOTHING || rumor_peer_is_leaving(node->peer))
            return RUMOR_OK;
        RUMOR_TRY(hear(node, NULL, err));
    }
}

static bool has_all(gathering *g, uint64_t wanted) {
    double now_s = rumor_seconds();
    for (size_t i = g->count; i-- > 0;) {
        site *s = &g->sites[i];
        wanted = rumor_max(wanted, s->wait_for);
        if (now_s - s->heard_s < SILENT_S)
            continue;
        rumor_log_say(g->node->log, "%s has gone", s->name);
        json_decref(s->answer);
        *s = g->sites[--g->count];
    }
    if (g->count + 1 >= rumor_min(wanted, RUMOR_MAX_POOLED_SITES))
        return g->node->settings.wait_for || now_s - g->changed_s >= GRACE_S;
    if (!g->has_warned_of_wait && now_s - g->changed_s >= PATIENCE_S) {
        g->has_warned_of_wait = true;
        rumor_log_warn(g->node->log,
                       "only %zu of %" PRIu64 " sites are here; check that the others have this "
                       "node as their --seed, the same key, and a way through the firewall to its "
                       "port, or give a lower --wait-for",
                       g->count + 1, wanted);
    }
    return false;
}

/* As when a founder has lost its directory, and the others have gone on. */
static rumor_status check_running_job(rumor_node *node, const rumor_finding *found,
                                      rumor_error *err) {
    rumor_node_job job;
    uint64_t budget = found->budget;
    rumor_status status = rumor_job_parse(found->description, &job, err);
    if (status == RUMOR_OK)
        status = rumor_job_check(&node->settings.requested, false, &job.terms, "its", &budget, err);
    if (status == RUMOR_OK)
        status = rumor_data_bind(node->data, job.schema, err);
    rumor_job_free(&job);
    return status == RUMOR_OK ? RUMOR_OK : rumor_wrap(err, "a running cluster has another job");
}

static rumor_status pool(gathering *g, uint64_t *wait_for, rumor_error *err) {
    rumor_node *node = g->node;
    json_t *own;
    rumor_error why;
    if (rumor_data_report(node->data, g->request, &own, &why) != RUMOR_OK)
        rumor_log_warn(node->log, "%s", why.message);
    rumor_site_report reports[RUMOR_MAX_POOLED_SITES] = {
        {.site = rumor_peer_name(node->peer), .report = own}};
    for (size_t i = 0; i < g->count; i++)
        reports[i + 1] = (rumor_site_report){
            .site = g->sites[i].name, .report = json_object_get(g->sites[i].answer, "report")};
    rumor_warnings warnings = {0};
    rumor_status status =
        rumor_data_pool(node->data, g->request, reports, g->count + 1, &warnings, err);
    json_decref(own);
    for (size_t i = 0; i < warnings.count; i++)
        rumor_log_warn(node->log, "%s", warnings.lines[i]);
    uint64_t fitting = 0;
    for (size_t i = 0; i <= g->count; i++)
        fitting += reports[i].fits;
    if (fitting > *wait_for)
        rumor_log_say(node->log, "waiting for all %" PRIu64 " members", fitting);
    *wait_for = rumor_max(*wait_for, fitting);
    return status;
}

static rumor_status lead(gathering *g, uint64_t *wait_for, rumor_finding *out, rumor_error *err) {
    rumor_node *node = g->node;
    RUMOR_TRY(rumor_peer_gather(node->peer, rumor_span_of(g->text), err));
    while (!has_all(g, *wait_for)) {
        rumor_error why;
        rumor_status status = rumor_peer_look_for_job(node->peer, LOOK_MS, out, &why);
        if (rumor_peer_is_leaving(node->peer)) {
            out->kind = RUMOR_FOUND_NOTHING;
            return RUMOR_OK;
        }
        if (status == RUMOR_OK && out->kind == RUMOR_FOUND_JOB &&
            (status = check_running_job(node, out, &why)) == RUMOR_OK)
            return RUMOR_OK;
        if (status != RUMOR_OK && !g->has_warned_of_seed)
            rumor_log_warn(node->log, "%s", why.message);
        g->has_warned_of_seed |= status != RUMOR_OK;
        if (status != RUMOR_OK || out->kind != RUMOR_FOUND_NOTHING)
            RUMOR_TRY(rumor_peer_gather(node->peer, rumor_span_of(g->text), err));
        RUMOR_TRY(hear(node, g, err));
    }
    *out = (rumor_finding){.kind = RUMOR_FOUND_SELF};
    return pool(g, wait_for, err);
}

rumor_status rumor_gathering_lead(rumor_node *node, uint64_t *wait_for, rumor_finding *out,
                                  rumor_error *err) {
    gathering g = {
        .node = node, .request = rumor_data_request(node->data), .changed_s = rumor_seconds()};
    g.text = g.request ? json_dumps(g.request, JSON_COMPACT) : NULL;
    rumor_status status = g.text ? lead(&g, wait_for, out, err) : rumor_out_of_memory(err);
    for (size_t i = 0; i < g.count; i++)
        json_decref(g.sites[i].answer);
    free(g.text);
    json_decref(g.request);
    return status;
}
