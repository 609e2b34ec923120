#include "model/data/common/scaling.h"

#include <math.h>

#include "model/data/common/number.h"

static const double FARTHEST = 1e4; /* One wild value must not overflow a step. */
static const double SUSPICIOUS_SHIFT = 10;

/* Welford's update, which stays accurate where the mean dwarfs the spread. */
void rumor_tally_add(rumor_tally *tally, double value) {
    if (!(fabs(value) <= RUMOR_LARGEST_NUMBER))
        return;
    if (tally->count == 0 || value < tally->least)
        tally->least = value;
    if (tally->count == 0 || value > tally->most)
        tally->most = value;
    tally->fractional |= value != floor(value);
    double distance = value - tally->mean;
    tally->mean += distance / (double)++tally->count;
    tally->squares += distance * (value - tally->mean);
}

/* Chan's formula for the union of two sets. */
void rumor_tally_merge(rumor_tally *tally, const rumor_tally *other) {
    if (other->count == 0)
        return;
    double share = (double)other->count / (double)(tally->count + other->count);
    double distance = other->mean - tally->mean;
    tally->squares += other->squares + distance * distance * (double)tally->count * share;
    tally->mean += distance * share;
    tally->count += other->count;
}

double rumor_tally_deviation(const rumor_tally *tally) {
    return tally->count ? sqrt(tally->squares / (double)tally->count) : 0;
}

rumor_scaling rumor_tally_scaling(const rumor_tally *tally) {
    /* What is constant here may vary at another site, and then its size is the only hint. */
    double deviation = rumor_tally_deviation(tally);
    return (rumor_scaling){tally->mean, deviation > 0 ? deviation : fmax(fabs(tally->mean), 1)};
}

float rumor_scale(rumor_scaling scaling, double value) {
    double scaled = (value - scaling.mean) / scaling.scale;
    if (fabs(scaled) > FARTHEST)
        return (float)copysign(FARTHEST, scaled);
    return isnan(scaled) ? 0 : (float)scaled;
}

bool rumor_tally_is_far(const rumor_tally *tally, rumor_scaling job) {
    enum { FEWEST_FOR_SPREAD = 30 };
    double shift = fabsf(rumor_scale(job, tally->mean));
    double spread = rumor_tally_deviation(tally) / job.scale;
    /* A column with a long tail is narrow at most sites, but its mean is then near the job's. */
    bool is_narrow = tally->count >= FEWEST_FOR_SPREAD && spread > 0 &&
                     spread * SUSPICIOUS_SHIFT * SUSPICIOUS_SHIFT < shift * shift;
    return tally->count > 0 && (hypot(shift, spread) > SUSPICIOUS_SHIFT || is_narrow);
}

bool rumor_tallies_are_apart(const rumor_tally *a, const rumor_tally *b) {
    static const double BEYOND_ALL = 3; /* Deviations, from a site with one value. */
    double x = rumor_tally_deviation(a), y = rumor_tally_deviation(b);
    double gap = fabs(a->mean - b->mean);
    if (fmin(x, y) > 0)
        return gap > SUSPICIOUS_SHIFT * fmin(x, y);
    return fmax(x, y) > 0 && gap > BEYOND_ALL * fmax(x, y);
}
