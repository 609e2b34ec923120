/* A false alarm teaches people to ignore warnings, so each rule waits for evidence that a healthy
 * run does not give, even with skewed data, noisy batches and members that come and go. */
#include "node/watch/diagnosis.h"

#include <inttypes.h>
#include <math.h>
#include <stdarg.h>
#include <stdio.h>

#include "base/error.h"
#include "base/util.h"
#include "node/watch/words.h"

enum {
    FIRST_PAUSE_S = 60, /* Between repeats of a warning. It doubles... */
    LONGEST_PAUSE_S = 3600,
    STRIKES = 3,            /* Bad readings in a row. */
    WAITING_S = 120,        /* Time enough to copy a key and start the next machine. */
    BEREFT_S = 2,           /* On top of the time that it takes to declare a peer dead. */
    LOSS_STEPS = 20,        /* In one reading of the loss, at least. */
    SETTLING_EXCHANGES = 8, /* After a copy, weights take this many to drift to their usual gap. */
    SLOW_S = 8,
    /* Probes and summaries stay below this, so more means that weights are on their way. */
    BUSY_BYTES_PER_S = 16 * 1000,
};

const char *rumor_alert_name(rumor_alert_kind kind) {
    static const char *const names[] = {[RUMOR_NO_PEERS] = "no_peers",
                                        [RUMOR_DIVERGING] = "diverging",
                                        [RUMOR_DISAGREEING] = "disagreement",
                                        [RUMOR_SLOW_LINK] = "slow_link"};
    return names[kind];
}

static RUMOR_PRINTF(3) void find(rumor_diagnosis *d, rumor_alert_kind kind, const char *format,
                                 ...) {
    va_list args;
    va_start(args, format);
    vsnprintf(d->alerts[kind].advice, sizeof d->alerts[kind].advice, format, args);
    va_end(args);
}

static void clear(rumor_diagnosis *d, rumor_alert_kind kind) {
    d->alerts[kind].advice[0] = '\0';
}

/* Training alone is fine if it is by choice: nobody ever came, or the last peer said goodbye. */
static void check_peers(rumor_diagnosis *d, const rumor_symptoms *now) {
    clear(d, RUMOR_NO_PEERS);
    if (now->members > 1 || !(now->is_training || now->is_waiting)) {
        d->alone_since_s = 0;
        d->lost_peers = false;
        return;
    }
    if (d->alone_since_s == 0) {
        d->alone_since_s = now->now_s;
        d->lost_peers = now->dead > d->last.dead;
    }
    double alone_s = now->now_s - d->alone_since_s;
    if (now->is_waiting && alone_s >= WAITING_S)
        find(d, RUMOR_NO_PEERS,
             "no peers after %s of waiting; check that the others have this node as their --seed, "
             "the same key, and a way through the firewall to its port, or give --wait-for 1 to "
             "train alone",
             rumor_words_duration(alone_s).text);
    else if (now->is_training && d->lost_peers && alone_s >= BEREFT_S)
        find(d, RUMOR_NO_PEERS,
             "no peers: the others stopped answering, so this node learns from its own data "
             "alone; check that they run and can be reached, and it will rejoin them by itself");
}

/* The margin is in nats, or for a regression in units of the label's variance. A ratio alone would
 * not do: a site with two classes of ten sees its loss wander between 0.07 and 0.8. */
static void check_loss(rumor_diagnosis *d, const rumor_symptoms *now, uint64_t steps) {
    static const double ratio = 1.25, margin = 1;
    if (now->untrained_loss > 0)
        d->loss.untrained = d->loss.best = now->untrained_loss;
    if (now->members != d->last.members) /* Others' data pulls the weights away from ours. */
        d->loss.best = d->loss.untrained;
    if (!isfinite(now->loss))
        return;
    d->loss.sum += now->loss * (double)steps;
    d->loss.steps += steps;
    if (d->loss.steps < LOSS_STEPS)
        return;
    double loss = d->loss.sum / (double)d->loss.steps;
    d->loss.sum = 0;
    d->loss.steps = 0;
    if (d->loss.best == 0 || loss < d->loss.best)
        d->loss.best = loss;
    d->loss.strikes = loss > ratio * d->loss.best + margin ? d->loss.strikes + 1 : 0;
    clear(d, RUMOR_DIVERGING);
    if (d->loss.strikes >= STRIKES)
        find(d, RUMOR_DIVERGING,
             "the loss is diverging: %.4g, up from %.4g; start again in a new --dir with a lower "
             "--lr than %g, and look for extreme values in the data",
             loss, d->loss.best, now->lr);
}

/* Unrelated weights disagree by about 1.4. Only local steps let members drift apart. The gap
 * grows with the learning rate while that warms up, and weights that start near zero make any gap
 * look large, so the start is not judged. */
static void check_disagreement(rumor_diagnosis *d, const rumor_symptoms *now) {
    static const double warm = 0.05, growth = 3, notable = 0.5, grave = 1.1;
    if (now->members != d->last.members || now->members < 2) {
        d->disagreement.from_exchange = now->exchanges + SETTLING_EXCHANGES;
        d->disagreement.least = d->disagreement.strikes = 0;
        clear(d, RUMOR_DISAGREEING);
    }
    double gap = now->disagreement;
    if (now->progress >= 1 && gap > notable) /* A short job may give no other reading. */
        find(d, RUMOR_DISAGREEING,
             "the nodes end with a disagreement of %.2f, so their average may be worse than any "
             "one of them; start again with a lower --exchange-every or --lr, a faster link or a "
             "longer job",
             gap);
    if (!now->is_training || now->progress < warm || now->progress >= 1 ||
        now->exchanges == d->last.exchanges || !(gap > 0))
        return;
    double *least = &d->disagreement.least;
    if (now->exchanges >= d->disagreement.from_exchange && (*least == 0 || gap < *least))
        *least = gap;
    bool is_bad = gap > grave || (*least > 0 && gap > notable && gap > growth * *least);
    d->disagreement.strikes = is_bad ? d->disagreement.strikes + 1 : 0;
    clear(d, RUMOR_DISAGREEING);
    if (d->disagreement.strikes >= STRIKES)
        find(d, RUMOR_DISAGREEING,
             "the disagreement has grown to %.2f, so the nodes are learning different models and "
             "their average will be poor; start again with a lower --exchange-every or --lr, or "
             "with data that is more alike from site to site",
             gap);
}

/* A trainer also waits for slow members, but then the link is idle. */
static void check_link(rumor_diagnosis *d, const rumor_symptoms *now) {
    const rumor_symptoms *then = &d->last;
    if (!now->is_training || !now->partners || !then->partners) {
        clear(d, RUMOR_SLOW_LINK);
        d->link_wait_s = 0;
        return;
    }
    double rate = (double)rumor_excess(now->bytes, then->bytes) / (now->now_s - then->now_s);
    if (rate >= BUSY_BYTES_PER_S)
        d->link_wait_s += now->stall_s - then->stall_s;
    bool is_slow = d->link_wait_s >= SLOW_S;
    if (is_slow && rate >= BUSY_BYTES_PER_S)
        find(d, RUMOR_SLOW_LINK,
             "the link is too slow for this model: at %s/s, training waits over %s for one "
             "exchange; use a faster link, a smaller model, --lora or --head-only",
             rumor_words_bytes(rate).text, rumor_words_duration(floor(d->link_wait_s)).text);
    if (now->exchanges != then->exchanges) {
        if (!is_slow)
            clear(d, RUMOR_SLOW_LINK);
        d->link_wait_s = 0;
    }
}

void rumor_diagnose(rumor_diagnosis *d, const rumor_symptoms *now) {
    check_peers(d, now);
    check_loss(d, now, rumor_excess(now->step, d->last.step));
    check_disagreement(d, now);
    check_link(d, now);
    /* An evaluation's steps belong to the next loss that is reported. */
    uint64_t step = isnan(now->loss) && now->is_training ? d->last.step : now->step;
    d->last = *now;
    d->last.step = step;
    for (rumor_alert *v = d->alerts; v < d->alerts + RUMOR_ALERT_KINDS; v++) {
        v->is_new = *v->advice && now->now_s >= v->say_at_s;
        if (v->is_new) {
            v->pause_s = fmin(fmax(FIRST_PAUSE_S, 2 * v->pause_s), LONGEST_PAUSE_S);
            v->say_at_s = now->now_s + v->pause_s;
        }
    }
}
