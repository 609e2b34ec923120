#include "gossip/progress/attendance.h"

#include "base/util.h"

/* A little under a half, so that half of a job's even shards go on whatever their rounding. */
static const double QUORUM = 0.45;
/* Of their signs. It stands for a cosine of 0.9 between the two directions. */
static const double TWIN_CORRELATION = 0.7;
static const double LEAST_SHARE = 2.0 / 3; /* Of what a site's rows entitle it to. */

static bool are_twins(const rumor_signature *a, const rumor_signature *b) {
    int agreement = 0, values = 0;
    for (size_t i = 0; i < RUMOR_SIGNATURE_WORDS; i++) {
        uint64_t same = (a->positive[i] & b->positive[i]) | (a->negative[i] & b->negative[i]);
        uint64_t opposite = (a->positive[i] & b->negative[i]) | (a->negative[i] & b->positive[i]);
        agreement += __builtin_popcountll(same) - __builtin_popcountll(opposite);
        values += __builtin_popcountll(a->positive[i] | a->negative[i]);
    }
    return agreement > TWIN_CORRELATION * values;
}

bool rumor_site_is_away(const rumor_counters *counters, const rumor_site *site) {
    /* A loop is a new site at each start, so none ever comes back. */
    return site->flags & RUMOR_SITE_AWAY && site->samples > 0 &&
           counters->unit != RUMOR_BUDGET_NONE;
}

bool rumor_site_is_irreplaceable(const rumor_counters *counters, const rumor_site *site) {
    if (!rumor_site_is_away(counters, site) || !(site->flags & RUMOR_SITE_UNLIKE))
        return false;
    for (size_t i = 0; i < counters->sites.count; i++) {
        const rumor_site *other = rumor_table_at(&counters->sites, i);
        if ((other->flags & (RUMOR_SITE_AWAY | RUMOR_SITE_UNLIKE)) == RUMOR_SITE_UNLIKE &&
            are_twins(&site->signature, &other->signature))
            return false;
    }
    return true;
}

bool rumor_site_is_needed(const rumor_counters *counters, const rumor_site *site) {
    return !(site->flags & RUMOR_SITE_EXCUSED) && rumor_site_is_irreplaceable(counters, site);
}

bool rumor_site_is_underweight(const rumor_counters *counters, const rumor_site *site) {
    double due = (double)counters->samples * (double)site->rows / (double)counters->rows;
    return !(site->flags & (RUMOR_SITE_ALIKE | RUMOR_SITE_AWAY)) &&
           site->samples - site->former_samples < LEAST_SHARE * due;
}

/* The rows of a lost site count for a while. A node that is cut off may lose the others over
 * several rounds, and must not take each loss for a small one. They do not count for ever, or
 * members that come and go would in time stop the job. */
rumor_attendance rumor_attendance_of(const rumor_counters *counters) {
    rumor_attendance attendance = {0};
    uint64_t absent_rows = 0;
    for (size_t i = 0; i < counters->sites.count; i++) {
        const rumor_site *site = rumor_table_at(&counters->sites, i);
        if (!(site->flags & RUMOR_SITE_AWAY))
            attendance.present_rows += site->rows;
        if (!rumor_site_is_away(counters, site))
            continue;
        attendance.away++;
        attendance.revoked += (site->flags & RUMOR_SITE_REVOKED) != 0;
        attendance.needed += rumor_site_is_needed(counters, site);
        if (!(site->flags & RUMOR_SITE_EXCUSED) &&
            rumor_excess(counters->elapsed_ms, site->seen_ms) < RUMOR_SITE_PATIENCE_MS)
            absent_rows += site->rows;
    }
    double quorum = QUORUM * (double)(attendance.present_rows + absent_rows);
    attendance.is_minority = (double)attendance.present_rows < quorum;
    attendance.is_majority = (double)absent_rows < quorum;
    return attendance;
}
