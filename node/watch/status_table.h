/* node/watch/status_table.h: an overview as a table, for people. */
#pragma once

#include <jansson.h>
#include <stdbool.h>

/* Returns the number of lines. One that is to be drawn over has only as many as fit the screen, and
 * none of them wraps. */
size_t rumor_status_table_print(const json_t *overview, bool is_redrawn);
