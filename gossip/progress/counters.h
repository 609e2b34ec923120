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
    uint64_t closed_budget; /* One that counts as spent, whatever is left of it; or 0. */
    rumor_table sites;      /* Of rumor_site: all that ever took part. */
    uint64_t rows;          /* Theirs. */
    rumor_best best;
} rumor_ledger;

rumor_ledger rumor_ledger_empty(rumor_budget_unit unit, uint64_t budget);
void rumor_ledger_free(rumor_ledger *ledger);
/* A site counts once, with the rows that it had last. NULL past RUMOR_MAX_SITES. */
rumor_site *rumor_ledger_enrol(rumor_ledger *ledger, uint64_t site, uint64_t rows);

rumor_span rumor_ledger_sites(const rumor_ledger *ledger); /* As they travel. */
/* Gives a ledger without sites its sites and its best. False if either is malformed. */
bool rumor_ledger_read(rumor_ledger *ledger, rumor_span sites, rumor_span best);

uint64_t rumor_ledger_goal(const rumor_ledger *ledger); /* In samples, or in milliseconds. */
bool rumor_ledger_is_spent(const rumor_ledger *ledger);
bool rumor_ledger_has_overfitted(const rumor_ledger *ledger); /* And so has ended early. */
double rumor_ledger_fraction(const rumor_ledger *ledger);
double
rumor_ledger_best_fraction(const rumor_ledger *ledger); /* When the best weights were made. */
/* True if there are best weights, and they are not the very last. */
bool rumor_ledger_has_older_best(const rumor_ledger *ledger);
/* The samples of the whole job. With a budget of time this is a forecast, and 0 at first. */
uint64_t rumor_ledger_expected_samples(const rumor_ledger *ledger);
/* The most that may still be trained on. */
uint64_t rumor_ledger_samples_left(const rumor_ledger *ledger);
