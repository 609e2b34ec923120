/* gossip/library/journal.h: lines for the log, on their way from any thread to the caller's. */
#pragma once

#include <stdatomic.h>
#include <uv.h>

#include "base/error.h"
#include "gossip/membership/notice.h"

enum { RUMOR_JOURNAL_LINES = 64 }; /* Past this, the oldest are lost. */

typedef struct {
    bool warning;
    char text[1024];
    uint64_t members; /* 0 unless it tells of a member, as the rest then do too. */
    rumor_member_state state;
    char name[RUMOR_MAX_NAME + 1], address[RUMOR_MAX_ADDRESS + 1];
} rumor_journal_line;

typedef struct {
    uv_mutex_t lock;
    size_t first;
    atomic_size_t count;
    rumor_journal_line lines[RUMOR_JOURNAL_LINES];
} rumor_journal;

void rumor_journal_open(rumor_journal *journal); /* Takes all zeros. */
void rumor_journal_close(rumor_journal *journal);

void rumor_journal_write(rumor_journal *journal, bool warning, const char *format, ...)
    RUMOR_PRINTF(3);
void rumor_journal_write_member(rumor_journal *journal, const rumor_notice *notice);
/* False, and cheap, when there is nothing. One thread takes. */
bool rumor_journal_take(rumor_journal *journal, rumor_journal_line *out);
