#include "model/data/text/bpe/tokens.h"

#include "base/array.h"

rumor_status rumor_tokens_append(rumor_tokens *tokens, uint32_t id, rumor_error *err) {
    uint32_t *ids =
        rumor_array_reserve(tokens->ids, &tokens->capacity, tokens->count + 1, sizeof id);
    if (!ids)
        return rumor_out_of_memory(err);
    tokens->ids = ids;
    ids[tokens->count++] = id;
    return RUMOR_OK;
}
