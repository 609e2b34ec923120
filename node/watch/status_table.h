/* node/watch/status_table.h: an overview as a table, for people. */
#pragma once

#include <jansson.h>

#include "node/watch/terminal.h"

/* Prints at most `most_nodes` rows, and then how many it left out. */
void rumor_roster_print(const json_t *overview, const rumor_terminal *terminal, size_t most_nodes);
