#include "node/commands/sampler.h"

#include <math.h>

/* The k-th largest value. `best` is kept in descending order, which is quick because few values
 * are large enough to enter it. */
static float kth_largest(const float *values, size_t count, size_t k, float *best) {
    for (size_t i = 0; i < count; i++) {
        if (i >= k && values[i] <= best[k - 1])
            continue;
        size_t at = i < k ? i : k - 1;
        for (; at && best[at - 1] < values[i]; at--)
            best[at] = best[at - 1];
        best[at] = values[i];
    }
    return best[k - 1];
}

uint32_t rumor_sample(rumor_sampler *sampler, const float *logits, size_t count, float *scratch) {
    size_t likeliest = 0, k = sampler->top_k;
    for (size_t i = 1; i < count; i++)
        likeliest = logits[i] > logits[likeliest] ? i : likeliest;
    if (sampler->temperature == 0 || k == 1)
        return (uint32_t)likeliest;

    float least = k && k < count ? kth_largest(logits, count, k, scratch) : -INFINITY;
    double total = 0;
    for (size_t i = 0; i < count; i++) {
        double scaled = (logits[i] - logits[likeliest]) / sampler->temperature;
        scratch[i] = logits[i] < least ? 0 : (float)exp(scaled);
        total += scratch[i];
    }
    double left = total * rumor_random_uniform(&sampler->random);
    for (size_t i = 0; i < count; i++) {
        left -= scratch[i];
        if (left < 0)
            return (uint32_t)i;
    }
    return (uint32_t)likeliest; /* Only by rounding. */
}
