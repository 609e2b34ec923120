#include "node/watch/status_table.h"

#include <stdio.h>

#include "base/text.h"
#include "base/util.h"
#include "node/watch/fields.h"
#include "node/watch/overview.h"
#include "node/watch/terminal.h"
#include "node/watch/words.h"

static rumor_words words_ago(double seconds) {
    rumor_words words = rumor_words_duration(seconds);
    if (strcmp(words.text, "-") != 0)
        rumor_text_append(words.text, sizeof words.text, " ago");
    return words;
}

/* Text has no wording. A column in which no node has a value is left out. */
static const struct {
    const char *title, *field;
    rumor_wording *wording;
} columns[] = {
    {"node", "name", NULL},
    {"state", "state", NULL},
    {"device", "device", NULL},
    {"samples/s", "samples_per_s", rumor_words_count},
    {"loss", "loss", rumor_words_number},
    {"eval loss", "eval_loss", rumor_words_number},
    {"accuracy", "accuracy", rumor_words_percent},
    {"balanced", "balanced_accuracy", rumor_words_percent},
    {"auc", "auc", rumor_words_number},
    {"majority", "majority_share", rumor_words_percent},
    {"rmse", "rmse", rumor_words_number},
    {"scored", "eval_age_seconds", words_ago},
    {"disagree", "disagreement", rumor_words_number},
    {"sent", "bytes_sent", rumor_words_bytes},
    {"received", "bytes_received", rumor_words_bytes},
};

enum { COLUMNS = RUMOR_COUNT(columns), STATE_COLUMN = 1 };

typedef struct {
    char text[96];
} cell;

/* What it is doing, or how it ended, says more than "alive" or "left". */
static const char *state_of(const json_t *node) {
    const char *phase = rumor_field_text(node, "phase");
    bool has_ended = !strcmp(phase, "finished") || !strcmp(phase, "diverged");
    if ((rumor_field_is(node, "state", "alive") && *phase) ||
        (rumor_field_is(node, "state", "left") && has_ended))
        return phase;
    return rumor_field_text(node, "state");
}

static cell cell_of(const json_t *node, size_t column) {
    const char *field = columns[column].field;
    cell c = {"-"};
    if (column == STATE_COLUMN)
        snprintf(c.text, sizeof c.text, "%s", state_of(node));
    else if (!columns[column].wording && *rumor_field_text(node, field))
        snprintf(c.text, sizeof c.text, "%s", rumor_field_text(node, field));
    else if (columns[column].wording &&
             (rumor_overview_is_live(node) || strcmp(field, "samples_per_s") != 0))
        snprintf(c.text, sizeof c.text, "%s",
                 columns[column].wording(rumor_field_number(node, field)).text);
    return c;
}

static const char *style_of(const json_t *node, size_t column) {
    const char *state = state_of(node);
    if (column != STATE_COLUMN)
        return rumor_overview_is_live(node) ? NULL : "2";
    if (!strcmp(state, "training") || !strcmp(state, "finished") || !strcmp(state, "relaying"))
        return "32";
    if (!strcmp(state, "dead") || !strcmp(state, "diverged"))
        return "31";
    return strcmp(state, "left") ? "33" : "2";
}

static void measure(const json_t *nodes, size_t count, size_t widths[COLUMNS]) {
    for (size_t column = 0; column < COLUMNS; column++) {
        bool is_used = column <= STATE_COLUMN;
        widths[column] = strlen(columns[column].title);
        for (size_t i = 0; i < count; i++) {
            cell c = cell_of(json_array_get(nodes, i), column);
            is_used |= strcmp(c.text, "-") != 0;
            widths[column] = rumor_max(widths[column], rumor_terminal_width(c.text));
        }
        widths[column] *= is_used;
    }
}

/* With no `node`, the titles. */
static void print_row(const json_t *node, const size_t widths[COLUMNS],
                      const rumor_terminal *terminal) {
    size_t owed = 0; /* Spaces, held back so that no line ends in them. */
    for (size_t column = 0; column < COLUMNS; column++) {
        if (!widths[column])
            continue;
        cell c = cell_of(node, column);
        const char *text = node ? c.text : columns[column].title;
        size_t padding = widths[column] - rumor_terminal_width(text);
        printf("%*s", (int)(owed + (columns[column].wording ? padding : 0)), "");
        rumor_terminal_print(terminal, node ? style_of(node, column) : "1", text);
        owed = 2 + (columns[column].wording ? 0 : padding);
    }
    putchar('\n');
}

static void print_progress(double progress, double seconds_left, const rumor_terminal *terminal) {
    enum { BAR = 20 };
    if (terminal->has_colour && terminal->has_unicode) {
        for (int i = 0; i < BAR; i++)
            rumor_terminal_print(terminal, i < progress * BAR ? "32" : "2", "━");
        putchar(' ');
    }
    char text[64];
    snprintf(text, sizeof text, "%.1f%% done", 100 * progress);
    rumor_words left = rumor_words_duration(seconds_left);
    if (strcmp(left.text, "-") != 0)
        rumor_text_append(text, sizeof text, ", %s left", left.text);
    rumor_terminal_print(terminal, "1", text);
    fputs("; ", stdout);
}

/* Nodes that use the library have no budget, and so no progress. */
static void print_headline(const json_t *overview, const rumor_terminal *terminal) {
    double progress = rumor_field_number(overview, "progress"),
           members = rumor_field_number(overview, "members"),
           samples = rumor_field_number(overview, "cluster_samples"),
           speed = rumor_field_number(overview, "samples_per_s");
    if (progress >= 0 && progress <= 1)
        print_progress(progress, rumor_field_number(overview, "seconds_left"), terminal);
    printf("%.0f member%s", members, members == 1 ? "" : "s");
    if (samples > 0)
        printf(", %s samples", rumor_words_count(samples).text);
    if (samples > 0 && speed > 0)
        printf(" at %s/s", rumor_words_count(speed).text);
    fputs("\n\n", stdout);
}

static rumor_words percent_at(const json_t *scores, const char *field, size_t index) {
    const json_t *value = json_array_get(json_object_get(scores, field), index);
    return rumor_words_percent(json_is_number(value) ? json_number_value(value) : NAN);
}

/* These three return the number of lines. */
static size_t print_all_sites(const json_t *all) {
    if (!json_is_object(all))
        return 0;
    printf("all sites, on %.0f held-out samples: accuracy %s, balanced %s, mean auc %s, majority "
           "%s, lowest recall %s\n",
           rumor_field_number(all, "held_out"),
           rumor_words_percent(rumor_field_number(all, "accuracy")).text,
           rumor_words_percent(rumor_field_number(all, "balanced_accuracy")).text,
           rumor_words_number(rumor_field_number(all, "auc")).text,
           rumor_words_percent(rumor_field_number(all, "majority_share")).text,
           rumor_words_percent(rumor_field_number(all, "lowest_recall")).text);
    size_t classes = rumor_min(json_array_size(json_object_get(all, "confusion")), 2);
    for (size_t i = 0; i < classes; i++) {
        const json_t *row = json_array_get(json_object_get(all, "confusion"), i);
        printf("  %s class: %.0f right and %.0f wrong, recall %s, precision %s\n",
               i ? "second" : "first", json_number_value(json_array_get(row, i)),
               json_number_value(json_array_get(row, 1 - i)), percent_at(all, "recall", i).text,
               percent_at(all, "precision", i).text);
    }
    return 1 + classes;
}

static size_t print_agreement(const json_t *nodes, const rumor_terminal *terminal) {
    size_t healthy = 0, poor = 0;
    for (size_t i = 0; i < json_array_size(nodes); i++) {
        const json_t *node = json_array_get(nodes, i);
        healthy += rumor_overview_is_live(node) && rumor_field_is(node, "agreement", "healthy");
        poor += rumor_overview_is_live(node) && rumor_field_is(node, "agreement", "poor");
    }
    if (poor)
        rumor_terminal_print(terminal, "31", "the disagreement is too high; see the logs\n");
    else if (healthy)
        puts("the disagreement is healthy");
    return poor || healthy;
}

static size_t print_absence(const json_t *overview, const rumor_terminal *terminal) {
    const json_t *names = json_object_get(overview, "missing_sites");
    double unnamed = rumor_field_number(overview, "missing") - (double)json_array_size(names);
    for (size_t i = 0; i < json_array_size(names); i++)
        printf("%s%s", i ? ", " : "missing: ", json_string_value(json_array_get(names, i)));
    if (unnamed > 0)
        printf(" and %.0f more", unnamed);
    if (json_array_size(names))
        putchar('\n');
    if (*rumor_field_text(overview, "wait")) {
        rumor_terminal_print(terminal, "33", rumor_field_text(overview, "wait"));
        putchar('\n');
    }
    return (size_t)(json_array_size(names) > 0) + (*rumor_field_text(overview, "wait") != '\0');
}

size_t rumor_status_table_print(const json_t *overview, bool is_redrawn) {
    enum { HEADING_LINES = 3, OTHER_LINES = 11 };
    rumor_terminal terminal = rumor_terminal_of_stdout();
    const json_t *nodes = json_object_get(overview, "nodes");
    size_t all = json_array_size(nodes), widths[COLUMNS];
    size_t count = is_redrawn ? rumor_min(all, rumor_excess(terminal.rows, OTHER_LINES)) : all;
    measure(nodes, count, widths);
    fputs(is_redrawn ? "\033[?7l" : "", stdout);
    print_headline(overview, &terminal);
    print_row(NULL, widths, &terminal);
    for (size_t i = 0; i < count; i++)
        print_row(json_array_get(nodes, i), widths, &terminal);
    if (count < all)
        printf("and %zu more\n", all - count);
    size_t lines = HEADING_LINES + count + (count < all);
    lines += print_all_sites(json_object_get(overview, "all_sites"));
    lines += print_agreement(nodes, &terminal);
    lines += print_absence(overview, &terminal);
    fputs(is_redrawn ? "\033[?7h" : "", stdout);
    return lines;
}
