#include "gossip/averaging/outliers.h"

#include <math.h>

#include "gossip/averaging/parameters.h"

static bool counts(const rumor_report_head *report) {
    return report && report->rows;
}

/* The weights that are nearest to all the others. Of two, noise has more likely made the larger. */
static const rumor_fingerprint *medoid(const rumor_report_head *const *reports, size_t count) {
    const rumor_fingerprint *best = NULL;
    double least = INFINITY;
    for (size_t i = 0; i < count; i++) {
        if (!counts(reports[i]))
            continue;
        const rumor_fingerprint *own = &reports[i]->weights;
        double sum = 0;
        for (size_t k = 0; k < count; k++)
            sum += counts(reports[k]) ? rumor_fingerprint_distance(own, &reports[k]->weights) : 0;
        if (!best || sum < least ||
            (sum == least && rumor_fingerprint_norm(own) < rumor_fingerprint_norm(best))) {
            best = own;
            least = sum;
        }
    }
    return best;
}

/* A small site's gradient is rightly large, and so is the delta of a member that took more steps.
 * So a delta is too large only if it is so by each of these measures. */
enum { PLAIN, BY_ROWS, BY_STEP, MEASURES };

static double measure(const rumor_report_head *report, int kind) {
    return kind == PLAIN     ? report->norm
           : kind == BY_ROWS ? report->norm * (double)report->rows
                             : report->norm / fmax(1, (double)report->steps);
}

/* The upper of two middle values. With fewer than three, none can be called unusual. */
static double median(const rumor_report_head *const *reports, size_t count, int kind) {
    double sorted[RUMOR_MOST_DELTAS];
    size_t filled = 0;
    for (size_t i = 0; i < count; i++) {
        if (!counts(reports[i]) || reports[i]->norm == 0)
            continue;
        size_t at = filled++;
        for (; at && sorted[at - 1] > measure(reports[i], kind); at--)
            sorted[at] = sorted[at - 1];
        sorted[at] = measure(reports[i], kind);
    }
    return filled < 3 ? INFINITY : sorted[filled / 2];
}

void rumor_outliers_rule(const rumor_report_head *const *reports, size_t count, bool weights_agree,
                         bool is_gradient, rumor_ruling *out) {
    const rumor_fingerprint *typical = medoid(reports, count);
    double norm_limit = is_gradient ? rumor_rule.gradient_limit : rumor_rule.local_limit;
    for (size_t i = 0; i < count; i++) {
        out[i] = (rumor_ruling){.distance = NAN};
        if (!counts(reports[i]))
            continue;
        const rumor_fingerprint *own = &reports[i]->weights;
        double size = rumor_fingerprint_norm(typical), room = 0;
        for (size_t k = 0; k < count; k++)
            if (k != i && counts(reports[k]))
                out[i].distance =
                    fmax(out[i].distance,
                         rumor_fingerprint_distance(own, &reports[k]->weights) / fmax(size, 1e-30));
        out[i].is_outlier = weights_agree && rumor_fingerprint_distance(own, typical) >
                                                 rumor_rule.weights_tolerance * size;
        for (int kind = 0; kind < MEASURES; kind++)
            room =
                fmax(room, norm_limit * median(reports, count, kind) / measure(reports[i], kind));
        if (!is_gradient && size > 0) /* This holds even between two members. */
            room = fmin(room, norm_limit * size / reports[i]->norm);
        /* Squared, so that the larger a wild delta is, the less of it gets in. */
        out[i].share = out[i].is_outlier ? 0 : fmin(1, room * room);
    }
}
