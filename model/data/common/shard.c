#include "model/data/common/shard.h"

#include <math.h>

#include "base/random.h"
#include "base/util.h"
#include "model/data/common/permutation.h"

/* Changing this makes the shards of two versions overlap. */
static const uint64_t SHARD_SEED = 0x72756d6f72;
static const double SMALLEST_ALPHA = 1e-6, LARGEST_ALPHA = 1e6;

rumor_status rumor_shard_check(const rumor_data_config *config, rumor_error *err) {
    if (config->shard_count > RUMOR_MAX_SHARDS)
        return rumor_fail(err, RUMOR_BAD_INPUT, "%u shards, but the limit is %d",
                          config->shard_count, RUMOR_MAX_SHARDS);
    if (config->shard_index >= rumor_max(config->shard_count, 1))
        return rumor_fail(err, RUMOR_BAD_INPUT, "there is no shard %u/%u: shards count from 0",
                          config->shard_index, config->shard_count);
    double alpha = config->dirichlet_alpha;
    if (config->split == RUMOR_SPLIT_DIRICHLET &&
        !(alpha >= SMALLEST_ALPHA && alpha <= LARGEST_ALPHA))
        return rumor_fail(err, RUMOR_BAD_INPUT, "dirichlet:%g is outside the range %g to %g", alpha,
                          SMALLEST_ALPHA, LARGEST_ALPHA);
    return RUMOR_OK;
}

/* The logarithm of a Gamma(alpha) variate, which itself would underflow for a small alpha.
 * Marsaglia and Tsang's method draws Gamma(alpha + 1); a factor U^(1/alpha) gives Gamma(alpha). */
static double log_gamma_variate(rumor_random *rng, double alpha) {
    double d = alpha + 1 - 1.0 / 3;
    for (;;) {
        double x = rumor_random_normal(rng);
        double v = pow(1 + x / sqrt(9 * d), 3);
        if (v > 0 && log(1 - rumor_random_uniform(rng)) < x * x / 2 + d - d * v + d * log(v))
            return log(d * v) + log(1 - rumor_random_uniform(rng)) / alpha;
    }
}

/* log(e^a + e^b) */
static double log_add(double a, double b) {
    return fmax(a, b) + log1p(exp(-fabs(a - b)));
}

/* Gamma variates over their sum are a Dirichlet draw. Every shard draws all of them, so that one
 * shard's `to` is exactly the next one's `from`. */
static void plan_share(rumor_shard *shard, uint8_t label, double alpha) {
    rumor_random rng = {rumor_mix(SHARD_SEED + label)};
    double before = -INFINITY, through = -INFINITY, total = -INFINITY;
    for (uint32_t i = 0; i < shard->count; i++) {
        total = log_add(total, log_gamma_variate(&rng, alpha));
        if (i < shard->index)
            before = total;
        if (i == shard->index)
            through = total;
    }
    shard->shares[label].from = exp(before - total);
    shard->shares[label].to = exp(through - total);
}

void rumor_shard_plan(rumor_shard *shard, const rumor_data_config *config, const uint8_t *labels,
                      size_t rows, size_t held_out) {
    *shard = (rumor_shard){.rows = rows,
                           .held_out = held_out,
                           .index = config->shard_index,
                           .count = (uint32_t)rumor_max(config->shard_count, 1),
                           .split = config->split};
    if (shard->split != RUMOR_SPLIT_DIRICHLET)
        return;
    bool planned[RUMOR_LABEL_VALUES] = {false};
    for (size_t row = 0; row < rows; row++) {
        if (!planned[labels[row]])
            plan_share(shard, labels[row], config->dirichlet_alpha);
        planned[labels[row]] = true;
    }
}

/* `rank` is a row's place in the shuffle of those that are not held out. */
static bool owns(const rumor_shard *shard, size_t rank, uint8_t label) {
    if (shard->split == RUMOR_SPLIT_IID)
        return rank % shard->count == shard->index;
    if (shard->split == RUMOR_SPLIT_LABEL)
        return label % shard->count == shard->index;
    double place = ((double)rank + 0.5) / (double)(shard->rows - shard->held_out);
    return place >= shard->shares[label].from && place < shard->shares[label].to;
}

rumor_row_use rumor_shard_use(const rumor_shard *shard, size_t row, uint8_t label) {
    /* Files are often sorted by class, so go by a shuffle of the rows. */
    size_t rank = rumor_permute(SHARD_SEED, shard->rows, row);
    if (rank < shard->held_out)
        return RUMOR_ROW_EVAL;
    return owns(shard, rank - shard->held_out, label) ? RUMOR_ROW_TRAIN : RUMOR_ROW_SKIP;
}
