/* node/watch/chart.h: what `rumor plot` draws: a panel for each figure, and in each a curve for
 * each log, over the samples that the whole cluster had seen. */
#pragma once

#include <stdbool.h>
#include <stdio.h>

#include "node/watch/curve.h"
#include "node/watch/terminal.h"
#include "node/watch/words.h"

enum { RUMOR_PLOTTED = 5 };

typedef struct {
    const char *event, *field; /* In the log. */
    const char *title;
    bool is_share;
} rumor_plotted;

extern const rumor_plotted rumor_plotted_figures[RUMOR_PLOTTED];

/* One log. */
typedef struct {
    char name[128]; /* Clean text. */
    rumor_curve curves[RUMOR_PLOTTED];
} rumor_trace;

/* Ticks lie at low + i * step, for i from 0 to `steps`. */
typedef struct {
    double low, step;
    unsigned steps;
} rumor_axis;

typedef struct {
    size_t figure; /* Which of a trace's curves. */
    char title[96];
    rumor_axis x, y;
} rumor_panel;

typedef struct {
    const rumor_trace *traces;
    size_t trace_count;
    rumor_panel panels[RUMOR_PLOTTED]; /* Those with something to show. */
    size_t panel_count;
} rumor_chart;

rumor_chart rumor_chart_plan(const rumor_trace *traces, size_t count); /* Borrows `traces`. */

/* From 0 to 1 along the axis, and beyond those for a value that is off it. */
double rumor_axis_place(const rumor_axis *axis, double value);
rumor_words rumor_panel_x_label(const rumor_panel *panel, unsigned tick);
rumor_words rumor_panel_y_label(const rumor_panel *panel, unsigned tick);

void rumor_chart_print(const rumor_chart *chart, const rumor_terminal *terminal);
void rumor_chart_write_svg(const rumor_chart *chart, FILE *out);
