#include "node/commands/demo_view.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/util.h"
#include "gossip/net/visit.h"
#include "node/watch/overview.h"
#include "node/watch/status_table.h"

void rumor_demo_view_open(rumor_demo_view *view) {
    view->is_open = rumor_terminal_of_stdout().can_redraw && isatty(STDERR_FILENO) &&
                    !pipe2(view->pipe, O_CLOEXEC) && !fcntl(view->pipe[0], F_SETFL, O_NONBLOCK);
}

void rumor_demo_view_adopt(const rumor_demo_view *view) {
    if (view->is_open)
        dup2(view->pipe[1], STDERR_FILENO);
}

void rumor_demo_view_erase(rumor_demo_view *view) {
    if (view->drawn_lines)
        printf("\033[%zuA\033[J", view->drawn_lines);
    fflush(stdout);
    view->drawn_lines = 0;
}

/* A node's line is "12:00:00 node-0  text". One of another form is an error that ends it. */
static bool is_worth_showing(const char *line, const char *narrator) {
    const char *name = strchr(line, ' '), *text = strstr(line, "  ");
    if (!name || !text || name != line + strlen("12:00:00") || strstr(text, "warning: "))
        return true;
    bool is_in_table = strstr(text, "%  step ") || strstr(text, " is alive; ");
    return !is_in_table && !strncmp(name + 1, narrator, strlen(narrator));
}

void rumor_demo_view_relay(rumor_demo_view *view, const char *narrator) {
    ssize_t size;
    while (view->is_open && (size = read(view->pipe[0], view->text + view->filled,
                                         sizeof view->text - view->filled)) > 0) {
        char *line = view->text, *last = line + view->filled + size;
        for (char *end; (end = memchr(line, '\n', (size_t)(last - line))); line = end + 1) {
            *end = '\0';
            if (!is_worth_showing(line, narrator))
                continue;
            rumor_demo_view_erase(view);
            fprintf(stderr, "%s\n", line);
        }
        view->filled = (size_t)(last - line) % sizeof view->text; /* An endless line is dropped. */
        memmove(view->text, line, view->filled);
    }
}

bool rumor_demo_view_is_stale(const rumor_demo_view *view) {
    return view->is_open && rumor_seconds() - view->drawn_s >= 1;
}

void rumor_demo_view_draw(rumor_demo_view *view, const char *address, const rumor_key *key) {
    rumor_cluster_snapshot *snapshot;
    view->drawn_s = rumor_seconds();
    if (rumor_ask_for_snapshot(address, key, &snapshot, &(rumor_error){0}) != RUMOR_OK)
        return;
    json_t *overview = rumor_overview(snapshot);
    if (overview) {
        rumor_demo_view_erase(view);
        view->drawn_lines = rumor_status_table_print(overview, true);
        fflush(stdout);
    }
    json_decref(overview);
    free(snapshot);
}
