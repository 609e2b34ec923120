/* gossip/progress/ledger.h: how far a job has come, and how far it is to go. */
#pragma once

#include <stdbool.h>

#include "base/table.h"
#include "gossip/wire/wire.h"

enum { RUMOR_MAX_SITES = 65536 };

typedef enum {
    RUMOR_BUDGET_EPOCHS,  /* In thousandths of a pass over every site's rows. */
    RUMOR_BUDGET_SAMPLES, /* In samples. */
    RUMOR_BUDGET_TIME,    /* In milliseconds of training. */
    /* The job ends when every member is done. Its budget starts at 1, and is raised by a member
     * that hears of the end while it is still training. */
    RUMOR_BUDGET_NONE,
} rumor_budget_unit;

typedef struct {
    uint64_t id, rows;
} rumor_site_rows;

typedef struct {
    rumor_budget_unit unit;
    uint64_t budget, samples, elapsed_ms;
    rumor_table sites; /* Of rumor_site_rows: all that ever took part. */
    uint64_t rows;     /* Theirs. */
} rumor_ledger;

rumor_ledger rumor_ledger_empty(rumor_budget_unit unit, uint64_t budget);
void rumor_ledger_free(rumor_ledger *ledger);
/* A site's rows count once, however often it comes. Past RUMOR_MAX_SITES they do not count. */
void rumor_ledger_enrol(rumor_ledger *ledger, rumor_site_rows site);

uint64_t rumor_ledger_goal(const rumor_ledger *ledger); /* In samples, or in milliseconds. */
bool rumor_ledger_is_spent(const rumor_ledger *ledger);
double rumor_ledger_fraction(const rumor_ledger *ledger);
/* The samples of the whole job. With a budget of time this is a forecast, and 0 at first. */
uint64_t rumor_ledger_expected_samples(const rumor_ledger *ledger);
/* The most that may still be trained on. */
uint64_t rumor_ledger_samples_left(const rumor_ledger *ledger);
