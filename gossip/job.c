#include "gossip/job.h"

#include <math.h>

#include "base/util.h"

uint64_t rumor_view_cluster_samples(const rumor_view *view, const rumor_work *work) {
    return view->cluster_samples + (work->samples - view->seen.samples);
}

static uint64_t spent(const rumor_view *view, const rumor_work *work) {
    if (view->unit == RUMOR_BUDGET_TIME)
        return view->elapsed_ms;
    return rumor_view_cluster_samples(view, work);
}

double rumor_view_fraction(const rumor_view *view, const rumor_work *work) {
    return view->goal ? fmin(1, (double)spent(view, work) / (double)view->goal) : 0;
}

uint64_t rumor_view_allowance(const rumor_view *view, const rumor_work *work, uint64_t batch) {
    if (view->phase != RUMOR_PHASE_TRAINING || view->resting || work->done ||
        work->samples >= view->pause_at_samples || work->steps >= view->pause_at_steps ||
        work->divergences != view->seen.divergences)
        return 0;
    uint64_t count = rumor_min(batch, view->largest_step);
    if (view->unit == RUMOR_BUDGET_TIME)
        return count;
    return rumor_min(count, rumor_excess(view->goal, spent(view, work)));
}

bool rumor_view_wants_report(const rumor_view *view, const rumor_work *work) {
    enum { CLOCK_TICK_MS = 10 }; /* How closely a time budget and its schedule are followed. */
    if (work->divergences != view->seen.divergences || work->done != view->seen.done)
        return true;
    if (work->steps == view->seen.steps)
        return false;
    if (work->samples >= view->report_at_samples || work->steps >= view->report_at_steps)
        return true;
    if (view->unit == RUMOR_BUDGET_TIME)
        return work->trained_ms >= view->seen.trained_ms + CLOCK_TICK_MS;
    return spent(view, work) >= view->goal;
}
