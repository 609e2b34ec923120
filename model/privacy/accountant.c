#include "model/privacy/accountant.h"

#include <math.h>

static const double LEAST_NOISE = 0.05, MOST_NOISE = 1e6, NOISE_TOLERANCE = 1e-6;

/* log(e^a + e^b) */
static double log_add(double a, double b) {
    return fmax(a, b) + log1p(exp(-fabs(a - b)));
}

/* The cost is log(A) / (order - 1), where A is the mean of exp(k (k - 1) / (2 noise²)) over a
 * binomial k. A is barely above 1, so this sums A - 1, to which k = 0 and 1 add nothing. */
double rumor_rdp_of_step(unsigned order, double rate, double noise) {
    double unit = 1 / (2 * noise * noise);
    if (rate >= 1)
        return order * unit;
    double log_odds = log(rate) - log1p(-rate), log_excess = -INFINITY;
    double log_chance = order * log1p(-rate) + log(order) + log_odds; /* Of k = 1. */
    for (unsigned k = 2; k <= order; k++) {
        double exponent = unit * k * (k - 1);
        log_chance += log((double)(order - k + 1) / k) + log_odds;
        log_excess = log_add(log_excess, log_chance + exponent + log(-expm1(-exponent)));
    }
    return log_add(0, log_excess) / (order - 1);
}

double rumor_rdp_epsilon(unsigned order, double cost, double delta) {
    return cost + log1p(-1.0 / order) - (log(delta) + log(order)) / (order - 1);
}

double rumor_rdp_noise(unsigned order, double rate, double cost) {
    double low = LEAST_NOISE, high = MOST_NOISE;
    if (!(rumor_rdp_of_step(order, rate, high) <= cost))
        return INFINITY;
    while (high > low * (1 + NOISE_TOLERANCE)) {
        double middle = sqrt(low * high);
        if (rumor_rdp_of_step(order, rate, middle) <= cost)
            high = middle;
        else
            low = middle;
    }
    return high;
}

unsigned rumor_rdp_best_order(double epsilon, double delta, double rate, double steps) {
    enum { SPACING = 16 }; /* High orders are tried a sixteenth apart. */
    unsigned best = RUMOR_MOST_ORDER;
    double least = INFINITY;
    for (unsigned order = RUMOR_LEAST_ORDER; order <= RUMOR_MOST_ORDER;
         order += 1 + order / SPACING) {
        double cost = (epsilon - rumor_rdp_epsilon(order, 0, delta)) / steps;
        if (cost > 0 && rumor_rdp_of_step(order, rate, fmin(least, MOST_NOISE)) <= cost) {
            least = rumor_rdp_noise(order, rate, cost);
            best = order;
        }
    }
    return best;
}
