#include "node/watch/history.h"

#include <stdio.h>

#include "node/watch/fields.h"
#include "node/watch/overview.h"

typedef struct rumor_history_node trace;

enum { SILENT_S = 60, RATE_S = 3 };

static const struct {
    const char *field;
    enum { EVERY_VALUE, EACH_CHANGE, RATE } kept;
} figures[RUMOR_HISTORY_CURVES] = {
    {"loss", EVERY_VALUE}, {"eval_loss", EACH_CHANGE},    {"accuracy", EACH_CHANGE},
    {"rmse", EACH_CHANGE}, {"disagreement", EVERY_VALUE}, {"samples_per_s", EVERY_VALUE},
    {"bytes_sent", RATE},
};

static trace *find_trace(rumor_history *history, const char *name, double now_s) {
    trace *vacant = NULL, *silent = NULL;
    for (trace *t = history->nodes; t < history->nodes + RUMOR_HISTORY_NODES; t++) {
        if (!strcmp(t->name, name))
            return t;
        if (!vacant && !*t->name)
            vacant = t;
        if (!silent && now_s - t->heard_s > SILENT_S)
            silent = t;
    }
    trace *t = vacant ? vacant : silent;
    if (t) {
        *t = (trace){.heard_s = -1, .sent = {NAN, NAN}};
        snprintf(t->name, sizeof t->name, "%s", name);
    }
    return t;
}

/* NaN if it is too soon to tell. A total may be a second older than the summary that carries it, so
 * a rate over one second would swing between nothing and double. */
static double take_rate(rumor_point *from, rumor_point to) {
    if (to.y == from->y || to.x < from->x + RATE_S)
        return NAN;
    double rate = to.y > from->y ? (to.y - from->y) / (to.x - from->x) : NAN; /* Or it restarted. */
    *from = to;
    return rate;
}

static void record_node(rumor_history *history, const json_t *node, double now_s) {
    double heard_s = now_s - rumor_field_number(node, "age_seconds");
    trace *t = rumor_overview_is_live(node) && heard_s >= 0
                   ? find_trace(history, rumor_field_text(node, "name"), now_s)
                   : NULL;
    if (!t || heard_s < t->heard_s + 0.5) /* Those are the same figures. */
        return;
    t->heard_s = heard_s;
    bool is_training = rumor_field_is(node, "phase", "training");
    for (size_t i = 0; i < RUMOR_HISTORY_CURVES; i++) {
        rumor_curve *curve = &t->curves[i];
        double value = rumor_field_number(node, figures[i].field);
        if (figures[i].kept == RATE)
            value = take_rate(&t->sent, (rumor_point){heard_s, value});
        bool is_new = figures[i].kept != EACH_CHANGE || !curve->count || value != curve->latest;
        if (is_training && is_new)
            rumor_curve_add(curve, heard_s, value);
    }
}

void rumor_history_record(rumor_history *history, const json_t *overview, double now_s) {
    size_t i;
    const json_t *node;
    json_array_foreach(json_object_get(overview, "nodes"), i, node) {
        record_node(history, node, now_s);
    }
}

json_t *rumor_history_json(const rumor_history *history) {
    json_t *traces = json_array();
    for (const trace *t = history->nodes; t < history->nodes + RUMOR_HISTORY_NODES && *t->name;
         t++) {
        json_t *curves = json_pack("{ss}", "name", t->name);
        for (size_t i = 0; i < RUMOR_HISTORY_CURVES; i++) {
            const rumor_curve *curve = &t->curves[i];
            json_t *points = json_array();
            for (const rumor_point *p = curve->points; p < curve->points + curve->count; p++)
                json_array_append_new(points, json_pack("[ff]", p->x, p->y));
            json_object_set_new(curves, figures[i].field, points);
        }
        json_array_append_new(traces, curves);
    }
    return traces;
}
