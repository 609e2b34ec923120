/* model/data/text/chat/chats.h: a site's conversations as samples, one each. One thread uses them
 * at a time. */
#pragma once

#include "model/data/common/batch.h"
#include "model/data/common/warnings.h"
#include "model/data/text/chat/template.h"

typedef struct {
    size_t first, count; /* Among the ids. The last is learned. */
    size_t first_learned;
    uint64_t digest; /* Of its messages, since a template may write the date. */
} rumor_chat_sample;

/* Those of one source. All zeros is empty. */
typedef struct {
    rumor_tokens tokens;
    rumor_chat_sample *samples;
    size_t count, capacity;
} rumor_chats;

/* `conversations` is a list of {"place", "messages"}. Those that the template refuses are left out,
 * with a warning. No more than `most` tokens of each will be needed. */
rumor_status rumor_chats_encode(rumor_chats *chats, json_t *conversations,
                                rumor_chat_template *template, size_t most,
                                rumor_warnings *warnings, rumor_error *err);
void rumor_chats_free(rumor_chats *chats);
/* A context that holds them all, with room for other sites' longer ones, within `most`. */
size_t rumor_chats_context(const rumor_chats *chats, size_t most);

/* Those that serve one purpose, cut to a context. All zeros is empty; free `chosen`. */
typedef struct {
    const rumor_chats *chats;
    size_t context;
    uint32_t *chosen;
    size_t count;
    size_t longest, tokens, targets; /* As they are cut. */
    size_t cut, dropped;             /* The second had no answer left. */
} rumor_chat_set;

/* Takes the places from `first` to `end` of one fixed shuffle. */
rumor_status rumor_chat_set_choose(rumor_chat_set *set, const rumor_chats *chats, size_t context,
                                   size_t first, size_t end, rumor_error *err);
rumor_extent rumor_chat_set_extent(const rumor_chat_set *set, size_t index);
/* Puts a sample after the `place` that the batch has. */
void rumor_chat_set_take(const rumor_chat_set *set, size_t index, rumor_batch *batch, size_t place);
uint64_t rumor_chat_set_digest(const rumor_chat_set *set);
