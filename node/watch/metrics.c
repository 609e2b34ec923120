#include "node/watch/metrics.h"

#include "base/util.h"
#include "node/watch/fields.h"
#include "node/watch/overview.h"

typedef struct {
    const char *name; /* A counter if it ends in _total. */
    const char *field, *help;
} metric;

static const metric of_cluster[] = {
    {"members", "members", "Members that are alive or suspect, this node included."},
    {"missing_sites", "missing", "Sites that have trained and are now away."},
    {"progress_ratio", "progress", "The share of the job's budget that is spent."},
    {"remaining_seconds", "seconds_left", "The estimated time until the budget is spent."},
    {"cluster_samples_total", "cluster_samples", "Samples trained on by all nodes."},
};

static const metric of_node[] = {
    {"steps_total", "step", "Training steps."},
    {"samples_total", "samples", "Samples trained on."},
    {"samples_per_second", "samples_per_s", "The speed of training over the last second or step."},
    {"loss", "loss", "The mean training loss over the last second or step."},
    {"learning_rate", "lr", "The learning rate of the last step."},
    {"eval_loss", "eval_loss", "The loss at the last evaluation."},
    {"accuracy_ratio", "accuracy", "A classifier's accuracy at the last evaluation."},
    {"balanced_accuracy_ratio", "balanced_accuracy", "The mean recall of a classifier's classes."},
    {"auc", "auc", "The area under a classifier's ROC curve."},
    {"rmse", "rmse", "A regression's root mean squared error at the last evaluation."},
    {"disagreement_ratio", "disagreement",
     "The distance to the last round's peers over the weights' norm."},
    {"exchanges_total", "exchanges", "Rounds taken with other members."},
    {"sent_bytes_total", "bytes_sent", "Bytes of messages sent."},
    {"received_bytes_total", "bytes_received", "Bytes of messages received."},
    {"figures_age_seconds", "age_seconds", "How old the node's figures are."},
};

static void write_header(FILE *out, const char *name, const char *help) {
    fprintf(out, "# HELP rumor_%s %s\n# TYPE rumor_%s %s\n", name, help, name,
            strstr(name, "_total") ? "counter" : "gauge");
}

/* The value is clean text, so it has no line ends. */
static void write_label(FILE *out, char before, const char *label, const char *value) {
    fprintf(out, "%c%s=\"", before, label);
    for (; *value; value++) {
        if (*value == '"' || *value == '\\')
            fputc('\\', out);
        fputc(*value, out);
    }
    fputc('"', out);
}

static void begin_sample(FILE *out, const char *name, const char *node) {
    fprintf(out, "rumor_%s", name);
    write_label(out, '{', "node", node);
}

/* A figure that is not known has no sample: NaN would spoil every sum that it went into. */
static void write_sample(FILE *out, const metric *m, const char *node, const json_t *fields) {
    const json_t *value = json_object_get(fields, m->field);
    if (!json_is_number(value))
        return;
    begin_sample(out, m->name, node);
    fprintf(out, json_is_integer(value) ? "} %.0f\n" : "} %.6g\n", json_number_value(value));
}

static void write_info(FILE *out, const json_t *node) {
    begin_sample(out, "node_info", rumor_field_text(node, "name"));
    write_label(out, ',', "device", rumor_field_text(node, "device"));
    write_label(out, ',', "phase", rumor_field_text(node, "phase"));
    fputs("} 1\n", out);
}

void rumor_metrics_write(FILE *out, const json_t *overview, bool of_all,
                         const rumor_alert alerts[RUMOR_ALERT_KINDS]) {
    const char *self = rumor_field_text(overview, "node");
    json_t *nodes = json_array(), *node;
    size_t i;
    json_array_foreach(json_object_get(overview, "nodes"), i, node) {
        if (rumor_field_is(node, "name", self) || (of_all && rumor_overview_is_live(node)))
            json_array_append(nodes, node);
    }
    for (const metric *m = of_cluster; m < of_cluster + RUMOR_COUNT(of_cluster); m++) {
        write_header(out, m->name, m->help);
        write_sample(out, m, self, overview);
    }
    write_header(out, "warning", "1 while this node has the trouble named, or else 0.");
    for (rumor_alert_kind kind = 0; kind < RUMOR_ALERT_KINDS; kind++) {
        begin_sample(out, "warning", self);
        write_label(out, ',', "kind", rumor_alert_name(kind));
        fprintf(out, "} %d\n", *alerts[kind].advice != '\0');
    }
    write_header(out, "node_info", "Always 1; the labels give the node's device and phase.");
    json_array_foreach(nodes, i, node) {
        write_info(out, node);
    }
    for (const metric *m = of_node; m < of_node + RUMOR_COUNT(of_node); m++) {
        write_header(out, m->name, m->help);
        json_array_foreach(nodes, i, node) {
            write_sample(out, m, rumor_field_text(node, "name"), node);
        }
    }
    json_decref(nodes);
}
