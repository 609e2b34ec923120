/* `rumor plot`: from logs to a chart. */
#include <dirent.h>
#include <errno.h>
#include <stdlib.h>

#include "base/text.h"
#include "base/util.h"
#include "node/commands/commands.h"
#include "node/system/files.h"
#include "node/watch/chart.h"
#include "node/watch/fields.h"
#include "node/watch/replay.h"

enum { MOST_LOGS = 256 };

typedef struct {
    rumor_trace traces[MOST_LOGS];
    char places[MOST_LOGS][sizeof(rumor_trace){0}.name]; /* The end of each one's path. */
    size_t count;
} collection;

static void read_event(void *context, const json_t *event) {
    rumor_trace *trace = context;
    snprintf(trace->name, sizeof trace->name, "%s", rumor_field_text(event, "node"));
    for (size_t i = 0; i < RUMOR_PLOTTED; i++)
        if (rumor_field_is(event, "event", rumor_plotted_figures[i].event))
            rumor_curve_add(&trace->curves[i], rumor_field_number(event, "cluster_samples"),
                            rumor_field_number(event, rumor_plotted_figures[i].field));
}

static rumor_status add_log(collection *logs, const char *place, const char *path,
                            rumor_error *err) {
    if (logs->count == MOST_LOGS)
        return rumor_fail(err, RUMOR_BAD_INPUT, "more than %d logs", MOST_LOGS);
    size_t room = sizeof logs->places[0];
    snprintf(logs->places[logs->count], room, "%s", place + rumor_excess(strlen(place), room - 1));
    return rumor_log_replay(path, read_event, &logs->traces[logs->count++], err);
}

static rumor_status add_logs_within(collection *logs, const char *dir, rumor_error *err) {
    struct dirent **entries;
    int count = scandir(dir, &entries, NULL, versionsort);
    if (count < 0)
        return rumor_fail(err, RUMOR_BAD_INPUT, "%s: %s", dir, strerror(errno));
    size_t before = logs->count;
    rumor_status status = RUMOR_OK;
    for (int i = 0; i < count; i++) {
        rumor_path child = rumor_path_in(dir, entries[i]->d_name);
        rumor_path log = rumor_log_path(child.text);
        if (status == RUMOR_OK && *entries[i]->d_name != '.' && rumor_path_exists(log.text))
            status = add_log(logs, child.text, log.text, err);
        free(entries[i]);
    }
    free(entries);
    if (status == RUMOR_OK && logs->count == before)
        return rumor_fail(err, RUMOR_BAD_INPUT,
                          "%s: no log.jsonl in it or in its folders; give a node's --dir", dir);
    return status;
}

/* A log, a state directory, or a folder of those such as the demo's. */
static rumor_status add_place(collection *logs, const char *place, rumor_error *err) {
    if (!rumor_path_is_folder(place))
        return add_log(logs, place, place, err);
    rumor_path log = rumor_log_path(place);
    return rumor_path_exists(log.text) ? add_log(logs, place, log.text, err)
                                       : add_logs_within(logs, place, err);
}

/* Runs on one machine share a name, and are then told apart by their paths. */
static void name_traces(collection *logs) {
    bool by_path = false;
    for (size_t i = 0; i < logs->count; i++) {
        by_path |= !*logs->traces[i].name;
        for (size_t j = 0; j < i; j++)
            by_path |= !strcmp(logs->traces[i].name, logs->traces[j].name);
    }
    for (size_t i = 0; i < logs->count; i++) {
        if (by_path)
            memcpy(logs->traces[i].name, logs->places[i], sizeof logs->places[i]);
        rumor_text_clean(logs->traces[i].name);
    }
}

static rumor_status save_svg(const rumor_chart *chart, const char *path, rumor_error *err) {
    FILE *file = fopen(path, "we");
    if (!file)
        return rumor_fail(err, RUMOR_BAD_INPUT, "cannot write %s: %s", path, strerror(errno));
    rumor_chart_write_svg(chart, file);
    bool failed = ferror(file);
    if (fclose(file) || failed)
        return rumor_fail(err, RUMOR_FAILED, "cannot write %s: %s", path, strerror(errno));
    return RUMOR_OK;
}

static rumor_status plot(collection *logs, const rumor_flags *flags, rumor_error *err) {
    const char *dir = flags->values[RUMOR_FLAG_DIR], *svg = flags->values[RUMOR_FLAG_SVG];
    if (!flags->word_count || flags->sources[RUMOR_FLAG_DIR] == RUMOR_FROM_LINE)
        RUMOR_TRY(add_place(logs, dir ? dir : RUMOR_DEFAULT_DIR, err));
    for (size_t i = 0; i < flags->word_count; i++)
        RUMOR_TRY(add_place(logs, flags->words[i], err));
    name_traces(logs);
    rumor_chart chart = rumor_chart_plan(logs->traces, logs->count);
    if (!chart.panel_count)
        return rumor_fail(err, RUMOR_BAD_INPUT, "%s: no progress or eval events to plot",
                          logs->places[0]);
    if (svg && strcmp(svg, "-") != 0)
        return save_svg(&chart, svg, err);
    rumor_terminal terminal = rumor_terminal_of_stdout();
    if (svg)
        rumor_chart_write_svg(&chart, stdout);
    else
        rumor_chart_print(&chart, &terminal);
    return RUMOR_OK;
}

rumor_status rumor_plot(const rumor_flags *flags, rumor_error *err) {
    collection *logs = calloc(1, sizeof *logs);
    rumor_status status = logs ? plot(logs, flags, err) : rumor_out_of_memory(err);
    free(logs);
    return status;
}
