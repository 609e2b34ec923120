#include "model/data/class_weights.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/util.h"
#include "model/data/common/name.h"
#include "model/data/common/number.h"

static bool is_balanced(const char *request) {
    return rumor_name_equal(request, "balanced");
}

/* A class that is not named has the weight 1. All are then divided by the least. */
static rumor_status parse(const char *list, const rumor_classes *classes, double *weights,
                          rumor_error *err) {
    bool named[RUMOR_MAX_CLASSES] = {0};
    while (list) {
        char item[2 * RUMOR_CLASS_NAME_SIZE];
        rumor_name_next(&list, item, sizeof item);
        char *sign = strrchr(item, '=');
        double weight = sign ? rumor_number_parse(sign + 1 + strspn(sign + 1, " "), '.') : NAN;
        if (!sign || !(weight > 0))
            return rumor_fail(err, RUMOR_BAD_INPUT,
                              "--class-weights: expected balanced, or weights above 0 as in "
                              "no=1,yes=5, not '%s'",
                              item);
        *sign = '\0';
        int found = rumor_classes_find(classes, item);
        if (found < 0 || named[found])
            return rumor_fail(err, RUMOR_BAD_INPUT,
                              "--class-weights: '%s' is named twice, or is none of the classes %s",
                              item, rumor_classes_phrase(classes).text);
        named[found] = true;
        weights[found] = weight;
    }
    double least = INFINITY;
    for (size_t i = 0; i < classes->count; i++) {
        weights[i] = named[i] ? weights[i] : 1;
        least = fmin(least, weights[i]);
    }
    for (size_t i = 0; i < classes->count; i++)
        if ((weights[i] /= least) > RUMOR_MAX_CLASS_WEIGHT)
            return rumor_fail(err, RUMOR_BAD_INPUT,
                              "--class-weights: one weight may be at most %d times another",
                              RUMOR_MAX_CLASS_WEIGHT);
    return RUMOR_OK;
}

rumor_status rumor_class_weights_choose(const char *request, const uint64_t *counts,
                                        rumor_schema *schema, rumor_error *err) {
    size_t count = schema->classes.count;
    if (count == 0)
        return rumor_fail(err, RUMOR_BAD_INPUT,
                          "--class-weights is for classes, but the job predicts a number");
    schema->is_weighted = true;
    if (!is_balanced(request))
        return parse(request, &schema->classes, schema->class_weights, err);
    uint64_t most = 0;
    for (size_t i = 0; i < count; i++)
        most = rumor_max(most, counts[i]);
    for (size_t i = 0; i < count; i++)
        schema->class_weights[i] =
            counts[i] ? fmin((double)most / (double)counts[i], RUMOR_MAX_CLASS_WEIGHT) : 1;
    return RUMOR_OK;
}

rumor_status rumor_class_weights_match(const rumor_data_config *config, const rumor_schema *job,
                                       rumor_error *err) {
    if (config->eval_only)
        return RUMOR_OK;
    if (!config->class_weights)
        return RUMOR_OK;
    if (!job->is_weighted)
        return rumor_fail(err, RUMOR_REFUSED, "--class-weights is given here, but not in the job");
    if (is_balanced(config->class_weights))
        return RUMOR_OK;
    double weights[RUMOR_MAX_CLASSES] = {0};
    RUMOR_TRY(parse(config->class_weights, &job->classes, weights, err));
    for (size_t i = 0; i < job->classes.count; i++)
        if (fabs(weights[i] - job->class_weights[i]) > 1e-6)
            return rumor_fail(err, RUMOR_REFUSED,
                              "--class-weights gives '%s' the weight %g here, but %g in the job",
                              job->classes.names[i], weights[i], job->class_weights[i]);
    return RUMOR_OK;
}

/* A fraction of a weight carries over to the class's next row. Without `samples` it only counts. */
static size_t repeat(const rumor_selection *s, const rumor_subset *subset, const rumor_schema *job,
                     uint32_t *samples) {
    double owed[RUMOR_MAX_CLASSES] = {0};
    size_t count = 0;
    for (size_t i = 0; i < subset->count; i++) {
        uint32_t sample = subset->samples[i];
        uint8_t class = s->classes[sample];
        owed[class] += job->class_weights[class];
        size_t times = (size_t)lround(owed[class]);
        owed[class] -= (double)times;
        for (size_t k = 0; samples && k < times; k++)
            samples[count + k] = sample;
        count += times;
    }
    return count;
}

rumor_status rumor_class_weights_repeat(const rumor_selection *selection,
                                        const rumor_subset *subset, const rumor_schema *job,
                                        rumor_subset *out, rumor_error *err) {
    size_t count = repeat(selection, subset, job, NULL);
    if (count == 0)
        return RUMOR_OK;
    if (count > RUMOR_MAX_SAMPLES)
        return rumor_fail(err, RUMOR_BAD_INPUT,
                          "%s: the class weights make %zu samples a pass, but the limit is %d",
                          selection->loader->path, count, RUMOR_MAX_SAMPLES);
    out->samples = calloc(count, sizeof *out->samples);
    if (!out->samples)
        return rumor_out_of_memory(err);
    out->count = repeat(selection, subset, job, out->samples);
    return RUMOR_OK;
}
