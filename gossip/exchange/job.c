#include "gossip/exchange/job.h"

#include <math.h>

#include "base/util.h"

uint64_t rumor_view_cluster_samples(const rumor_view *view, const rumor_work *work) {
    return view->cluster_samples + (work->samples - view->seen.samples);
}

double rumor_view_fraction(const rumor_view *view, const rumor_work *work) {
    double spent =
        view->spent + view->spent_per_sample * (double)(work->samples - view->seen.samples);
    return view->goal ? fmin(1, spent / (double)view->goal) : 0;
}

uint64_t rumor_view_allowance(const rumor_view *view, const rumor_work *work) {
    if (view->phase != RUMOR_PHASE_TRAINING || work->done || work->steps >= view->pause_at_steps ||
        work->divergences != view->seen.divergences)
        return 0;
    return rumor_min(view->step_samples, rumor_excess(view->pause_at_samples, work->samples));
}

bool rumor_view_wants_report(const rumor_view *view, const rumor_work *work) {
    enum { CLOCK_TICK_US = 10000 }; /* How closely a time budget and its schedule are followed. */
    const rumor_work *seen = &view->seen;
    if (work->divergences != seen->divergences || work->done != seen->done ||
        work->offers != seen->offers)
        return true;
    if (work->steps == seen->steps)
        return false;
    return work->samples >= view->pause_at_samples || work->steps >= view->report_at_steps ||
           (view->unit == RUMOR_BUDGET_TIME && work->busy_us >= seen->busy_us + CLOCK_TICK_US);
}
