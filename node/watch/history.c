#include "node/watch/history.h"

#include <stdio.h>

#include "node/watch/fields.h"
#include "node/watch/overview.h"

typedef struct rumor_history_node trace;

enum { SILENT_S = 60 };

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
        *t = (trace){.heard_s = now_s, .sent = NAN};
        snprintf(t->name, sizeof t->name, "%s", name);
    }
    return t;
}

static void record_node(rumor_history *history, const json_t *node, double now_s) {
    double heard_s = now_s - rumor_field_number(node, "age_seconds");
    trace *t = rumor_overview_is_live(node) && heard_s >= 0
                   ? find_trace(history, rumor_field_text(node, "name"), now_s)
                   : NULL;
    if (!t || (!isnan(t->sent) && heard_s < t->heard_s + 0.5)) /* Those are the same figures. */
        return;
    bool is_training = rumor_field_is(node, "phase", "training");
    for (size_t i = 0; i < RUMOR_HISTORY_CURVES; i++) {
        rumor_curve *curve = &t->curves[i];
        double value = rumor_field_number(node, figures[i].field);
        if (figures[i].kept == RATE)
            value = (value - t->sent) / (heard_s - t->heard_s); /* Negative after a restart. */
        bool is_news = figures[i].kept != EACH_CHANGE || !curve->count || value != curve->latest;
        if (is_training && is_news && (figures[i].kept != RATE || value >= 0))
            rumor_curve_add(curve, heard_s, value);
    }
    t->heard_s = heard_s;
    t->sent = rumor_field_number(node, "bytes_sent");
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
