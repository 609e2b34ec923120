#include "node/watch/class_scores.h"

#include <math.h>

#include "node/system/log.h"

static double share(uint64_t part, uint64_t rest) {
    return part + rest ? (double)part / (double)(part + rest) : NAN;
}

static uint64_t total_of(const uint64_t confusion[4]) {
    return confusion[0] + confusion[1] + confusion[2] + confusion[3];
}

static json_t *pair(double first, double second) {
    return json_pack("[oo]", rumor_json_number(first), rumor_json_number(second));
}

json_t *rumor_site_class_scores(const rumor_summary *summary) {
    const uint64_t *c = summary->confusion;
    bool has_two = total_of(c) > 0;
    // clang-format off
    return json_pack("{so so so so so so so so}",
        "held_out", summary->held_out ? json_integer((json_int_t)summary->held_out) : json_null(),
        "balanced_accuracy", rumor_json_number(summary->balanced_accuracy),
        "auc", rumor_json_number(summary->auc),
        "majority_share", rumor_json_number(summary->majority_share),
        "lowest_recall", rumor_json_number(summary->lowest_recall),
        "recall", has_two ? pair(share(c[0], c[1]), share(c[3], c[2])) : json_null(),
        "precision", has_two ? pair(share(c[0], c[2]), share(c[3], c[1])) : json_null(),
        "confusion", has_two ? json_pack("[[II][II]]", (json_int_t)c[0], (json_int_t)c[1],
                                         (json_int_t)c[2], (json_int_t)c[3])
                             : json_null());
    // clang-format on
}

typedef struct {
    double sum, weight;
} mean;

static void add(mean *m, double value, uint64_t weight) {
    if (!isfinite(value))
        return;
    m->sum += value * (double)weight;
    m->weight += (double)weight;
}

static double value_of(mean m) {
    return m.weight > 0 ? m.sum / m.weight : NAN;
}

/* With two classes the counts add up, and give what one table of all the samples would. */
static void score_by_counts(rumor_summary *all) {
    const uint64_t *c = all->confusion;
    double first = share(c[0], c[1]), second = share(c[3], c[2]);
    all->lowest_recall = fmin(first, second);
    all->balanced_accuracy = (all->lowest_recall + fmax(first, second)) / 2;
    all->majority_share = fmax(share(c[0] + c[1], c[2] + c[3]), share(c[2] + c[3], c[0] + c[1]));
}

json_t *rumor_pooled_class_scores(const rumor_cluster_snapshot *snapshot) {
    rumor_summary all = rumor_summary_blank();
    mean accuracy = {0}, balanced = {0}, auc = {0}, majority = {0};
    json_int_t sites = 0;
    for (size_t i = 0; i < snapshot->count; i++) {
        const rumor_summary *site = &snapshot->nodes[i].summary;
        rumor_member_state state = snapshot->nodes[i].state;
        if ((state != RUMOR_ALIVE && state != RUMOR_SUSPECT) || !site->held_out)
            continue;
        sites++;
        all.held_out += site->held_out;
        all.lowest_recall = fmin(all.lowest_recall, site->lowest_recall);
        for (size_t j = 0; j < 4; j++)
            all.confusion[j] += site->confusion[j];
        add(&accuracy, site->accuracy, site->held_out);
        add(&auc, site->auc, site->held_out);
        add(&majority, site->majority_share, site->held_out);
        if (site->majority_share < 1) /* With one class, a constant answer would score 100%. */
            add(&balanced, site->balanced_accuracy, site->held_out);
    }
    if (!sites)
        return json_null();
    all.balanced_accuracy = value_of(balanced);
    all.auc = value_of(auc);
    all.majority_share = value_of(majority);
    if (total_of(all.confusion))
        score_by_counts(&all);
    json_t *fields =
        json_pack("{sI so}", "sites", sites, "accuracy", rumor_json_number(value_of(accuracy)));
    json_object_update_new(fields, rumor_site_class_scores(&all));
    return fields;
}
