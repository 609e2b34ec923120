/* A chart in the terminal. A cell is a Braille character of 2 x 4 dots where that can be shown and
 * the curves can be told apart; otherwise it is its curve's letter. */
#include <math.h>
#include <string.h>

#include "base/util.h"
#include "node/watch/chart.h"

enum {
    ROWS = 13,
    MOST_COLUMNS = 90,
    MARGIN = 9, /* The labels and the axis. */
    GAP = 2,
    NARROWEST = 39, /* A panel, with its margin. */
    DOTS_ACROSS = 2,
    DOTS_DOWN = 4,
};

static const double slack = 1e-4; /* Rounding may put a point on an edge this far beyond it. */

typedef struct {
    unsigned char dots;
    bool is_shared;
    size_t trace;
} cell;

typedef struct {
    const rumor_panel *panel;
    size_t columns;
    cell cells[ROWS][MOST_COLUMNS];
} canvas;

typedef struct {
    const rumor_terminal *terminal;
    bool in_braille;
} pen;

static const char *colour_of(size_t trace) {
    static const char *const colours[] = {"34", "33", "32", "35", "36", "31",
                                          "94", "93", "92", "95", "96", "91"};
    return colours[trace % RUMOR_COUNT(colours)];
}

static char letter_of(size_t trace) {
    return (char)('a' + trace % 26);
}

/* How many dots down a place on the y axis lies. The ends are in the middle of their rows. */
static long dot_row(double place) {
    return lround((1 - place) * (ROWS - 1) * DOTS_DOWN) + 1;
}

static void mark(canvas *c, size_t trace, rumor_point place) {
    static const unsigned char bits[DOTS_DOWN][DOTS_ACROSS] = {{1, 8}, {2, 16}, {4, 32}, {64, 128}};
    if (!(place.x >= 0 && place.x <= 1 + slack && place.y >= -slack && place.y <= 1 + slack))
        return;
    long x = lround(place.x * (double)(c->columns * DOTS_ACROSS - 1)), y = dot_row(place.y);
    cell *at = &c->cells[y / DOTS_DOWN][x / DOTS_ACROSS];
    at->is_shared |= at->dots && at->trace != trace;
    /* Curves that run together take turns, so that none hides the rest. */
    if (!at->dots || (size_t)(x / DOTS_ACROSS) % (trace + 1) == 0)
        at->trace = trace;
    at->dots |= bits[y % DOTS_DOWN][x % DOTS_ACROSS];
}

static rumor_point place_of(const rumor_panel *panel, rumor_point point) {
    return (rumor_point){rumor_axis_place(&panel->x, point.x),
                         rumor_axis_place(&panel->y, point.y)};
}

/* Slides `end` along the line to `other` until it is at the panel's height. */
static rumor_point clipped(rumor_point end, rumor_point other) {
    double y = fmax(0, fmin(1, end.y));
    if (y == end.y || other.y == end.y)
        return end;
    return (rumor_point){end.x + (other.x - end.x) * (y - end.y) / (other.y - end.y), y};
}

static void draw(canvas *c, size_t trace, const rumor_curve *curve) {
    enum { MARKS = MOST_COLUMNS * DOTS_ACROSS }; /* Leaves no gap in the longest line. */
    for (size_t i = 0; i < curve->count; i++) {
        rumor_point a = place_of(c->panel, curve->points[i ? i - 1 : 0]),
                    b = place_of(c->panel, curve->points[i]);
        if (fmin(a.y, b.y) > 1 + slack || fmax(a.y, b.y) < -slack)
            continue;
        rumor_point from = clipped(a, b), to = clipped(b, a);
        for (int m = 0; m <= MARKS; m++)
            mark(c, trace,
                 (rumor_point){from.x + (to.x - from.x) * m / MARKS,
                               from.y + (to.y - from.y) * m / MARKS});
    }
}

static void print_cell(const pen *p, const cell *at) {
    char text[4] = " ";
    if (at->dots && p->in_braille) /* U+2800 plus the dots, in UTF-8. */
        snprintf(text, sizeof text, "\xe2%c%c", 0xa0 | at->dots >> 6, 0x80 | (at->dots & 0x3f));
    else if (at->dots)
        text[0] = (char)(at->is_shared ? '*' : letter_of(at->trace));
    rumor_terminal_print(p->terminal, at->dots ? colour_of(at->trace) : NULL, text);
}

static void print_row(const pen *p, const canvas *c, size_t row) {
    rumor_words label = {""};
    for (unsigned tick = 0; tick <= c->panel->y.steps; tick++)
        if ((size_t)dot_row((double)tick / c->panel->y.steps) / DOTS_DOWN == row)
            label = rumor_panel_y_label(c->panel, tick);
    printf("%*s ", MARGIN - 2, label.text);
    rumor_terminal_print(p->terminal, "2",
                         p->in_braille ? (*label.text ? "┤" : "│") : (*label.text ? "+" : "|"));
    for (size_t column = 0; column < c->columns; column++)
        print_cell(p, &c->cells[row][column]);
}

static void print_x_labels(const canvas *c) {
    char line[MOST_COLUMNS + 1] = "";
    memset(line, ' ', c->columns);
    size_t free_to = c->columns; /* From the right, so that the last label always fits. */
    for (unsigned tick = c->panel->x.steps + 1; tick--;) {
        rumor_words label = rumor_panel_x_label(c->panel, tick);
        size_t length = strlen(label.text), centre = (c->columns - 1) * tick / c->panel->x.steps;
        size_t start = rumor_min(rumor_excess(centre, length / 2), c->columns - length);
        if (start + length <= free_to) {
            memcpy(line + start, label.text, length);
            free_to = rumor_excess(start, 1);
        }
    }
    printf("%*s%s", MARGIN, "", line);
}

static void print_line(const pen *p, const canvas *c, size_t line) {
    if (line == 0) {
        char title[MARGIN + MOST_COLUMNS + 1];
        int width = (int)(MARGIN + c->columns);
        snprintf(title, sizeof title, "%-*.*s", width, width, c->panel->title);
        rumor_terminal_print(p->terminal, "1", title);
    } else if (line <= ROWS) {
        print_row(p, c, line - 1);
    } else {
        print_x_labels(c);
    }
}

static void print_legend(const pen *p, const rumor_chart *chart) {
    size_t used = 0;
    for (size_t t = 0; t < chart->trace_count; t++) {
        size_t width = rumor_terminal_width(chart->traces[t].name) + 5;
        if (used && used + width > p->terminal->columns) {
            putchar('\n');
            used = 0;
        }
        used += width;
        rumor_terminal_print(p->terminal, colour_of(t),
                             p->in_braille ? "━" : (char[]){letter_of(t), '\0'});
        printf(" %s   ", chart->traces[t].name);
    }
    printf("\nover the cluster's samples%s\n",
           p->in_braille || chart->trace_count == 1 ? "" : "; * is where curves meet");
}

void rumor_chart_print(const rumor_chart *chart, const rumor_terminal *terminal) {
    pen p = {terminal, terminal->has_unicode && (terminal->has_colour || chart->trace_count == 1)};
    size_t abreast = terminal->columns >= 2 * NARROWEST + GAP && chart->panel_count > 1 ? 2 : 1;
    size_t width = rumor_clamp(rumor_excess(terminal->columns, GAP) / abreast, NARROWEST,
                               MARGIN + MOST_COLUMNS);
    for (size_t first = 0; first < chart->panel_count; first += abreast) {
        canvas canvases[2];
        size_t count = rumor_min(abreast, chart->panel_count - first);
        for (size_t i = 0; i < count; i++) {
            canvases[i] = (canvas){.panel = &chart->panels[first + i], .columns = width - MARGIN};
            for (size_t t = 0; t < chart->trace_count; t++)
                draw(&canvases[i], t, &chart->traces[t].curves[canvases[i].panel->figure]);
        }
        for (size_t line = 0; line < ROWS + 2; line++) {
            for (size_t i = 0; i < count; i++) {
                printf("%*s", i ? GAP : 0, "");
                print_line(&p, &canvases[i], line);
            }
            putchar('\n');
        }
        putchar('\n');
    }
    print_legend(&p, chart);
}
