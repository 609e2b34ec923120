#include "gossip/progress/ledger.h"

#include <math.h>

#include "base/util.h"

rumor_ledger rumor_ledger_empty(rumor_budget_unit unit, uint64_t budget) {
    return (rumor_ledger){
        .unit = unit,
        .budget = budget,
        .sites = {.item_size = sizeof(rumor_site_rows), .limit = RUMOR_MAX_SITES}};
}

void rumor_ledger_free(rumor_ledger *ledger) {
    rumor_table_clear(&ledger->sites);
}

void rumor_ledger_enrol(rumor_ledger *ledger, rumor_site_rows site) {
    rumor_site_rows *known = rumor_table_put(&ledger->sites, site.id);
    if (known && site.rows > known->rows) {
        ledger->rows += site.rows - known->rows;
        known->rows = site.rows;
    }
}

static uint64_t as_count(double samples) {
    return (uint64_t)fmin(ceil(samples), (double)RUMOR_MAX_COUNT);
}

uint64_t rumor_ledger_goal(const rumor_ledger *ledger) {
    if (ledger->unit == RUMOR_BUDGET_NONE)
        return UINT64_MAX;
    if (ledger->unit != RUMOR_BUDGET_EPOCHS)
        return ledger->budget;
    return as_count((double)ledger->budget * (double)ledger->rows / 1000);
}

static uint64_t spent(const rumor_ledger *ledger) {
    return ledger->unit == RUMOR_BUDGET_TIME ? ledger->elapsed_ms : ledger->samples;
}

bool rumor_ledger_is_spent(const rumor_ledger *ledger) {
    return spent(ledger) >= rumor_ledger_goal(ledger);
}

double rumor_ledger_fraction(const rumor_ledger *ledger) {
    return fmin(1, (double)spent(ledger) / (double)rumor_ledger_goal(ledger));
}

uint64_t rumor_ledger_expected_samples(const rumor_ledger *ledger) {
    if (ledger->unit != RUMOR_BUDGET_TIME)
        return rumor_ledger_goal(ledger);
    double fraction = rumor_ledger_fraction(ledger);
    return fraction > 0 ? as_count((double)ledger->samples / fraction) : 0;
}

uint64_t rumor_ledger_samples_left(const rumor_ledger *ledger) {
    return ledger->unit == RUMOR_BUDGET_TIME
               ? UINT64_MAX
               : rumor_excess(rumor_ledger_goal(ledger), ledger->samples);
}
