/* gossip/progress/best.h: the best weights so far, by the held-out losses of all sites, each
 * weighted by its training rows.
 * Every member keeps a copy of them beside those that it trains. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* It travels, and is stored, as it is. All zeros has scored nothing. */
typedef struct {
    uint64_t samples, elapsed_ms; /* Of the job when the weights were made; 0 if there are none. */
    double loss;
    uint64_t panel; /* Names the held-out samples that `loss` is of. */

    uint64_t scored_samples;    /* Of the job at the latest score. */
    uint64_t worse, far_worse;  /* Scores in a row since the best. */
    uint64_t is_result;         /* They are to be preferred to the last weights. */
    uint64_t spends_all;        /* A user has chosen the budget, so the job never ends early... */
    uint64_t overfitted_budget; /* ...as it did in this one; or 0. */
} rumor_best;

_Static_assert(sizeof(rumor_best) == 80, "checkpoints hold this layout");

typedef struct {
    uint64_t samples, elapsed_ms, panel;
    double loss;
    double best_loss; /* Of the best weights, if they were last scored on another panel. */
    double noise;     /* The share by which the loss may exceed the best by chance alone. */
    bool is_final;
} rumor_pooled_score;

/* The job's samples at which the next score is due, given those of the whole job. */
uint64_t rumor_best_next_score(const rumor_best *best, uint64_t expected, uint64_t held_out);
bool rumor_best_needs_rescoring(const rumor_best *best, uint64_t panel);
/* True if the weights that were scored are the best now. */
bool rumor_best_record(rumor_best *best, const rumor_pooled_score *score);
void rumor_best_forget(rumor_best *best); /* So that the next weights to be scored are the best. */
bool rumor_best_shows_overfitting(const rumor_best *best, uint64_t expected);
