/* gossip/library/journal.h: lines for the log, on their way from any thread to the caller's. */
#pragma once

#include <stdatomic.h>
#include <uv.h>

#include "base/error.h"
#include "gossip/rumor.h"

enum { RUMOR_JOURNAL_LINES = 64 }; /* Past this, the oldest are lost. */

typedef struct {
    uv_mutex_t lock;
    size_t first;
    atomic_size_t count;
    struct rumor_journal_line {
        bool warning;
        char text[1024];
    } lines[RUMOR_JOURNAL_LINES];
} rumor_journal;

void rumor_journal_open(rumor_journal *journal); /* Takes all zeros. */
void rumor_journal_close(rumor_journal *journal);

void rumor_journal_write(rumor_journal *journal, bool warning, const char *format, ...)
    RUMOR_PRINTF(3);
/* Cheap when there is nothing. `log` may be NULL. */
void rumor_journal_deliver(rumor_journal *journal, rumor_log_fn *log, void *context);
