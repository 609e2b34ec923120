#include "gossip/progress/counters.h"

#include <math.h>
#include <string.h>

#include "base/util.h"

rumor_counters rumor_counters_empty(rumor_budget_unit unit, uint64_t budget) {
    return (rumor_counters){.unit = unit,
                            .budget = budget,
                            .sites = {.item_size = sizeof(rumor_site), .limit = RUMOR_MAX_SITES}};
}

void rumor_counters_free(rumor_counters *counters) {
    rumor_table_clear(&counters->sites);
}

rumor_site *rumor_counters_enrol(rumor_counters *counters, uint64_t site, uint64_t rows) {
    rumor_site *known = rumor_table_put(&counters->sites, site);
    if (known) {
        counters->rows += rows - known->rows;
        known->rows = rows;
    }
    return known;
}

rumor_span rumor_counters_sites(const rumor_counters *counters) {
    return (rumor_span){counters->sites.items, counters->sites.count * sizeof(rumor_site)};
}

bool rumor_counters_read(rumor_counters *counters, rumor_span sites, rumor_span best) {
    for (size_t at = 0; at + sizeof(rumor_site) <= sites.size; at += sizeof(rumor_site)) {
        rumor_site site, *place;
        memcpy(&site, sites.data + at, sizeof site);
        if (site.rows > RUMOR_MAX_COUNT || !(site.samples >= 0 && site.samples < INFINITY) ||
            !(site.former_samples <= site.samples) || site.name[RUMOR_MAX_NAME] ||
            !(place = rumor_counters_enrol(counters, site.id, site.rows)))
            return false;
        *place = site;
    }
    if (best.size != sizeof counters->best)
        return false;
    memcpy(&counters->best, best.data, best.size);
    return sites.size % sizeof(rumor_site) == 0 && counters->rows &&
           isfinite(counters->best.loss) &&
           rumor_max(counters->best.samples, counters->best.scored_samples) <= RUMOR_MAX_COUNT;
}

static uint64_t as_count(double samples) {
    return (uint64_t)fmin(ceil(samples), (double)RUMOR_MAX_COUNT);
}

uint64_t rumor_counters_goal(const rumor_counters *counters) {
    if (counters->unit == RUMOR_BUDGET_NONE)
        return UINT64_MAX;
    if (counters->unit != RUMOR_BUDGET_EPOCHS)
        return counters->budget;
    return as_count((double)counters->budget * (double)counters->rows / 1000);
}

static uint64_t spent(const rumor_counters *counters) {
    return counters->unit == RUMOR_BUDGET_TIME ? counters->elapsed_ms : counters->samples;
}

bool rumor_counters_is_spent(const rumor_counters *counters) {
    return spent(counters) >= rumor_counters_goal(counters) ||
           counters->closed_budget >= counters->budget;
}

bool rumor_counters_has_overfitted(const rumor_counters *counters) {
    return counters->best.overfitted_budget == counters->budget;
}

double rumor_counters_fraction(const rumor_counters *counters) {
    return fmin(1, (double)spent(counters) / (double)rumor_counters_goal(counters));
}

double rumor_counters_best_fraction(const rumor_counters *counters) {
    rumor_counters then = *counters;
    then.samples = counters->best.samples;
    then.elapsed_ms = counters->best.elapsed_ms;
    return rumor_counters_fraction(&then);
}

bool rumor_counters_has_older_best(const rumor_counters *counters) {
    return counters->best.samples && counters->best.samples != counters->samples;
}

uint64_t rumor_counters_expected_samples(const rumor_counters *counters) {
    if (counters->unit != RUMOR_BUDGET_TIME)
        return rumor_counters_goal(counters);
    double fraction = rumor_counters_fraction(counters);
    return fraction > 0 ? as_count((double)counters->samples / fraction) : 0;
}

uint64_t rumor_counters_samples_left(const rumor_counters *counters) {
    return counters->unit == RUMOR_BUDGET_TIME
               ? UINT64_MAX
               : rumor_excess(rumor_counters_goal(counters), counters->samples);
}
