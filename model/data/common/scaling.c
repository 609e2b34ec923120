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

rumor_scaling rumor_tally_scaling(const rumor_tally *tally) {
    /* What is constant here may vary at another site, and then its size is the only hint. */
    double deviation = tally->count ? sqrt(tally->squares / (double)tally->count) : 0;
    return (rumor_scaling){tally->mean, deviation > 0 ? deviation : fmax(fabs(tally->mean), 1)};
}

float rumor_scale(rumor_scaling scaling, double value) {
    double scaled = (value - scaling.mean) / scaling.scale;
    if (fabs(scaled) > FARTHEST)
        return (float)copysign(FARTHEST, scaled);
    return isnan(scaled) ? 0 : (float)scaled;
}

bool rumor_tally_is_far(const rumor_tally *tally, rumor_scaling founders) {
    return tally->count > 0 && fabsf(rumor_scale(founders, tally->mean)) > SUSPICIOUS_SHIFT;
}
