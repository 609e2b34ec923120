/* node/run/spending.h: how a private site spreads its budget over a job. The cluster chooses the
 * size of each step, and the job may grow, so each step gets its share of what is left, and the
 * noise that this pays for. Nothing here depends on the rows. Main thread only. */
#pragma once

#include "model/privacy/private_gradient.h"
#include "node/store/ledger.h"

/* Start it with `dir`, and `ledger` and `stored_cost` as they are on disk. */
typedef struct {
    const char *dir;
    rumor_ledger ledger; /* Its cost is exact. */
    double stored_cost;
    rumor_private_step step; /* The last. */
    double step_cost;
    bool is_spent;
} rumor_spending;

/* Of this site's samples: those in the whole job, and those still to come. */
typedef struct {
    double all, left;
} rumor_forecast;

/* Pays for a step of `samples` and describes it in `step`, or else sets `is_spent`. After a failure
 * the step must not be taken. */
rumor_status rumor_spending_pay(rumor_spending *spending, uint64_t samples, rumor_forecast forecast,
                                rumor_error *err);
/* Takes back what was set aside on disk for steps that never came. */
rumor_status rumor_spending_settle(rumor_spending *spending, rumor_error *err);
