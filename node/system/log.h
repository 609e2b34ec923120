/* node/system/log.h: both logs: lines for people on stderr, and log.jsonl for programs. Any thread
 * may write, and none waits for the disk or for stderr. All text is cleaned, so a peer's words stay
 * words. */
#pragma once

#include <jansson.h>
#include <stdbool.h>

#include "base/error.h"

typedef struct rumor_log rumor_log;

rumor_status rumor_log_open(const char *dir, const char *node, rumor_log **out, rumor_error *err);
void rumor_log_close(rumor_log *log); /* Writes out what is queued. Accepts NULL. */

/* Takes `fields`. With a NULL `event` nothing goes to log.jsonl, and with a NULL `line` nothing
 * goes to stderr. */
void rumor_log_write(rumor_log *log, const char *event, json_t *fields, const char *line);
void rumor_log_say(rumor_log *log, const char *format, ...) RUMOR_PRINTF(2); /* To people only. */
void rumor_log_warn(rumor_log *log, const char *format, ...) RUMOR_PRINTF(2);
/* A warning that bears on the result. What precedes its first semicolon is kept for the verdict. */
void rumor_log_doubt(rumor_log *log, const char *format, ...) RUMOR_PRINTF(2);

enum { RUMOR_MOST_DOUBTS = 6 };

typedef struct {
    size_t count, other_warnings;
    char texts[RUMOR_MOST_DOUBTS][384]; /* The latest, without repeats. */
} rumor_doubts;

rumor_doubts rumor_log_doubts(rumor_log *log);

/* On a terminal, a last line that is drawn over in place. */
bool rumor_log_has_status_line(const rumor_log *log);
void rumor_log_status_line(rumor_log *log, const char *line);

json_t *rumor_json_number(double value);   /* null unless finite. */
json_t *rumor_json_text(const char *text); /* Cleaned, and cut to 1 KiB. */
