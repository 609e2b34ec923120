/* gossip/progress/counters.h: how far a job has come, and how far it is to go. */
#pragma once

#include <stdbool.h>

#include "base/table.h"
#include "gossip/progress/best.h"
#include "gossip/progress/site.h"

typedef enum {
    RUMOR_BUDGET_EPOCHS,  /* In thousandths of a pass over every site's rows. */
    RUMOR_BUDGET_SAMPLES, /* In samples. */
    RUMOR_BUDGET_TIME,    /* In milliseconds of training. */
    /* The job ends when every member is done. Its budget starts at 1, and is raised by a member
     * that hears of the end while it is still training. */
    RUMOR_BUDGET_NONE,
} rumor_budget_unit;

typedef struct {
    rumor_budget_unit unit;
    uint64_t budget, samples, elapsed_ms;
    uint64_t closed_budget; /* The budget in which the job ended early; or 0. */
    rumor_table sites;      /* Of rumor_site: all that ever took part. */
    uint64_t rows;          /* Theirs. */
    rumor_best best;
} rumor_counters;

rumor_counters rumor_counters_empty(rumor_budget_unit unit, uint64_t budget);
void rumor_counters_free(rumor_counters *counters);
/* A site counts once, with the rows that it had last. NULL past RUMOR_MAX_SITES. */
rumor_site *rumor_counters_enrol(rumor_counters *counters, uint64_t site, uint64_t rows);

rumor_span rumor_counters_sites(const rumor_counters *counters); /* As they travel. */
/* Gives empty counters their sites and their best. False if either is malformed. */
bool rumor_counters_read(rumor_counters *counters, rumor_span sites, rumor_span best);

uint64_t rumor_counters_goal(const rumor_counters *counters); /* In samples, or in milliseconds. */
bool rumor_counters_is_spent(const rumor_counters *counters);
bool rumor_counters_has_overfitted(const rumor_counters *counters); /* And so has ended early. */
double rumor_counters_fraction(const rumor_counters *counters);
double
rumor_counters_best_fraction(const rumor_counters *counters); /* When the best weights were made. */
/* True if there are best weights, and they are not the very last. */
bool rumor_counters_has_older_best(const rumor_counters *counters);
/* The samples of the whole job. With a budget of time this is a forecast, and 0 at first. */
uint64_t rumor_counters_expected_samples(const rumor_counters *counters);
/* The most that may still be trained on. */
uint64_t rumor_counters_samples_left(const rumor_counters *counters);
