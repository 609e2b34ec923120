#include "model/data/text/chat/division.h"

#include <stdlib.h>

#include "base/text.h"
#include "base/util.h"

enum { HOLD_OUT_ONE_IN = 10, MOST_HELD_OUT = 200 };

rumor_status rumor_chats_divide(rumor_chat_division *division, const rumor_chats *train,
                                const rumor_chats *eval, uint32_t shard_index, uint32_t shard_count,
                                size_t context, rumor_warnings *warnings, rumor_error *err) {
    size_t all = train ? train->count : 0;
    size_t held_out = eval || all < 2 ? 0 : rumor_clamp(all / HOLD_OUT_ONE_IN, 1, MOST_HELD_OUT);
    size_t rest = all - held_out;
    RUMOR_TRY(rumor_chat_set_choose(&division->eval, eval ? eval : train, context, eval ? 0 : rest,
                                    eval ? eval->count : all, err));
    if (train)
        RUMOR_TRY(rumor_chat_set_choose(&division->train, train, context,
                                        rest * shard_index / shard_count,
                                        rest * (shard_index + 1) / shard_count, err));
    size_t dropped = division->train.dropped + division->eval.dropped;
    size_t cut = division->train.cut + division->eval.cut;
    if (!(train ? division->train.count : division->eval.count))
        return dropped ? rumor_fail(err, RUMOR_BAD_INPUT,
                                    "no answer begins within the context of %zu tokens; the job "
                                    "needs a longer --context",
                                    context)
                       : rumor_fail(err, RUMOR_BAD_INPUT, "too few conversations for %u shards",
                                    shard_count);
    if (cut + dropped > 0)
        rumor_warn(
            warnings,
            "the context of %zu tokens cuts %zu conversation%s short, and leaves out %zu whose "
            "answer would begin after it; a founder's --context makes it longer",
            context, cut, rumor_plural(cut), dropped);
    return RUMOR_OK;
}

void rumor_chat_division_free(rumor_chat_division *division) {
    free(division->train.chosen);
    free(division->eval.chosen);
}

void rumor_chat_division_summarise(const rumor_chat_division *division, char *out, size_t size) {
    const rumor_chat_set *train = &division->train, *eval = &division->eval;
    const rumor_chat_set *chief = train->count ? train : eval;
    *out = '\0';
    rumor_text_append(out, size, "%zu %s conversation%s of up to %zu tokens", chief->count,
                      train->count ? "training" : "evaluation", rumor_plural(chief->count),
                      chief->longest);
    if (train->count)
        rumor_text_append(out, size, ", %zu %sfor evaluation", eval->count,
                          eval->chats == train->chats ? "held out " : "more ");
    rumor_text_append(out, size, "; predicting the assistant's %zu of their %zu tokens",
                      chief->targets, chief->tokens);
}
