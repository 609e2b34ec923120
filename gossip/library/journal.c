#include "gossip/library/journal.h"

#include <stdarg.h>
#include <stdio.h>

#include "base/text.h"

void rumor_journal_open(rumor_journal *journal) {
    uv_mutex_init(&journal->lock);
}

void rumor_journal_close(rumor_journal *journal) {
    uv_mutex_destroy(&journal->lock);
}

/* The caller holds the lock. */
static struct rumor_journal_line take_oldest(rumor_journal *journal) {
    size_t oldest = journal->first;
    journal->first = (oldest + 1) % RUMOR_JOURNAL_LINES;
    journal->count--;
    return journal->lines[oldest];
}

void rumor_journal_write(rumor_journal *journal, bool warning, const char *format, ...) {
    struct rumor_journal_line line = {.warning = warning};
    va_list args;
    va_start(args, format);
    vsnprintf(line.text, sizeof line.text, format, args);
    va_end(args);
    rumor_text_clean(line.text);
    uv_mutex_lock(&journal->lock);
    if (journal->count == RUMOR_JOURNAL_LINES)
        take_oldest(journal);
    journal->lines[(journal->first + journal->count++) % RUMOR_JOURNAL_LINES] = line;
    uv_mutex_unlock(&journal->lock);
}

void rumor_journal_deliver(rumor_journal *journal, rumor_log_fn *log, void *context) {
    while (log && journal->count) {
        uv_mutex_lock(&journal->lock);
        struct rumor_journal_line line = take_oldest(journal);
        uv_mutex_unlock(&journal->lock);
        log(context, line.warning, line.text);
    }
}
