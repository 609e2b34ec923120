#include "gossip/exchange/tree.h"

#include <stdlib.h>

#include "gossip/exchange/signatures.h"

enum {
    SHUFFLE_EVERY = 16, /* Rounds. New partners need new connections. */
    FANOUT = 4,
    LEAST_GROUP = 3, /* The outlier filter needs a majority. */
    MOST_BYTES_PER_VALUE = 5,
    MOST_REPORT_BYTES = 1 << 20,
};

static int by_shuffle(const void *a, const void *b, void *epoch) {
    uint64_t x = rumor_mix(*(const uint64_t *)a + *(uint64_t *)epoch);
    uint64_t y = rumor_mix(*(const uint64_t *)b + *(uint64_t *)epoch);
    return (x > y) - (x < y);
}

static rumor_level split(size_t low, size_t high, size_t place) {
    size_t size = high - low;
    rumor_level level = {
        .count = size <= RUMOR_MOST_DELTAS ? size : rumor_min(FANOUT, size / LEAST_GROUP)};
    for (size_t i = 0; i < level.count; i++) {
        level.parts[i].low = low + size * i / level.count;
        level.parts[i].high = low + size * (i + 1) / level.count;
        level.own = level.parts[i].low <= place ? i : level.own;
    }
    return level;
}

/* Splits from the top down, and returns how many levels that has filled. */
static size_t fill_levels(rumor_tree *tree, size_t members) {
    rumor_level from_top[RUMOR_MOST_LEVELS];
    size_t depth = 0, low = 0, high = members;
    do {
        const rumor_level *level = &from_top[depth];
        from_top[depth++] = split(low, high, tree->place);
        low = level->parts[level->own].low;
        high = level->parts[level->own].high;
    } while (high - low > 1);
    for (size_t i = 0; i < depth; i++)
        tree->levels[i] = from_top[depth - 1 - i];
    return depth;
}

bool rumor_tree_open(rumor_tree *tree, const rumor_round_plan *plan, uint64_t self,
                     size_t parameters) {
    size_t members = plan->seats.count;
    uint64_t epoch = rumor_mix(plan->head.round / SHUFFLE_EVERY);
    *tree = (rumor_tree){.order = calloc(members, sizeof *tree->order)};
    if (!tree->order)
        return false;
    for (size_t i = 0; i < members; i++)
        tree->order[i] = rumor_plan_seat_at(plan, i)->id;
    qsort_r(tree->order, members, sizeof *tree->order, by_shuffle, &epoch);
    while (tree->order[tree->place] != self)
        tree->place++;
    tree->history = plan->head.history;
    tree->parent = plan->head.parent;
    tree->depth = fill_levels(tree, members);
    tree->most_bytes = MOST_BYTES_PER_VALUE * parameters + MOST_REPORT_BYTES;
    return true;
}

void rumor_tree_close(rumor_tree *tree) {
    for (rumor_level *level = tree->levels; level < tree->levels + tree->depth; level++) {
        for (size_t i = 0; i < level->count; i++) {
            rumor_delta_release(level->parts[i].delta);
            rumor_download_end(&level->parts[i].download);
        }
    }
    free(tree->order);
    *tree = (rumor_tree){0};
}

rumor_part *rumor_tree_own(rumor_tree *tree, size_t level) {
    return &tree->levels[level].parts[tree->levels[level].own];
}

bool rumor_level_is_complete(const rumor_level *level) {
    for (size_t i = 0; i < level->count; i++)
        if (!level->parts[i].delta && !level->parts[i].is_absent)
            return false;
    return true;
}

rumor_availability rumor_tree_find(const rumor_tree *tree, const rumor_item *item,
                                   rumor_delta **delta) {
    for (const rumor_level *level = tree->levels; level < tree->levels + tree->depth; level++) {
        for (const rumor_part *part = level->parts; part < level->parts + level->count; part++) {
            if (part->low != item->low || part->high != item->high)
                continue;
            *delta = part->delta;
            return part->delta                            ? RUMOR_READY
                   : part->tried < part->high - part->low ? RUMOR_PENDING
                                                          : RUMOR_NEVER_READY;
        }
    }
    return RUMOR_NEVER_READY;
}

/* First the part's own members, starting with a different one for each asker. A member that died
 * may have reached only some of its group, so then the rest of the group is asked: it counts as
 * absent only if none of them has its delta. 0 once all have been tried. */
static uint64_t next_source(const rumor_tree *tree, const rumor_level *level, rumor_part *part) {
    size_t size = part->high - part->low;
    if (part->tried < size)
        return tree->order[part->low + (tree->place + part->tried) % size];
    for (; size == 1 && part->tried <= level->count; part->tried++) {
        const rumor_part *other = &level->parts[part->tried - 1];
        if (other != part && other->low != tree->place)
            return tree->order[other->low];
    }
    return 0;
}

static bool gather_part(const rumor_tree *tree, const rumor_level *level, rumor_part *part,
                        const rumor_round_plan *plan, rumor_group *group) {
    rumor_download *download = &part->download;
    size_t tried = part->tried;
    for (rumor_download_tick(download, group, 0); !download->source || download->failed;
         rumor_download_tick(download, group, 0)) {
        part->tried += download->failed;
        uint64_t source = next_source(tree, level, part);
        if (!source) {
            rumor_download_end(download);
            part->is_absent = true;
            break;
        }
        rumor_item item = {.kind = RUMOR_ITEM_DELTA,
                           .history = tree->history,
                           .parent = tree->parent,
                           .low = part->low,
                           .high = part->high,
                           .is_new = (rumor_plan_seat(plan, source)->flags & RUMOR_SEAT_NEW) != 0};
        rumor_download_begin(download, group, source, item, tree->most_bytes);
    }
    return part->tried != tried;
}

bool rumor_tree_gather(rumor_tree *tree, const rumor_round_plan *plan, rumor_group *group) {
    bool changed = false;
    for (rumor_level *level = tree->levels; level < tree->levels + tree->depth; level++)
        for (size_t i = 0; i < level->count; i++)
            if (i != level->own && !level->parts[i].delta && !level->parts[i].is_absent)
                changed |= gather_part(tree, level, &level->parts[i], plan, group);
    return changed;
}

bool rumor_tree_take(rumor_tree *tree, rumor_group *group, const rumor_inbound *in) {
    for (rumor_level *level = tree->levels; level < tree->levels + tree->depth; level++) {
        for (rumor_part *part = level->parts; part < level->parts + level->count; part++) {
            rumor_download *download = &part->download;
            if (!rumor_download_take(download, group, in) || !rumor_download_is_complete(download))
                continue;
            part->delta = rumor_delta_read(download->bytes, download->size);
            download->bytes = NULL;
            if (!part->delta) {
                rumor_warn_malformed(group, in->origin);
            } else if (level == tree->levels &&
                       !rumor_delta_is_genuine(part->delta, group, in, tree->history,
                                               tree->order[part->low])) {
                rumor_delta_release(part->delta);
                part->delta = NULL;
            }
            download->failed = !part->delta;
            if (part->delta)
                rumor_download_end(download);
            return true;
        }
    }
    return false;
}
