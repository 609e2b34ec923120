#include "node/watch/overview.h"

#include <assert.h>
#include <inttypes.h>
#include <stdlib.h>

#include "base/text.h"
#include "base/util.h"
#include "gossip/exchange/job.h"
#include "node/system/log.h"
#include "node/watch/class_scores.h"
#include "node/watch/fields.h"

typedef struct {
    const rumor_member_snapshot *entry;
    char name[RUMOR_MAX_NAME + 1]; /* Clean. */
} entry;

static bool is_live(const rumor_member_snapshot *node) {
    return node->state == RUMOR_ALIVE || node->state == RUMOR_SUSPECT;
}

bool rumor_overview_is_live(const json_t *node) {
    return rumor_field_is(node, "state", "alive") || rumor_field_is(node, "state", "suspect");
}

static int compare_entries(const void *first, const void *second) {
    const entry *a = first, *b = second;
    int order = strverscmp(a->name, b->name);
    if (!order)
        order = is_live(b->entry) - is_live(a->entry);
    return order ? order : (a->entry->id > b->entry->id) - (a->entry->id < b->entry->id);
}

static json_t *count_of(uint64_t count) {
    return json_integer((json_int_t)rumor_min(count, INT64_MAX));
}

static const char *phase_name(uint64_t phase) {
    static const char *const names[] = {
        [RUMOR_PHASE_JOINING] = "joining",     [RUMOR_PHASE_COPYING] = "copying",
        [RUMOR_PHASE_WAITING] = "waiting",     [RUMOR_PHASE_TRAINING] = "training",
        [RUMOR_PHASE_SETTLING] = "settling",   [RUMOR_PHASE_FINISHED] = "finished",
        [RUMOR_PHASE_UNSETTLED] = "unsettled", [RUMOR_PHASE_STOPPED] = "stopped",
        [RUMOR_PHASE_DIVERGED] = "diverged",   [RUMOR_PHASE_STRANDED] = "joining"};
    return phase < RUMOR_COUNT(names) ? names[phase] : NULL;
}

static json_t *describe_summary(const rumor_member_snapshot *node) {
    static const char *const agreements[] = {
        [RUMOR_AGREEMENT_HEALTHY] = "healthy", [RUMOR_AGREEMENT_POOR] = "poor"};
    const rumor_summary *summary = &node->summary;
    // clang-format off
    json_t *fields = json_pack("{ss? so so so so so so so so so so so ss? so so so so}",
        "phase", phase_name(summary->phase),
        "device", *summary->device ? rumor_json_text(summary->device) : json_null(),
        "step", count_of(summary->step),
        "samples", count_of(summary->samples),
        "samples_per_s", rumor_json_number(summary->samples_per_s),
        "loss", rumor_json_number(summary->loss),
        "lr", rumor_json_number(summary->lr),
        "eval_loss", rumor_json_number(summary->eval_loss),
        "accuracy", rumor_json_number(summary->accuracy),
        "rmse", rumor_json_number(summary->rmse),
        "eval_age_seconds", rumor_json_number(summary->eval_age_s + (double)node->age_ms / 1000),
        "disagreement", rumor_json_number(summary->disagreement),
        "agreement", agreements[summary->agreement],
        "exchanges", count_of(summary->exchanges),
        "bytes_sent", count_of(summary->bytes_sent),
        "bytes_received", count_of(summary->bytes_received),
        "age_seconds", json_real((double)node->age_ms / 1000));
    // clang-format on
    json_object_update_new(fields, rumor_site_class_scores(summary));
    if (!node->has_summary)
        for (void *at = json_object_iter(fields); at; at = json_object_iter_next(fields, at))
            json_object_iter_set_new(fields, at, json_null());
    return fields;
}

static json_t *describe_node(const rumor_member_snapshot *node, const char *name, bool is_own) {
    static const char *const states[] = {"alive", "suspect", "dead", "left"};
    json_t *fields = json_pack("{ss so ss}", "name", name, "address",
                               *node->address ? rumor_json_text(node->address) : json_null(),
                               "state", states[node->state]);
    json_object_update_new(fields, describe_summary(node));
    if (node->is_relay)
        json_object_set_new(fields, "phase", json_string("relaying"));
    else if (is_own && !node->has_summary) /* It publishes one as soon as it has its job. */
        json_object_set_new(fields, "phase", json_string(phase_name(RUMOR_PHASE_JOINING)));
    return fields;
}

/* Of nodes that share a name, all but the first have a part of their id added to it. */
static bool list_nodes(const rumor_cluster_snapshot *snapshot, json_t *overview) {
    entry *entries = calloc(snapshot->count, sizeof *entries);
    json_t *nodes = json_array(), *taken = json_object();
    bool is_whole = entries && taken;
    for (size_t i = 0; is_whole && i < snapshot->count; i++) {
        entries[i].entry = &snapshot->nodes[i];
        rumor_text_clean(memcpy(entries[i].name, snapshot->nodes[i].name, sizeof entries[i].name));
    }
    if (is_whole)
        qsort(entries, snapshot->count, sizeof *entries, compare_entries);
    for (size_t i = 0; is_whole && i < snapshot->count; i++) {
        const rumor_member_snapshot *node = entries[i].entry;
        char name[RUMOR_MAX_NAME + 24];
        snprintf(name, sizeof name, "%s", entries[i].name);
        for (uint64_t n = node->id >> 48; json_object_get(taken, name); n++)
            snprintf(name, sizeof name, "%s#%04" PRIx64, entries[i].name, n);
        if (node == snapshot->nodes)
            json_object_set_new(overview, "node", json_string(name));
        is_whole =
            !json_object_set_new(taken, name, json_true()) &&
            !json_array_append_new(nodes, describe_node(node, name, node == snapshot->nodes));
    }
    free(entries);
    json_decref(taken);
    return !json_object_set_new(overview, "nodes", nodes) && is_whole;
}

static json_t *missing_sites(const rumor_absence *absence) {
    json_t *names = json_array();
    for (size_t i = 0; i < rumor_min(absence->count, RUMOR_NAMED_SITES); i++)
        json_array_append_new(names, rumor_json_text(absence->names[i]));
    return names;
}

json_t *rumor_overview(const rumor_cluster_snapshot *snapshot) {
    assert(snapshot->count > 0);
    const rumor_summary *own = &snapshot->nodes[0].summary;
    double speed = 0, progress = own->progress, seconds_left = own->seconds_left;
    uint64_t members = 0, samples = own->cluster_samples;
    for (const rumor_member_snapshot *node = snapshot->nodes;
         node < snapshot->nodes + snapshot->count; node++) {
        if (!is_live(node) || node->is_relay)
            continue;
        members++;
        speed += node->summary.samples_per_s > 0 ? node->summary.samples_per_s : 0;
        /* A node that is not training yet knows less of these than those that are. */
        if (own->phase < RUMOR_PHASE_TRAINING && node->summary.phase == RUMOR_PHASE_TRAINING) {
            progress = node->summary.progress;
            seconds_left = node->summary.seconds_left;
            samples = rumor_max(samples, node->summary.cluster_samples);
        }
    }
    // clang-format off
    json_t *overview = json_pack("{sn so so so so so so so so so}",
        "node",
        "members", count_of(members),
        "progress", rumor_json_number(progress),
        "seconds_left", rumor_json_number(seconds_left),
        "cluster_samples", count_of(samples),
        "samples_per_s", rumor_json_number(speed),
        "all_sites", rumor_pooled_class_scores(snapshot),
        "missing", count_of(snapshot->absence.count),
        "missing_sites", missing_sites(&snapshot->absence),
        "wait", *snapshot->absence.wait ? rumor_json_text(snapshot->absence.wait) : json_null());
    // clang-format on
    if (overview && list_nodes(snapshot, overview))
        return overview;
    json_decref(overview);
    return NULL;
}

char *rumor_overview_text(const json_t *overview) {
    return json_dumps(overview, JSON_COMPACT | JSON_REAL_PRECISION(6)); /* They came as floats. */
}
