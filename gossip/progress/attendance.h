/* gossip/progress/attendance.h: whether the sites that are present may train without the rest.
 * docs/outages.md gives the rule. */
#pragma once

#include "gossip/progress/counters.h"

enum {
    RUMOR_SITE_PATIENCE_MS = 5 * 60 * 1000, /* For a site that the job needs. */
    RUMOR_RESUME_PATIENCE_MS = 30 * 1000,   /* After a restart, for sites that it does not. */
};

typedef struct {
    uint64_t present_rows;
    size_t away;      /* Sites that have trained, and have no seat. */
    size_t revoked;   /* Of those. */
    size_t needed;    /* Those of them for which rumor_site_is_needed holds. */
    bool is_minority; /* Those present hold too few of the rows... */
    bool is_majority; /* ...or so many that the rest must be a minority. */
} rumor_attendance;

rumor_attendance rumor_attendance_of(const rumor_counters *counters);

static inline bool rumor_attendance_is_short(rumor_attendance attendance) {
    return attendance.is_minority || attendance.needed;
}

bool rumor_site_is_away(const rumor_counters *counters, const rumor_site *site);
/* It is away, its data is unlike the others', and no site that is present has the same kind. */
bool rumor_site_is_irreplaceable(const rumor_counters *counters, const rumor_site *site);
bool rumor_site_is_needed(const rumor_counters *counters,
                          const rumor_site *site); /* And not excused. */
/* It has had well under its rows' share of the training, and its data may be unlike the others'. */
bool rumor_site_is_underweight(const rumor_counters *counters, const rumor_site *site);
