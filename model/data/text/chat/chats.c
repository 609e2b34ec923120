#include "model/data/text/chat/chats.h"

#include "base/array.h"
#include "base/random.h"
#include "model/data/common/permutation.h"

static uint64_t digest_of(const json_t *messages) {
    uint64_t digest = 0;
    for (size_t i = 0; i < json_array_size(messages); i++) {
        const char *text =
            json_string_value(json_object_get(json_array_get(messages, i), "content"));
        for (digest++; *text; text++)
            digest = rumor_mix(digest + (unsigned char)*text);
    }
    return digest;
}

static rumor_status add(rumor_chats *chats, const rumor_tokens *tokens, size_t most,
                        const json_t *messages, rumor_error *err) {
    rumor_chat_sample sample = {chats->tokens.count, .digest = digest_of(messages)};
    for (size_t i = tokens->count; i-- > 1;) {
        if (tokens->ids[i] & RUMOR_LEARNED_TOKEN) {
            sample.first_learned = i;
            sample.count = rumor_max(sample.count, i + 1);
        }
    }
    rumor_chat_sample *samples =
        rumor_array_reserve(chats->samples, &chats->capacity, chats->count + 1, sizeof *samples);
    if (!samples)
        return rumor_out_of_memory(err);
    chats->samples = samples;
    if (sample.count > 0)
        samples[chats->count++] = sample;
    for (size_t i = 0; i < rumor_min(sample.count, most + 1); i++)
        RUMOR_TRY(rumor_tokens_append(&chats->tokens, tokens->ids[i], err));
    return RUMOR_OK;
}

rumor_status rumor_chats_encode(rumor_chats *chats, json_t *conversations,
                                rumor_chat_template *template, size_t most,
                                rumor_warnings *warnings, rumor_error *err) {
    rumor_tokens tokens = {0};
    rumor_error first_refusal = {0};
    rumor_status status = RUMOR_OK;
    size_t count = json_array_size(conversations);
    chats->count = chats->tokens.count = 0;
    for (size_t i = 0; status == RUMOR_OK && i < count; i++) {
        json_t *entry = json_array_get(conversations, i),
               *messages = json_object_get(entry, "messages");
        status = rumor_chat_encode(template, messages, most + 1, &tokens, err);
        if (status == RUMOR_BAD_INPUT && !first_refusal.status) {
            rumor_wrap(err, "%s", json_string_value(json_object_get(entry, "place")));
            first_refusal = *err;
        }
        status = status == RUMOR_OK          ? add(chats, &tokens, most, messages, err)
                 : status == RUMOR_BAD_INPUT ? RUMOR_OK
                                             : status;
    }
    free(tokens.ids);
    RUMOR_TRY(status);
    if (chats->count == 0)
        return rumor_fail(err, RUMOR_BAD_INPUT, "no conversation fits: %s", first_refusal.message);
    if (chats->count < count)
        rumor_warn(warnings, "left out %zu of %zu conversations, such as %s", count - chats->count,
                   count, first_refusal.message);
    return RUMOR_OK;
}

void rumor_chats_free(rumor_chats *chats) {
    free(chats->tokens.ids);
    free(chats->samples);
}

size_t rumor_chats_context(const rumor_chats *chats, size_t most) {
    enum { LEAST = 1024 }; /* It costs nothing where the conversations are shorter. */
    size_t context = LEAST;
    for (size_t i = 0; i < chats->count; i++)
        while (context + 1 < chats->samples[i].count)
            context *= 2;
    return rumor_min(context, most);
}

static const rumor_chat_sample *sample_of(const rumor_chat_set *set, size_t index) {
    return &set->chats->samples[set->chosen[index]];
}

rumor_extent rumor_chat_set_extent(const rumor_chat_set *set, size_t index) {
    const rumor_chat_sample *sample = sample_of(set, index);
    const uint32_t *next = set->chats->tokens.ids + sample->first + 1;
    rumor_extent extent = {0};
    for (size_t i = 0; i < rumor_min(sample->count - 1, set->context); i++)
        if (next[i] & RUMOR_LEARNED_TOKEN)
            extent = (rumor_extent){.tokens = i + 1, .targets = extent.targets + 1};
    return extent;
}

/* People keep like conversations together, so a run of them would not stand for the rest. */
rumor_status rumor_chat_set_choose(rumor_chat_set *set, const rumor_chats *chats, size_t context,
                                   size_t first, size_t end, rumor_error *err) {
    free(set->chosen);
    *set = (rumor_chat_set){.chats = chats, .context = context};
    set->chosen = calloc(end - first + 1, sizeof *set->chosen);
    if (!set->chosen)
        return rumor_out_of_memory(err);
    for (uint32_t i = 0; i < chats->count; i++) {
        uint64_t place = rumor_permute(0, chats->count, i);
        if (place < first || place >= end)
            continue;
        if (chats->samples[i].first_learned > context) {
            set->dropped++;
            continue;
        }
        set->chosen[set->count] = i;
        rumor_extent extent = rumor_chat_set_extent(set, set->count++);
        set->cut += chats->samples[i].count > context + 1;
        set->longest = rumor_max(set->longest, extent.tokens);
        set->tokens += extent.tokens;
        set->targets += extent.targets;
    }
    return RUMOR_OK;
}

void rumor_chat_set_take(const rumor_chat_set *set, size_t index, rumor_batch *batch,
                         size_t place) {
    const uint32_t *ids = set->chats->tokens.ids + sample_of(set, index)->first;
    size_t row = 0;
    for (size_t i = 0; i < place; i++)
        row += batch->lengths[i];
    batch->lengths[place] = rumor_chat_set_extent(set, index).tokens;
    for (size_t i = 0; i < batch->lengths[place]; i++) {
        batch->tokens[row + i] = ids[i] & ~RUMOR_LEARNED_TOKEN;
        batch->classes[row + i] =
            ids[i + 1] & RUMOR_LEARNED_TOKEN ? ids[i + 1] & ~RUMOR_LEARNED_TOKEN : RUMOR_NO_TARGET;
    }
}

uint64_t rumor_chat_set_digest(const rumor_chat_set *set) {
    uint64_t digest = set->count;
    for (size_t i = 0; i < set->count; i++)
        digest = rumor_mix(digest + sample_of(set, i)->digest);
    return digest;
}
