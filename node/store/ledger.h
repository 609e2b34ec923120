/* node/store/ledger.h: a private site's promise and what it has spent, as privacy.json in its state
 * directory. A checkpoint may be lost or out of date, so this file is the authority, and is written
 * before the steps that it pays for. Any thread. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/error.h"

#define RUMOR_LEDGER_NAME "privacy.json"

typedef struct {
    double epsilon, delta; /* The promise. */
    uint64_t site, rows;   /* What peers are told: a random number, and a count with noise. */
    /* These three are 0 before the first step. Costs are in RDP at this order. */
    unsigned order;
    double cost;       /* No less than that of all steps so far. */
    double least_cost; /* Of one sample. A step that got less would be mostly noise. */
} rumor_ledger;

/* `out` is all zeros if `dir` has none. A damaged one is an error. */
rumor_status rumor_ledger_read(const char *dir, rumor_ledger *out, rumor_error *err);
/* On disk once this returns, even if the power then fails. */
rumor_status rumor_ledger_write(const char *dir, const rumor_ledger *ledger, rumor_error *err);

double rumor_ledger_count_epsilon(const rumor_ledger *ledger); /* What the count of rows takes. */
double rumor_ledger_spent_epsilon(const rumor_ledger *ledger);
double rumor_ledger_most_cost(const rumor_ledger *ledger); /* Needs an order. */
