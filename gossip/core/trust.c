/* Sick members: those whose weights are huge, noisy or stale.
 *
 * Nothing tells a sound weight from an unsound one but the other members. So for each fragment a
 * node keeps its distance to the last few that it met, and takes less of a delta the further its
 * sender is beyond their median. The sick member finds everyone equally far, takes their deltas
 * whole, and so is healed if it can be. It also hears how little of its own are taken, and then
 * tells the cluster not to copy from it.
 *
 * This is for faults, not for attacks: a member that holds the key is believed when it says how far
 * it is. With two members there is no median, and only huge weights are kept out. */
#include <math.h>
#include <string.h>

#include "gossip/core/state.h"

static const float FAR = 3; /* Times the median. Sites with unlike data stay within this. */
static const float FAR_IF_RESTLESS = 0.5f;
static const float FAR_AT_FIRST = 30; /* Distances grow from nothing, and by leaps. */
enum {
    FIRST_STEPS = 200,
    FIRST_EXCHANGES = 64,
    OLDEST_SIGHTING = 48,
    QUICK_STEP_MS = 20,
    DOUBT_MS = 250,
};
static const float LEAST_SHARE = 0.01f;
static const float HARMLESS = 0.01f; /* Of the fragment's norm. */
static const float HUGE_NORMS = 4;   /* Without a median: this many norms, and 1 for each weight. */
static const double SICK = 0.75, WELL = 0.25; /* The part of its deltas that others leave out. */

/* Distances that can never be measured again would keep two sides apart for good. */
static bool is_current(const rumor_core *core, const rumor_fragment *fragment,
                       const rumor_sighting *sighting) {
    const rumor_member *member = rumor_members_find(core, sighting->peer);
    return member && rumor_member_is_live(member) &&
           fragment->sighted - sighting->number < OLDEST_SIGHTING;
}

/* Of two in the middle, the further: the halves of a cluster that was split must trust each
 * other. */
const rumor_sighting *rumor_trust_usual(const rumor_core *core, const rumor_fragment *fragment,
                                        uint64_t but) {
    const rumor_sighting *sorted[RUMOR_SIGHTINGS];
    size_t count = 0;
    for (const rumor_sighting *s = fragment->sightings; s < fragment->sightings + RUMOR_SIGHTINGS;
         s++) {
        if (s->peer == but || !is_current(core, fragment, s))
            continue;
        size_t at = count++;
        for (; at && sorted[at - 1]->distance2 > s->distance2; at--)
            sorted[at] = sorted[at - 1];
        sorted[at] = s;
    }
    return count ? sorted[count / 2] : NULL;
}

static float times_the_median(rumor_core *core, const rumor_member *sender) {
    if (sender && rumor_stride_is_restless(core, sender))
        return FAR_IF_RESTLESS;
    bool is_young =
        core->lineage.depth < FIRST_STEPS && rumor_exchange_count(core) < FIRST_EXCHANGES;
    return is_young ? FAR_AT_FIRST : FAR;
}

void rumor_trust_set_limit(rumor_core *core, const rumor_message *from, rumor_task *task) {
    rumor_deal *deal = &task->deal;
    const rumor_fragment *fragment = &core->exchange.fragments[task->fragment];
    const rumor_sighting *usual = rumor_trust_usual(core, fragment, from->from);
    const rumor_member *sender = rumor_members_find(core, from->from);
    deal->least_share = sender && sender->doubt.is_sick ? 1 : LEAST_SHARE;
    if (rumor_lineage_far_behind(core, from->depth, core->lineage.depth)) {
        deal->limit2 = deal->limit_norms = 0;
    } else if (usual && core->members.ready > 1) {
        double limit = sqrtf(usual->distance2) * times_the_median(core, sender);
        /* A fast member, or one that was cut off, has come further for good reason. */
        limit *= fmax(1, (double)task->steps / (usual->steps + rumor_tempo_interval(core)));
        deal->limit2 = (float)fmin(limit * limit, 1e36);
        deal->limit_norms = HARMLESS * HARMLESS;
    } else {
        deal->limit2 = (float)task->count;
        deal->limit_norms = HUGE_NORMS * HUGE_NORMS;
    }
}

/* Follows about the last two exchanges, or while they are quick a part of a second. Returns whether
 * the member now counts as sick. */
static bool weigh(const rumor_core *core, rumor_doubt *doubt, double latest) {
    double weight = 1 / (double)rumor_clamp(2 * core->averaged_fragments, 8, 64);
    if (core->settle.stage == RUMOR_SETTLE_OFF && rumor_step_ms(core) < QUICK_STEP_MS)
        weight = fmin(weight, (double)(core->now_ms - doubt->weighed_ms) / DOUBT_MS);
    doubt->weighed_ms = core->now_ms;
    doubt->mean += weight * (latest - doubt->mean);
    doubt->is_sick = doubt->mean > (doubt->is_sick ? WELL : SICK);
    return doubt->is_sick;
}

void rumor_trust_hear_doubt(rumor_core *core, double doubt) {
    bool is_sick = weigh(core, &core->doubted, doubt);
    if (is_sick == core->self.sick)
        return;
    core->self.sick = is_sick;
    rumor_members_announce(core);
    if (is_sick)
        rumor_say(core, RUMOR_NOTICE_WARNING,
                  "other members ignore this node's weights, which are far from theirs; check its "
                  "data and its hardware");
    else
        rumor_say(core, RUMOR_NOTICE_INFO, "other members take this node's weights again");
}

static void judge(rumor_core *core, rumor_member *member, const rumor_deal *deal) {
    bool was_sick = member->doubt.is_sick;
    member->last_doubt = 1 - deal->share;
    if (weigh(core, &member->doubt, member->last_doubt) == was_sick)
        return;
    char name[RUMOR_MAX_NAME + 1], address[RUMOR_MAX_ADDRESS + 1];
    rumor_span_copy(member->record.name, name, sizeof name);
    rumor_member_address(member, address);
    if (was_sick)
        rumor_say(core, RUMOR_NOTICE_INFO, "%s sends sound weights again", name);
    else
        rumor_say(core, RUMOR_NOTICE_WARNING,
                  "%s%s%s sends weights that are far from the cluster's (by %.3g times their "
                  "size); ignoring them until they come close",
                  name, *address ? " at " : "", address,
                  sqrt((double)deal->distance2 / deal->norm2));
}

/* The latest comes first, and each member has one place, however often it calls. */
void rumor_trust_note(rumor_core *core, const rumor_task *task) {
    rumor_fragment *fragment = &core->exchange.fragments[task->fragment];
    rumor_sighting *sightings = fragment->sightings;
    size_t at = 0;
    while (at < RUMOR_SIGHTINGS - 1 && sightings[at].peer != task->peer)
        at++;
    memmove(sightings + 1, sightings, at * sizeof *sightings);
    sightings[0] =
        (rumor_sighting){task->peer, ++fragment->sighted, task->deal.distance2, (float)task->steps};
    rumor_member *member = rumor_members_find(core, task->peer);
    if (member)
        judge(core, member, &task->deal);
}

bool rumor_member_is_sick(const rumor_member *member) {
    return member->record.sick || member->doubt.is_sick;
}
