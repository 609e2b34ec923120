#include "node/job.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "base/util.h"
#include "model/learner.h"

enum { JOB_VERSION = 1, DEFAULT_EXCHANGE_EVERY = 10 };

static const struct {
    const char *flag, *stored;
    double scale;
} units[] = {
    [RUMOR_BUDGET_EPOCHS] = {"epochs", "milliepochs", 1000},
    [RUMOR_BUDGET_SAMPLES] = {"samples", "samples", 1},
    [RUMOR_BUDGET_TIME] = {"minutes", "milliseconds", 60000},
};

double rumor_budget_scale(rumor_budget_unit unit) {
    return units[unit].scale;
}

rumor_budget_words rumor_budget_in_words(rumor_budget_unit unit, uint64_t budget) {
    rumor_budget_words words;
    double amount = (double)budget / units[unit].scale;
    const char *name = units[unit].flag;
    snprintf(words.text, sizeof words.text, "%.14g %.*s", amount, (int)strlen(name) - (amount == 1),
             name);
    return words;
}

void rumor_job_free(rumor_node_job *job) {
    json_decref(job->schema);
    free(job->text);
    *job = (rumor_node_job){0};
}

rumor_status rumor_job_found(const rumor_job_terms *wishes, const rumor_data *data,
                             rumor_node_job *job, rumor_error *err) {
    *job = (rumor_node_job){.terms = *wishes, .schema = rumor_data_schema(data)};
    rumor_job_terms *terms = &job->terms;
    terms->has_random_seed = true;
    if (!*terms->model)
        RUMOR_TRY(rumor_model_canonical(rumor_data_default_model(data), terms->model,
                                        sizeof terms->model, err));
    if (!*terms->optimizer)
        strcpy(terms->optimizer, "adamw");
    if (terms->lr == 0)
        RUMOR_TRY(rumor_optimizer_default_lr(terms->optimizer, &terms->lr, err));
    if (!terms->budget)
        terms->budget =
            rumor_data_default_epochs(data) * (uint64_t)units[RUMOR_BUDGET_EPOCHS].scale;
    if (!terms->exchange_every)
        terms->exchange_every = DEFAULT_EXCHANGE_EVERY;

    json_t *json = json_pack(
        "{si ss ss sf ss sI sI sI sO}", "version", JOB_VERSION, "model", terms->model, "optimizer",
        terms->optimizer, "lr", terms->lr, "budget_unit", units[terms->unit].stored, "budget",
        (json_int_t)terms->budget, "exchange_every", (json_int_t)terms->exchange_every,
        "random_seed", (json_int_t)terms->random_seed, "schema", job->schema);
    job->text = json ? json_dumps(json, JSON_COMPACT | JSON_SORT_KEYS) : NULL;
    json_decref(json);
    return job->text ? RUMOR_OK : rumor_out_of_memory(err);
}

static rumor_status unpack(json_t *json, rumor_node_job *job, rumor_error *err) {
    rumor_job_terms *terms = &job->terms;
    json_int_t version = json_integer_value(json_object_get(json, "version"));
    if (version > JOB_VERSION)
        return rumor_fail(err, RUMOR_BAD_INPUT,
                          "the job has format %lld and this rumor reads format %d; upgrade it",
                          (long long)version, JOB_VERSION);
    const char *model, *optimizer, *unit;
    json_int_t budget, exchange_every, random_seed;
    json_t *schema;
    json_error_t problem;
    if (json_unpack_ex(json, &problem, 0, "{ss ss sF ss sI sI sI so}", "model", &model, "optimizer",
                       &optimizer, "lr", &terms->lr, "budget_unit", &unit, "budget", &budget,
                       "exchange_every", &exchange_every, "random_seed", &random_seed, "schema",
                       &schema))
        return rumor_fail(err, RUMOR_BAD_INPUT, "the job is malformed: %s", problem.text);
    while (terms->unit < RUMOR_BUDGET_TIME && strcmp(unit, units[terms->unit].stored) != 0)
        terms->unit++;
    if (version < 1 || strcmp(unit, units[terms->unit].stored) != 0 || !(terms->lr > 0) ||
        budget < 1 || (uint64_t)budget > RUMOR_MAX_COUNT || exchange_every < 1 ||
        exchange_every > RUMOR_MOST_EXCHANGE_EVERY || random_seed < 0 ||
        strlen(model) >= sizeof terms->model || strlen(optimizer) >= sizeof terms->optimizer)
        return rumor_fail(err, RUMOR_BAD_INPUT, "the job has a field out of range");
    snprintf(terms->model, sizeof terms->model, "%s", model);
    snprintf(terms->optimizer, sizeof terms->optimizer, "%s", optimizer);
    terms->budget = (uint64_t)budget;
    terms->exchange_every = (uint64_t)exchange_every;
    terms->random_seed = (uint64_t)random_seed;
    terms->has_random_seed = true;
    job->schema = json_incref(schema);
    return RUMOR_OK;
}

rumor_status rumor_job_parse(rumor_span text, rumor_node_job *job, rumor_error *err) {
    *job = (rumor_node_job){.text = strndup(text.data, text.size)};
    if (!job->text)
        return rumor_out_of_memory(err);
    json_error_t problem;
    json_t *json = json_loadb(text.data, text.size, JSON_REJECT_DUPLICATES, &problem);
    if (!json)
        return rumor_fail(err, RUMOR_BAD_INPUT, "the job is not JSON: %s", problem.text);
    rumor_status status = unpack(json, job, err);
    json_decref(json);
    return status;
}

#define CONFLICT(flag, format, wish, value)                                                        \
    rumor_fail(err, RUMOR_BAD_INPUT, "--%s " format " conflicts with %s job, which has " format,   \
               flag, wish, whose, value)

/* The budget as founded passes too, so that an unchanged command line still restarts a node after
 * someone else has extended the job. */
static rumor_status check_budget(const rumor_job_terms *wishes, bool extend,
                                 const rumor_job_terms *job, const char *whose, uint64_t *budget,
                                 rumor_error *err) {
    bool same_unit = wishes->unit == job->unit;
    if (same_unit && extend)
        *budget = rumor_max(*budget, wishes->budget);
    if (same_unit && (wishes->budget == *budget || wishes->budget == job->budget ||
                      (extend && wishes->budget > job->budget)))
        return RUMOR_OK;
    const char *hint = !same_unit                 ? "; a budget keeps its unit"
                       : wishes->budget > *budget ? "; add --extend to raise it"
                                                  : "; a budget can only grow";
    return rumor_fail(err, RUMOR_BAD_INPUT, "--%s %.14g conflicts with %s job, which has %s%s",
                      units[wishes->unit].flag, (double)wishes->budget / units[wishes->unit].scale,
                      whose, rumor_budget_in_words(job->unit, *budget).text, hint);
}

rumor_status rumor_job_check(const rumor_job_terms *wishes, bool extend, const rumor_job_terms *job,
                             const char *whose, uint64_t *budget, rumor_error *err) {
    if (*wishes->model && strcmp(wishes->model, job->model) != 0)
        return CONFLICT("model", "%s", wishes->model, job->model);
    if (*wishes->optimizer && strcmp(wishes->optimizer, job->optimizer) != 0)
        return CONFLICT("optimizer", "%s", wishes->optimizer, job->optimizer);
    if (wishes->lr > 0 && wishes->lr != job->lr)
        return CONFLICT("lr", "%.15g", wishes->lr, job->lr);
    if (wishes->has_random_seed && wishes->random_seed != job->random_seed)
        return CONFLICT("random-seed", "%" PRIu64, wishes->random_seed, job->random_seed);
    if (wishes->exchange_every && wishes->exchange_every != job->exchange_every)
        return CONFLICT("exchange-every", "%" PRIu64, wishes->exchange_every, job->exchange_every);
    return wishes->budget ? check_budget(wishes, extend, job, whose, budget, err) : RUMOR_OK;
}
