#include "gossip/sim/audit.h"

#include <math.h>

#include "base/random.h"

typedef struct {
    uint64_t key;
    double change, magnitude; /* The second bounds the rounding in the first. */
    double share;
} debt;

/* Places count differently, so that a delta applied in the wrong place shows. */
static double weighted_sum(const float *weights, const rumor_task *task, double *magnitude) {
    double sum = 0;
    for (size_t i = task->offset; i < task->offset + task->count; i++) {
        sum += (double)(1 + i % 7) * weights[i];
        *magnitude += fabsf(weights[i]);
    }
    return sum;
}

const char *rumor_audit_run(rumor_audit *audit, uint64_t self, rumor_task *task, float *weights,
                            const rumor_steering_arrays *arrays) {
    bool answers = task->kind == RUMOR_TASK_ANSWER;
    if (!answers && task->kind != RUMOR_TASK_APPLY) {
        rumor_task_run(task, weights, arrays);
        return NULL;
    }
    double magnitude = 0, before = weighted_sum(weights, task, &magnitude);
    rumor_task_run(task, weights, arrays);
    double change = weighted_sum(weights, task, &magnitude) - before;
    if (!isfinite(change))
        return NULL;
    float share = task->deal.share;

    audit->debts.item_size = sizeof(debt);
    audit->debts.limit = SIZE_MAX;
    uint64_t key =
        rumor_mix(rumor_mix(answers ? task->peer : self) + task->serial) + task->fragment;
    debt *owed =
        answers ? rumor_table_put(&audit->debts, key) : rumor_table_find(&audit->debts, key);
    if (!owed)
        return answers ? "out of memory" : "a delta was applied twice, or never sent";
    if (answers) {
        *owed = (debt){key, change, magnitude, share};
        return NULL;
    }
    bool cancels =
        fabs(owed->change * share + change * owed->share) <= 1e-6 * (magnitude + owed->magnitude);
    rumor_table_remove(&audit->debts, key);
    return cancels ? NULL : "a pair's changes did not cancel";
}
