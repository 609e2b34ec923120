#include "gossip/library/journal.h"

#include <inttypes.h>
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
static rumor_journal_line take_oldest(rumor_journal *journal) {
    size_t oldest = journal->first;
    journal->first = (oldest + 1) % RUMOR_JOURNAL_LINES;
    journal->count--;
    return journal->lines[oldest];
}

static void add(rumor_journal *journal, rumor_journal_line *line) {
    rumor_text_clean(line->text);
    uv_mutex_lock(&journal->lock);
    if (journal->count == RUMOR_JOURNAL_LINES)
        take_oldest(journal);
    journal->lines[(journal->first + journal->count++) % RUMOR_JOURNAL_LINES] = *line;
    uv_mutex_unlock(&journal->lock);
}

void rumor_journal_write(rumor_journal *journal, bool warning, const char *format, ...) {
    rumor_journal_line line = {.warning = warning};
    va_list args;
    va_start(args, format);
    vsnprintf(line.text, sizeof line.text, format, args);
    va_end(args);
    add(journal, &line);
}

void rumor_journal_write_member(rumor_journal *journal, const rumor_notice *notice) {
    static const char *const phrases[] = {"is alive", "is not answering", "is dead", "has left"};
    rumor_journal_line line = {
        .warning = notice->state == RUMOR_DEAD, .members = notice->members, .state = notice->state};
    snprintf(line.text, sizeof line.text, "%s %s; %" PRIu64 " member%s", notice->name,
             phrases[notice->state], notice->members, notice->members == 1 ? "" : "s");
    snprintf(line.name, sizeof line.name, "%s", notice->name);
    snprintf(line.address, sizeof line.address, "%s", notice->address);
    rumor_text_clean(line.name);
    rumor_text_clean(line.address);
    add(journal, &line);
}

bool rumor_journal_take(rumor_journal *journal, rumor_journal_line *out) {
    if (!journal->count)
        return false;
    uv_mutex_lock(&journal->lock);
    *out = take_oldest(journal);
    uv_mutex_unlock(&journal->lock);
    return true;
}
