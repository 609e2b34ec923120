/* model/data/text/chat/division.h: which of a site's conversations train, and which evaluate. One
 * thread uses a division at a time. */
#pragma once

#include "model/data/text/chat/chats.h"

/* All zeros is empty. */
typedef struct {
    rumor_chat_set train, eval;
} rumor_chat_division;

/* Without `eval`, a share of `train` is held out. Without `train`, all is for evaluation. */
rumor_status rumor_chats_divide(rumor_chat_division *division, const rumor_chats *train,
                                const rumor_chats *eval, uint32_t shard_index, uint32_t shard_count,
                                size_t context, rumor_warnings *warnings, rumor_error *err);
void rumor_chat_division_free(rumor_chat_division *division);
void rumor_chat_division_summarise(const rumor_chat_division *division, char *out, size_t size);
