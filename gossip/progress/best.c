#include "gossip/progress/best.h"

#include "base/util.h"

enum {
    MOST_SCORES = 40, /* In a job. */
    /* Scoring a sample costs a third of training on one, so this keeps it to a tenth of the work.
     */
    TRAINED_PER_SCORED = 3,
    /* A job overfits if so many scores in a row are far worse than the best, and a fifth of its
     * budget has brought no better one. */
    FAR_WORSE_SCORES = 4,
    FRUITLESS_PARTS = 5,
};

static const double FAR_WORSE = 1.1;

uint64_t rumor_best_next_score(const rumor_best *best, uint64_t expected, uint64_t held_out) {
    if (!held_out)
        return UINT64_MAX;
    return best->scored_samples + rumor_max(expected / MOST_SCORES, TRAINED_PER_SCORED * held_out);
}

bool rumor_best_needs_rescoring(const rumor_best *best, uint64_t panel) {
    return best->samples && best->panel != panel;
}

/* Until the job ends, the last weights are newer than any score. One worse score may be noise, and
 * is no reason to prefer older weights to them. Nor is the least of many noisy scores, which may
 * well be that of weights that have hardly been trained. */
bool rumor_best_record(rumor_best *best, const rumor_pooled_score *score) {
    if (rumor_best_needs_rescoring(best, score->panel))
        best->loss = score->best_loss;
    best->panel = score->panel;
    bool is_best = !best->samples || score->loss <= best->loss;
    if (is_best) {
        best->samples = score->samples;
        best->elapsed_ms = score->elapsed_ms;
        best->loss = score->loss;
    }
    best->worse = is_best ? 0 : best->worse + 1;
    bool is_chance = score->loss <= (1 + score->noise) * best->loss;
    best->far_worse = !is_chance && score->loss > FAR_WORSE * best->loss ? best->far_worse + 1 : 0;
    best->is_result = !is_chance && best->worse >= (score->is_final ? 1 : 2);
    return is_best;
}

void rumor_best_forget(rumor_best *best) {
    best->samples = best->worse = best->far_worse = best->is_result = 0;
}

bool rumor_best_shows_overfitting(const rumor_best *best, uint64_t expected) {
    return best->far_worse >= FAR_WORSE_SCORES &&
           best->scored_samples >= best->samples + expected / FRUITLESS_PARTS;
}
