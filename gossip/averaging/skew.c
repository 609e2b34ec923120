#include "gossip/averaging/skew.h"

#include <math.h>

#include "gossip/averaging/parameters.h"

/* A member that takes more or longer steps differs from the mean along the mean, whatever its data.
 * So only the part across the mean counts, unless the mean is little else than this delta: a
 * newcomer's is so large if it has much to teach a trained model. */
void rumor_skew_read(rumor_skew *skew, const rumor_sketch *own, const rumor_sketch *mean,
                     double weight) {
    static const double rounding = 1e-3; /* A smaller share of the delta may be the codec's work. */
    double mean2 = rumor_sketch_dot(mean, mean);
    double along = mean2 > 0 ? rumor_sketch_dot(own, mean) / mean2 : 0;
    if (1 - weight * along < rumor_rule.drowned_share * (1 - weight))
        along = 1;
    rumor_sketch across;
    for (size_t i = 0; i < RUMOR_SKETCH; i++)
        across.values[i] = (float)(own->values[i] - along * mean->values[i]);
    double across2 = rumor_sketch_dot(&across, &across);
    if (skew->readings == rumor_rule.skew_readings)
        return;
    skew->readings++;
    if (!(across2 > rounding * rumor_sketch_dot(own, own)))
        return;
    for (size_t i = 0; i < RUMOR_SKETCH; i++)
        skew->directions.values[i] += (float)(across.values[i] / sqrt(across2));
}

/* The mean cosine between two readings: near 0 for like data. The square of a sum of k unit vectors
 * is k, plus the cosines of its k (k - 1) ordered pairs. */
static double persistence(const rumor_skew *skew) {
    double k = skew->readings;
    return k < 2 ? 0 : (rumor_sketch_dot(&skew->directions, &skew->directions) - k) / (k * (k - 1));
}

/* Chance counts for more in fewer readings, so an early finding needs stronger evidence. */
bool rumor_skew_is_found(const rumor_skew *skew, bool of_gradients, double overlap) {
    if (skew->readings < rumor_rule.least_readings)
        return false;
    double threshold = of_gradients ? rumor_rule.gradient_threshold : rumor_rule.local_threshold;
    threshold =
        fmin(threshold * rumor_rule.skew_readings / skew->readings, rumor_rule.most_threshold);
    double usual = rumor_rule.overlap_margin * overlap;
    return persistence(skew) > usual + (1 - usual) * threshold;
}

rumor_signature rumor_skew_signature(const rumor_skew *skew) {
    _Static_assert(RUMOR_SKETCH == 64 * RUMOR_SIGNATURE_WORDS, "a bit for each value");
    rumor_signature signature = {0};
    for (size_t i = 0; i < RUMOR_SKETCH; i++) {
        signature.positive[i / 64] |= (uint64_t)(skew->directions.values[i] > 0) << i % 64;
        signature.negative[i / 64] |= (uint64_t)(skew->directions.values[i] < 0) << i % 64;
    }
    return signature;
}
