#include "node/run/spending.h"

#include <math.h>

#include "base/util.h"
#include "model/privacy/accountant.h"

/* Most rows' gradients are longer than this early on, and Adam and Muon ignore the scale. */
static const double CLIP = 1;
/* Of the job. A site's last steps may overshoot its share a little. */
static const double MARGIN = 0.003;
/* Of the budget. The ledger on disk is up to this far ahead, which is what a crash loses. */
static const double RESERVE = 0.02;
/* Of what the first samples got. Below it, fewer good steps beat many that are mostly noise. */
static const double LEAST_SHARE = 0.25;
/* The noise is worked out again when a step's share has moved by this much. */
static const double DRIFT = 0.01;

static rumor_status store(rumor_spending *s, double cost, rumor_error *err) {
    rumor_ledger ledger = s->ledger;
    ledger.cost = cost;
    RUMOR_TRY(rumor_ledger_write(s->dir, &ledger, err));
    s->stored_cost = cost;
    return RUMOR_OK;
}

rumor_status rumor_spending_pay(rumor_spending *s, uint64_t samples, rumor_forecast forecast,
                                rumor_error *err) {
    rumor_ledger *ledger = &s->ledger;
    samples = rumor_clamp(samples, 1, ledger->rows);
    double count = (double)samples, rate = count / (double)ledger->rows;
    double to_come = fmax(forecast.left, count) + MARGIN * forecast.all;
    if (!ledger->order) {
        ledger->order = rumor_rdp_best_order(ledger->epsilon - rumor_ledger_count_epsilon(ledger),
                                             ledger->delta, rate, to_come / count);
        ledger->least_cost = LEAST_SHARE * rumor_ledger_most_cost(ledger) / to_come;
    }
    double most = rumor_ledger_most_cost(ledger);
    double share = count * fmax((most - ledger->cost) / to_come, ledger->least_cost);
    if (samples != s->step.samples || fabs(s->step_cost / share - 1) > DRIFT) {
        s->step =
            (rumor_private_step){rate, CLIP, rumor_rdp_noise(ledger->order, rate, share), samples};
        s->step_cost = rumor_rdp_of_step(ledger->order, rate, s->step.noise);
    }
    double cost = ledger->cost + s->step_cost;
    s->is_spent |= !(cost <= most) || !isfinite(s->step.noise);
    if (s->is_spent)
        return RUMOR_OK;
    if (cost > s->stored_cost)
        RUMOR_TRY(store(s, fmin(most, cost + RESERVE * most), err));
    ledger->cost = cost;
    return RUMOR_OK;
}

rumor_status rumor_spending_settle(rumor_spending *s, rumor_error *err) {
    return s->stored_cost > s->ledger.cost ? store(s, s->ledger.cost, err) : RUMOR_OK;
}
