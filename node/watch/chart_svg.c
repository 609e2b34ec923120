/* A chart as one SVG image, in the light or dark colours that its viewer prefers. */
#include <math.h>
#include <string.h>

#include "base/util.h"
#include "node/watch/chart.h"

enum {
    PANEL_WIDTH = 480,
    PANEL_HEIGHT = 300,
    LEFT = 64, /* Of the plot, within its panel. */
    TOP = 44,
    WIDTH = 392,
    HEIGHT = 208,
    LEGEND_LINE = 22,
    LETTER = 7, /* About the width of one. */
};

static const char style[] =
    "<style>\n"
    "text{font:12px system-ui,sans-serif;fill:#667085}\n"
    ".title{font-size:14px;font-weight:600;fill:#101828}\n"
    ".paper{fill:#fff}.grid{stroke:#e7eaf0}\n"
    "polyline{fill:none;stroke-width:1.8;stroke-linejoin:round;stroke-linecap:round}\n"
    "@media(prefers-color-scheme:dark){\n"
    "text{fill:#8d97a8}.title{fill:#e8ecf3}.paper{fill:#151a23}.grid{stroke:#262e3c}}\n"
    "</style>\n";

static const char *colour_of(size_t trace) {
    static const char *const colours[] = {"#3b82f6", "#f59e0b", "#10b981", "#ec4899",
                                          "#8b5cf6", "#06b6d4", "#ef4444", "#84cc16"};
    return colours[trace % RUMOR_COUNT(colours)];
}

static void write_escaped(FILE *out, const char *text) {
    for (; *text; text++) {
        if (!strncmp(text, "\xef\xbf\xbe", 3) || !strncmp(text, "\xef\xbf\xbf", 3)) {
            fputc('?', out); /* XML has no way to write U+FFFE and U+FFFF. */
            text += 2;
        } else if (strchr("<>&", *text)) {
            fprintf(out, "&#%d;", *text);
        } else {
            fputc(*text, out);
        }
    }
}

static void write_axes(FILE *out, const rumor_panel *panel) {
    for (unsigned tick = 0; tick <= panel->y.steps; tick++) {
        unsigned y = HEIGHT - HEIGHT * tick / panel->y.steps;
        fprintf(out, "<path class='grid' d='M0 %u.5h%d'/>", y, WIDTH);
        fprintf(out, "<text x='-8' y='%u' text-anchor='end'>%s</text>\n", y + 4,
                rumor_panel_y_label(panel, tick).text);
    }
    for (unsigned tick = 0; tick <= panel->x.steps; tick++)
        fprintf(out, "<text x='%u' y='%d' text-anchor='middle'>%s</text>\n",
                WIDTH * tick / panel->x.steps, HEIGHT + 18, rumor_panel_x_label(panel, tick).text);
    fprintf(out, "<text x='%d' y='%d' text-anchor='middle'>cluster samples</text>\n", WIDTH / 2,
            HEIGHT + 36);
}

static void write_curve(FILE *out, const rumor_panel *panel, const rumor_curve *curve,
                        const char *colour) {
    double x = 0, y = 0;
    fprintf(out, "<polyline clip-path='url(#plot)' stroke='%s' points='", colour);
    for (size_t i = 0; i < curve->count; i++) {
        x = WIDTH * rumor_axis_place(&panel->x, curve->points[i].x);
        y = HEIGHT * (1 - fmax(-99, fmin(99, rumor_axis_place(&panel->y, curve->points[i].y))));
        fprintf(out, "%s%.1f,%.1f", i ? " " : "", x, y);
    }
    fprintf(out, "'/><circle cx='%.1f' cy='%.1f' r='3' fill='%s'/>\n", x, y, colour);
}

/* Returns the number of lines. With no `out` it only counts them. */
static size_t write_legend(FILE *out, const rumor_chart *chart, size_t top, size_t width) {
    size_t x = LEFT, lines = 1;
    for (size_t t = 0; t < chart->trace_count; t++) {
        size_t needed = LETTER * rumor_terminal_width(chart->traces[t].name) + 36;
        if (x > LEFT && x + needed > width) {
            x = LEFT;
            lines++;
        }
        size_t y = top + lines * LEGEND_LINE - 8;
        if (out) {
            fprintf(out, "<circle cx='%zu' cy='%zu' r='5' fill='%s'/>", x, y - 4, colour_of(t));
            fprintf(out, "<text class='name' x='%zu' y='%zu'>", x + 10, y);
            write_escaped(out, chart->traces[t].name);
            fputs("</text>\n", out);
        }
        x += needed;
    }
    return lines;
}

void rumor_chart_write_svg(const rumor_chart *chart, FILE *out) {
    size_t width = PANEL_WIDTH * rumor_min(chart->panel_count, 2);
    size_t legend_top = PANEL_HEIGHT * ((chart->panel_count + 1) / 2);
    size_t height = legend_top + LEGEND_LINE * write_legend(NULL, chart, legend_top, width) + 10;
    fprintf(out,
            "<svg xmlns='http://www.w3.org/2000/svg' width='%zu' height='%zu' "
            "viewBox='0 0 %zu %zu'>\n%s<rect class='paper' width='100%%' height='100%%'/>\n"
            "<clipPath id='plot'><rect x='-2' y='-2' width='%d' height='%d'/></clipPath>\n",
            width, height, width, height, style, WIDTH + 4, HEIGHT + 4);
    for (size_t i = 0; i < chart->panel_count; i++) {
        const rumor_panel *panel = &chart->panels[i];
        fprintf(out, "<g transform='translate(%zu %zu)'>\n<text class='title' y='-16'>%s</text>\n",
                i % 2 * PANEL_WIDTH + LEFT, i / 2 * PANEL_HEIGHT + TOP, panel->title);
        write_axes(out, panel);
        for (size_t t = 0; t < chart->trace_count; t++)
            if (chart->traces[t].curves[panel->figure].count)
                write_curve(out, panel, &chart->traces[t].curves[panel->figure], colour_of(t));
        fputs("</g>\n", out);
    }
    write_legend(out, chart, legend_top, width);
    fputs("</svg>\n", out);
}
