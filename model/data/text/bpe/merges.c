/* A word is a linked list of symbols, at first one for each byte or character. A heap holds the
 * neighbours that have a merge, the lowest rank first and then the leftmost. Entries that an
 * earlier merge has made stale stay in it, and are skipped when they come up. */
#include "model/data/text/bpe/merges.h"

#include "base/array.h"
#include "base/random.h"
#include "base/text.h"
#include "model/data/text/bpe/json.h"

#define NOWHERE UINT32_MAX

typedef struct rumor_merge {
    uint32_t left, right, merged;
    uint32_t rank; /* From 1; 0 marks a free slot. */
} merge;

typedef struct rumor_symbol {
    uint32_t id, before, after;
} symbol;

typedef struct rumor_candidate {
    uint64_t order; /* The rank, and then the left symbol's place. */
    uint32_t merged;
} candidate;

/* The pair's slot, or the free one where it would go. */
static merge *slot_of(const rumor_merges *merges, uint32_t left, uint32_t right) {
    for (uint64_t i = rumor_mix((uint64_t)left << 32 | right);; i++) {
        merge *slot = &merges->table[i & (merges->slots - 1)];
        if (slot->rank == 0 || (slot->left == left && slot->right == right))
            return slot;
    }
}

/* `json` is "left right" or ["left", "right"]. */
static rumor_status read_merge(rumor_merges *merges, const json_t *json, uint32_t rank,
                               rumor_error *err) {
    const char *left = json_string_value(json_is_array(json) ? json_array_get(json, 0) : json);
    const char *right = json_string_value(json_array_get(json, 1));
    size_t left_length = !left ? 0 : right ? strlen(left) : strcspn(left, " ");
    if (left && left[left_length])
        right = left + left_length + 1;
    char name[RUMOR_LONGEST_TOKEN_NAME + 1];
    if (!left || !right || left_length + strlen(right) >= sizeof name)
        return rumor_fail(err, RUMOR_BAD_INPUT, "not a pair of tokens");
    memcpy(name, left, left_length);
    name[left_length] = '\0';
    merge rule = {.left = rumor_vocabulary_named(merges->vocabulary, name),
                  .right = rumor_vocabulary_named(merges->vocabulary, right),
                  .rank = rank};
    memcpy(name + left_length, right, strlen(right) + 1);
    rule.merged = rumor_vocabulary_named(merges->vocabulary, name);
    if (rule.left == RUMOR_NO_TOKEN || rule.right == RUMOR_NO_TOKEN ||
        rule.merged == RUMOR_NO_TOKEN)
        return rumor_fail(err, RUMOR_BAD_INPUT, "'%.80s' or one of its halves is not in the vocab",
                          name);
    *slot_of(merges, rule.left, rule.right) = rule;
    return RUMOR_OK;
}

rumor_status rumor_merges_read(const json_t *model, const rumor_vocabulary *vocabulary,
                               rumor_merges *out, rumor_error *err) {
    const char *unknown = rumor_json_string(model, "unk_token");
    *out = (rumor_merges){.vocabulary = vocabulary,
                          .whole_words_first = rumor_json_flag(model, "ignore_merges", false),
                          .unknown = *unknown ? rumor_vocabulary_named(vocabulary, unknown)
                                              : RUMOR_NO_TOKEN,
                          .fuse_unknown = rumor_json_flag(model, "fuse_unk", false),
                          .slots = 1};
    for (size_t byte = 0; byte < RUMOR_COUNT(out->of_byte); byte++)
        out->of_byte[byte] = rumor_vocabulary_of_byte(vocabulary, (uint8_t)byte);
    const json_t *list = json_object_get(model, "merges");
    if (!json_is_array(list))
        return rumor_fail(err, RUMOR_BAD_INPUT, "the model has no merges");
    while (out->slots < 2 * json_array_size(list))
        out->slots *= 2;
    out->table = calloc(out->slots, sizeof *out->table);
    if (!out->table)
        return rumor_out_of_memory(err);
    for (uint32_t rank = 1; rank <= json_array_size(list); rank++)
        if (read_merge(out, json_array_get(list, rank - 1), rank, err) != RUMOR_OK)
            return rumor_wrap(err, "merge %u", rank);
    return RUMOR_OK;
}

void rumor_merges_free(rumor_merges *merges) {
    free(merges->table);
    free(merges->symbols);
    free(merges->heap);
}

/* The merge of the symbol at `place` with the next, or NULL. */
static const merge *merge_at(const rumor_merges *merges, uint32_t place) {
    if (place == NOWHERE || merges->symbols[place].after == NOWHERE)
        return NULL;
    const symbol *left = &merges->symbols[place];
    const merge *rule = slot_of(merges, left->id, merges->symbols[left->after].id);
    return rule->rank ? rule : NULL;
}

static void propose(rumor_merges *merges, uint32_t place) {
    const merge *rule = merge_at(merges, place);
    if (!rule)
        return;
    candidate *heap = merges->heap, added = {(uint64_t)rule->rank << 32 | place, rule->merged};
    size_t at = merges->heap_size++;
    for (; at > 0 && heap[(at - 1) / 2].order > added.order; at = (at - 1) / 2)
        heap[at] = heap[(at - 1) / 2];
    heap[at] = added;
}

static candidate take_best(rumor_merges *merges) {
    candidate *heap = merges->heap, best = heap[0], last = heap[--merges->heap_size];
    size_t at = 0;
    for (size_t child; (child = 2 * at + 1) < merges->heap_size; at = child) {
        child += child + 1 < merges->heap_size && heap[child + 1].order < heap[child].order;
        if (last.order <= heap[child].order)
            break;
        heap[at] = heap[child];
    }
    heap[at] = last;
    return best;
}

static void merge_all(rumor_merges *merges, uint32_t count) {
    symbol *symbols = merges->symbols;
    for (uint32_t place = 0; place < count; place++)
        propose(merges, place);
    while (merges->heap_size > 0) {
        candidate best = take_best(merges);
        uint32_t place = (uint32_t)best.order;
        const merge *rule = merge_at(merges, place);
        if (!rule || rule->merged != best.merged)
            continue;
        symbol *left = &symbols[place], *right = &symbols[left->after];
        left->id = best.merged;
        left->after = right->after;
        right->after = NOWHERE; /* Which makes its entries stale. */
        if (left->after != NOWHERE)
            symbols[left->after].before = place;
        propose(merges, left->before);
        propose(merges, place);
    }
}

/* Returns the number of symbols. A character without a token falls back to its bytes. */
static uint32_t spell(rumor_merges *merges, const char *word, size_t size) {
    uint32_t count = 0;
    bool follows_unknown = false;
    for (size_t i = 0, length; i < size; i += length) {
        length = merges->vocabulary->byte_level
                     ? 0
                     : rumor_utf8_next(word + i, size - i, &(uint32_t){0});
        uint32_t id =
            length ? rumor_vocabulary_find(merges->vocabulary, word + i, length) : RUMOR_NO_TOKEN;
        if (id == RUMOR_NO_TOKEN)
            id = merges->of_byte[(uint8_t)word[i]], length = 1;
        bool fused = merges->fuse_unknown && follows_unknown;
        follows_unknown = id == RUMOR_NO_TOKEN;
        if (id == RUMOR_NO_TOKEN && !fused)
            id = merges->unknown;
        if (id == RUMOR_NO_TOKEN)
            continue;
        merges->symbols[count] = (symbol){id, count > 0 ? count - 1 : NOWHERE, count + 1};
        count++;
    }
    if (count > 0)
        merges->symbols[count - 1].after = NOWHERE;
    return count;
}

static rumor_status reserve(rumor_merges *merges, size_t size, rumor_error *err) {
    enum { LONGEST_WORD = 1 << 26 };
    if (size > LONGEST_WORD)
        return rumor_fail(err, RUMOR_BAD_INPUT, "one word has more than the limit of %d bytes",
                          LONGEST_WORD);
    symbol *symbols =
        rumor_array_reserve(merges->symbols, &merges->symbol_capacity, size, sizeof *symbols);
    if (!symbols)
        return rumor_out_of_memory(err);
    merges->symbols = symbols;
    /* Each of fewer than `size` merges takes one entry and adds at most two. */
    candidate *heap =
        rumor_array_reserve(merges->heap, &merges->heap_capacity, 2 * size, sizeof *heap);
    if (!heap)
        return rumor_out_of_memory(err);
    merges->heap = heap;
    return RUMOR_OK;
}

rumor_status rumor_merges_apply(rumor_merges *merges, const char *word, size_t size,
                                rumor_tokens *out, rumor_error *err) {
    if (merges->whole_words_first) {
        uint32_t whole = rumor_vocabulary_find(merges->vocabulary, word, size);
        if (whole != RUMOR_NO_TOKEN)
            return rumor_tokens_append(out, whole, err);
    }
    RUMOR_TRY(reserve(merges, size, err));
    uint32_t count = spell(merges, word, size);
    merge_all(merges, count);
    for (uint32_t place = 0; place < count; place = merges->symbols[place].after)
        RUMOR_TRY(rumor_tokens_append(out, merges->symbols[place].id, err));
    return RUMOR_OK;
}
