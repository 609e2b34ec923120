#include "gossip/progress/result.h"

/* A member's result, if it is of the same job as `own`'s; else zeros. */
static rumor_result result_of(const rumor_record *record, const rumor_record *own) {
    bool comparable =
        record->lineage == own->lineage && record->result.budget == own->result.budget;
    return comparable ? record->result : (rumor_result){0};
}

static size_t count_holders(rumor_group *group, uint64_t digest, uint64_t *holder) {
    const rumor_record *own = rumor_group_self(group);
    size_t others = 0;
    for (size_t i = 0, known = rumor_group_census(group).known; i < known; i++) {
        const rumor_record *record = rumor_group_at(group, i);
        if (rumor_record_is_live(record) && result_of(record, own).digest == digest &&
            rumor_group_random(group) % ++others == 0)
            *holder = record->id;
    }
    if (own->result.digest == digest)
        *holder = 0;
    return others + (own->result.digest == digest);
}

static void consider(rumor_group *group, rumor_result result, rumor_tally *tally, size_t *votes) {
    if (result.rows < tally->best.rows)
        return;
    if (result.digest == tally->best.digest) {
        tally->best = result;
        return;
    }
    uint64_t holder = 0;
    size_t holders = count_holders(group, result.digest, &holder);
    if (result.rows > tally->best.rows || holders > *votes ||
        (holders == *votes && result.digest < tally->best.digest)) {
        tally->best = result;
        tally->holder = holder;
        *votes = holders;
    }
}

rumor_tally rumor_result_tally(rumor_group *group) {
    const rumor_record *own = rumor_group_self(group);
    rumor_tally tally = {.all_agree = true};
    size_t votes = 0;
    consider(group, own->result, &tally, &votes);
    for (size_t i = 0, known = rumor_group_census(group).known; i < known; i++) {
        const rumor_record *record = rumor_group_at(group, i);
        if (record->is_relay || (record->lineage && record->lineage != own->lineage))
            continue;
        rumor_result result = result_of(record, own);
        bool differs = result.digest != own->result.digest;
        if (record->state == RUMOR_LEFT && result.budget) {
            tally.any_left = true;
            tally.is_outdone |= differs && result.rows >= own->result.rows;
        }
        if (!rumor_record_is_live(record))
            continue;
        tally.all_agree &= !differs;
        tally.silent += record->lineage && !result.budget;
        if (result.budget)
            consider(group, result, &tally, &votes);
    }
    return tally;
}

bool rumor_result_has_left(const rumor_group *group, uint64_t budget) {
    for (size_t i = 0, known = rumor_group_census(group).known; i < known; i++) {
        const rumor_record *record = rumor_group_at(group, i);
        if (record->state == RUMOR_LEFT && record->result.budget >= budget)
            return true;
    }
    return false;
}
