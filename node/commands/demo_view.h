/* node/commands/demo_view.h: what a demo shows on a terminal: one table that is drawn over in
 * place, below those of its nodes' lines that the table does not replace. */
#pragma once

#include "gossip/net/key.h"
#include "node/watch/terminal.h"

/* All zeros is closed, and the nodes then write to the demo's own stderr. */
typedef struct {
    bool is_open;
    int pipe[2];     /* From the nodes' stderr. */
    char text[4096]; /* A line that is not yet whole. */
    size_t filled, drawn_lines;
    double drawn_s;
} rumor_demo_view;

void rumor_demo_view_open(rumor_demo_view *view); /* Only if both streams are a terminal. */
void rumor_demo_view_adopt(
    const rumor_demo_view *view); /* In a node's process, before it starts. */
/* Passes on what the nodes have written: all that `narrator` says, and the others' complaints. */
void rumor_demo_view_relay(rumor_demo_view *view, const char *narrator);
bool rumor_demo_view_is_stale(const rumor_demo_view *view);
void rumor_demo_view_draw(rumor_demo_view *view, const char *address, const rumor_key *key);
void rumor_demo_view_erase(rumor_demo_view *view);
