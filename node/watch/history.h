/* node/watch/history.h: the curves of the live page, in a fixed space of about 400 kB. */
#pragma once

#include <jansson.h>

#include "node/watch/curve.h"

enum { RUMOR_HISTORY_NODES = 16, RUMOR_HISTORY_CURVES = 7 };

/* All zeros is empty. */
typedef struct {
    struct rumor_history_node {
        char name[96]; /* Empty while the place is free. */
        rumor_curve curves[RUMOR_HISTORY_CURVES];
        double heard_s;   /* When its last figures were new. */
        rumor_point sent; /* The time and the total from which the next rate is measured. */
    } nodes[RUMOR_HISTORY_NODES];
} rumor_history;

/* Call about once a second. A node that finds no place takes that of one long silent, if any. */
void rumor_history_record(rumor_history *history, const json_t *overview, double now_s);

/* [{"name": "a", "loss": [[x, y], ...], ...}, ...]. A node keeps its index, and so its colour. */
json_t *rumor_history_json(const rumor_history *history);
