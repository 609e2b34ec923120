/* node/job.h: the job that a founder's flags define. It travels to joiners and is stored in every
 * saved file as JSON, whose bytes are its identity. */
#pragma once

#include "gossip/job.h"
#include "model/data.h"

enum { RUMOR_MOST_EXCHANGE_EVERY = 1000000 };
#define RUMOR_MOST_RANDOM_SEED ((UINT64_C(1) << 53) - 1) /* Exact in every JSON reader. */

/* As a user's wishes, a field that is 0 or "" was not given. */
typedef struct {
    char model[256], optimizer[32];
    double lr;
    rumor_budget_unit unit;
    uint64_t budget; /* As founded; extensions travel by gossip. */
    uint64_t exchange_every, random_seed;
    bool has_random_seed;
} rumor_job_terms;

/* All zeros is empty. Free it even after a failure. */
typedef struct {
    rumor_job_terms terms;
    json_t *schema;
    char *text;
} rumor_node_job;

void rumor_job_free(rumor_node_job *job);
/* Fills the gaps in `wishes` with defaults for `data`. */
rumor_status rumor_job_found(const rumor_job_terms *wishes, const rumor_data *data,
                             rumor_node_job *job, rumor_error *err);
/* `text` may be a peer's or a damaged file's. */
rumor_status rumor_job_parse(rumor_span text, rumor_node_job *job, rumor_error *err);

/* Fails at the first wish that the job does not meet, naming the field and both values. `whose` is
 * as in "the cluster's". `*budget` is the job's present one, and is raised if `extend` is set. */
rumor_status rumor_job_check(const rumor_job_terms *wishes, bool extend, const rumor_job_terms *job,
                             const char *whose, uint64_t *budget, rumor_error *err);

/* Budget units in one of the user's epochs, samples or minutes. */
double rumor_budget_scale(rumor_budget_unit unit);

typedef struct {
    char text[48];
} rumor_budget_words;

rumor_budget_words rumor_budget_in_words(rumor_budget_unit unit, uint64_t budget); /* "10 epochs" */
