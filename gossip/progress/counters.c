#include "gossip/progress/counters.h"

#include <math.h>
#include <string.h>

#include "base/util.h"

rumor_ledger rumor_ledger_empty(rumor_budget_unit unit, uint64_t budget) {
    return (rumor_ledger){.unit = unit,
                          .budget = budget,
                          .sites = {.item_size = sizeof(rumor_site), .limit = RUMOR_MAX_SITES}};
}

void rumor_ledger_free(rumor_ledger *ledger) {
    rumor_table_clear(&ledger->sites);
}

rumor_site *rumor_ledger_enrol(rumor_ledger *ledger, uint64_t site, uint64_t rows) {
    rumor_site *known = rumor_table_put(&ledger->sites, site);
    if (known) {
        ledger->rows += rows - known->rows;
        known->rows = rows;
    }
    return known;
}

rumor_span rumor_ledger_sites(const rumor_ledger *ledger) {
    return (rumor_span){ledger->sites.items, ledger->sites.count * sizeof(rumor_site)};
}

bool rumor_ledger_read(rumor_ledger *ledger, rumor_span sites, rumor_span best) {
    for (size_t at = 0; at + sizeof(rumor_site) <= sites.size; at += sizeof(rumor_site)) {
        rumor_site site, *place;
        memcpy(&site, sites.data + at, sizeof site);
        if (site.rows > RUMOR_MAX_COUNT || !(site.samples >= 0 && site.samples < INFINITY) ||
            !(site.former_samples <= site.samples) || site.name[RUMOR_MAX_NAME] ||
            !(place = rumor_ledger_enrol(ledger, site.id, site.rows)))
            return false;
        *place = site;
    }
    if (best.size != sizeof ledger->best)
        return false;
    memcpy(&ledger->best, best.data, best.size);
    return sites.size % sizeof(rumor_site) == 0 && ledger->rows && isfinite(ledger->best.loss) &&
           rumor_max(ledger->best.samples, ledger->best.scored_samples) <= RUMOR_MAX_COUNT;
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
    return spent(ledger) >= rumor_ledger_goal(ledger) || ledger->closed_budget >= ledger->budget;
}

bool rumor_ledger_has_overfitted(const rumor_ledger *ledger) {
    return ledger->best.overfitted_budget == ledger->budget;
}

double rumor_ledger_fraction(const rumor_ledger *ledger) {
    return fmin(1, (double)spent(ledger) / (double)rumor_ledger_goal(ledger));
}

double rumor_ledger_best_fraction(const rumor_ledger *ledger) {
    rumor_ledger then = *ledger;
    then.samples = ledger->best.samples;
    then.elapsed_ms = ledger->best.elapsed_ms;
    return rumor_ledger_fraction(&then);
}

bool rumor_ledger_has_older_best(const rumor_ledger *ledger) {
    return ledger->best.samples && ledger->best.samples != ledger->samples;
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
