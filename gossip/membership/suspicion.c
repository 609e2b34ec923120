/* A suspect has a while to refute before it is declared dead. As in Lifeguard, that time starts
 * long and shrinks as other members accuse it too: one accuser may be the sick one, but several
 * rarely are. */
#include <math.h>

#include "gossip/membership/state.h"

enum {
    /* The shortest suspicion, in probe periods, times log10 of the members: long enough for the
     * charge to reach the suspect and its answer to reach everyone. Raising it delays every
     * detection by as much. */
    SHORTEST_PERIODS = 5,
    LONGEST_MULTIPLE = 3,
    LEAST_ROUND_TRIPS = 8, /* To the suspect. A new connection takes six. */
    SECOND_OPINIONS = 6,   /* About this many members check on a suspect at once. */
};

static double shortest_ms(const rumor_group *group, uint64_t id) {
    double scale = fmax(1, log10((double)group->members.live + 1));
    return fmax(SHORTEST_PERIODS * scale * (double)rumor_period_ms(group),
                LEAST_ROUND_TRIPS * (double)rumor_round_trip_ms(group, id));
}

static uint64_t duration_ms(const rumor_group *group, const rumor_suspicion *suspicion) {
    /* Only members not under suspicion themselves can be expected to confirm. */
    uint64_t witnesses = rumor_excess(group->members.live, group->suspicions.count);
    double wanted = (double)rumor_min(RUMOR_ACCUSERS - 1, witnesses);
    double agreement =
        wanted > 0 ? fmin(1, log((double)suspicion->accuser_count) / log(wanted + 1)) : 1;
    return (uint64_t)(shortest_ms(group, suspicion->id) *
                      (LONGEST_MULTIPLE - (LONGEST_MULTIPLE - 1) * agreement));
}

void rumor_suspicion_accuse(rumor_group *group, rumor_member *member, uint64_t accuser) {
    rumor_suspicion *suspicion = rumor_table_put(&group->suspicions, member->record.id);
    if (!suspicion)
        return;
    if (!suspicion->accuser_count) {
        suspicion->since_ms = group->now_ms;
        suspicion->deadline_ms = RUMOR_NEVER;
    }
    bool counted = suspicion->accuser_count == RUMOR_ACCUSERS;
    for (size_t i = 0; i < suspicion->accuser_count; i++)
        counted |= suspicion->accusers[i] == accuser;
    if (!counted)
        suspicion->accusers[suspicion->accuser_count++] = accuser;
    suspicion->deadline_ms =
        rumor_min(suspicion->deadline_ms, suspicion->since_ms + duration_ms(group, suspicion));
    if (counted)
        return;
    if (suspicion->accuser_count == 1 && accuser != group->self.id &&
        rumor_random_below(&group->random, group->members.live) < SECOND_OPINIONS)
        rumor_probe_next(group, member->record.id);
    member->record.accuser = accuser;
    rumor_members_set_state(group, member, RUMOR_SUSPECT);
}

/* When a partition heals, each side holds the other's members dead. So a death is never taken on
 * trust: the member is told, and has half the shortest suspicion to object. */
void rumor_suspicion_hear_of_death(rumor_group *group, rumor_member *member) {
    if (!rumor_table_find(&group->suspicions, member->record.id)) {
        rumor_suspicion_accuse(group, member, 0);
        rumor_ping(group, member);
    }
    rumor_suspicion *suspicion = rumor_table_find(&group->suspicions, member->record.id);
    if (suspicion)
        suspicion->deadline_ms =
            rumor_min(suspicion->deadline_ms,
                      suspicion->since_ms + (uint64_t)shortest_ms(group, suspicion->id) / 2);
}

void rumor_suspicion_tick(rumor_group *group) {
    for (size_t i = group->suspicions.count; i-- > 0;) {
        rumor_suspicion *suspicion = rumor_table_at(&group->suspicions, i);
        if (group->late_ms) { /* Time in which we could not have heard it does not count. */
            suspicion->since_ms += group->late_ms;
            suspicion->deadline_ms += group->late_ms;
        }
        if (rumor_due(group, suspicion->deadline_ms))
            rumor_members_set_state(group, rumor_members_find(group, suspicion->id), RUMOR_DEAD);
    }
}
