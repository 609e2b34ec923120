#include "node/watch/chart.h"

#include <math.h>
#include <string.h>

#include "base/text.h"
#include "base/util.h"

const rumor_plotted rumor_plotted_figures[RUMOR_PLOTTED] = {
    {.event = "progress", .field = "loss", .title = "training loss"},
    {.event = "eval", .field = "eval_loss", .title = "evaluation loss"},
    {.event = "eval", .field = "accuracy", .title = "accuracy", .is_share = true},
    {.event = "eval", .field = "rmse", .title = "rmse"},
    {.event = "progress", .field = "disagreement", .title = "disagreement"},
};

typedef struct {
    double low, high; /* low > high while it is empty. */
} range;

static const range empty = {INFINITY, -INFINITY};

static void widen(range *r, double value) {
    *r = (range){fmin(r->low, value), fmax(r->high, value)};
}

/* Covers the range in at most five round steps. */
static rumor_axis axis_over(range r) {
    static const double multiples[] = {1, 2, 5, 10, 20};
    double span = fmax(r.high - r.low, fmax(fabs(r.high) / 100, 1e-9));
    double unit = pow(10, floor(log10(span / 5)));
    for (size_t i = 0;; i++) {
        double step = unit * multiples[i], first = floor(r.low / step + 1e-9);
        double steps = fmax(1, ceil(r.high / step - 1e-9) - first);
        if (steps <= 5 || i + 1 == RUMOR_COUNT(multiples))
            return (rumor_axis){.low = first * step, .step = step, .steps = (unsigned)steps};
    }
}

static range values_from(const rumor_chart *chart, size_t figure, double from_x) {
    range values = empty;
    for (size_t t = 0; t < chart->trace_count; t++) {
        const rumor_curve *curve = &chart->traces[t].curves[figure];
        for (size_t i = 0; i < curve->count; i++)
            if (curve->points[i].x >= from_x || i + 2 >= curve->count)
                widen(&values, curve->points[i].y);
    }
    return values;
}

static void write_title(const rumor_chart *chart, rumor_panel *panel) {
    const rumor_plotted *figure = &rumor_plotted_figures[panel->figure];
    rumor_wording *wording = figure->is_share ? rumor_words_percent : rumor_words_number;
    range latest = empty;
    for (size_t t = 0; t < chart->trace_count; t++)
        if (chart->traces[t].curves[panel->figure].count)
            widen(&latest, chart->traces[t].curves[panel->figure].latest);
    rumor_words low = wording(latest.low), high = wording(latest.high);
    snprintf(panel->title, sizeof panel->title, "%s: %s", figure->title, low.text);
    if (strcmp(low.text, high.text) != 0)
        rumor_text_append(panel->title, sizeof panel->title, " to %s", high.text);
}

rumor_chart rumor_chart_plan(const rumor_trace *traces, size_t count) {
    rumor_chart chart = {.traces = traces, .trace_count = count};
    range samples = {0, 1};
    for (const rumor_trace *trace = traces; trace < traces + count; trace++)
        for (const rumor_curve *c = trace->curves; c < trace->curves + RUMOR_PLOTTED; c++)
            if (c->count)
                widen(&samples, c->points[c->count - 1].x);
    for (size_t figure = 0; figure < RUMOR_PLOTTED; figure++) {
        /* An untrained model's figures would flatten the rest, so they may lie off the panel. */
        range values = values_from(&chart, figure, samples.high / 100);
        if (values.low > values.high)
            continue;
        rumor_panel *panel = &chart.panels[chart.panel_count++];
        *panel = (rumor_panel){.figure = figure, .x = axis_over(samples), .y = axis_over(values)};
        write_title(&chart, panel);
    }
    return chart;
}

double rumor_axis_place(const rumor_axis *axis, double value) {
    return (value - axis->low) / (axis->step * axis->steps);
}

rumor_words rumor_panel_x_label(const rumor_panel *panel, unsigned tick) {
    return rumor_words_count(panel->x.low + tick * panel->x.step);
}

rumor_words rumor_panel_y_label(const rumor_panel *panel, unsigned tick) {
    bool is_share = rumor_plotted_figures[panel->figure].is_share;
    rumor_words label;
    snprintf(label.text, sizeof label.text, is_share ? "%.4g%%" : "%.5g",
             (panel->y.low + tick * panel->y.step) * (is_share ? 100 : 1));
    return label;
}
