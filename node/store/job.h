/* node/store/job.h: the job that a founder's flags define. It travels to joiners and is stored in
 * every saved file as JSON, whose bytes are its identity. */
#pragma once

#include "gossip/exchange/job.h"
#include "gossip/wire/digest.h"
#include "node/store/manifest.h"
#include "node/store/pretrained.h"

enum { RUMOR_MOST_EXCHANGE_EVERY = 1000000 };
#define RUMOR_MOST_RANDOM_SEED ((UINT64_C(1) << 53) - 1) /* Exact in every JSON reader. */

/* As a user's request, a field that is 0 or "" was not given, unless it has a flag to say so. */
typedef struct {
    char model[RUMOR_MODEL_SPEC_SIZE], optimizer[32];
    rumor_manifest *base; /* The pretrained model that it begins with, or NULL. A job owns its. */
    uint64_t context;     /* The schema's; 0 unless this is a language model. */
    rumor_recipe recipe;
    double lr;
    rumor_budget_unit unit;
    uint64_t budget;         /* As founded; extensions travel by gossip. */
    uint64_t exchange_every; /* 0: the cluster chooses. */
    uint64_t random_seed;
    bool has_random_seed, has_dropout, has_clip, has_augment;
} rumor_job_terms;

/* Whether some pretrained tensors stay as they came, so that every node needs their files. A
 * ResNet's statistics always do. */
static inline bool rumor_job_freezes(const rumor_job_terms *terms) {
    return terms->recipe.lora || (terms->base && !terms->context);
}

/* All zeros is empty. Free it even after a failure. */
typedef struct {
    rumor_job_terms terms;
    json_t *schema;
    char *text;
} rumor_node_job;

void rumor_job_free(rumor_node_job *job);
/* Fills the gaps in `requested` with defaults for `data` and the model. */
rumor_status rumor_job_found(const rumor_job_terms *requested, rumor_pretrained *pretrained,
                             rumor_data *data, rumor_node_job *job, rumor_error *err);
/* As much of a job as it takes to run a pretrained model as it is. `context` may be 0. */
rumor_status rumor_job_of_folder(const rumor_hub_config *config, uint64_t context,
                                 rumor_node_job *job, rumor_error *err);
/* `text` may be a peer's or a damaged file's. */
rumor_status rumor_job_parse(rumor_span text, rumor_node_job *job, rumor_error *err);

rumor_status rumor_job_defaults(const rumor_job_terms *terms, rumor_defaults *out,
                                rumor_error *err);
size_t rumor_job_vocabulary(const rumor_node_job *job); /* 0 unless it is a language model's. */
/* Of the images that a visual model gets under a job's schema. */
rumor_status rumor_job_image_size(const rumor_spec *spec, const json_t *schema, size_t *width,
                                  size_t *height, rumor_error *err);
/* Gives a language model's samples another length. The job's text stays as it was. */
rumor_status rumor_job_set_context(rumor_node_job *job, uint64_t context, rumor_error *err);
/* Maps `data` onto the job's schema, as rumor_data_bind does. */
rumor_status rumor_job_bind(const rumor_node_job *job, rumor_pretrained *pretrained,
                            rumor_data *data, rumor_error *err);

/* Reads "none", or a list of "shift", "crop" and "flip". */
rumor_status rumor_augment_parse(const char *text, unsigned *out, rumor_error *err);

/* Fails at the first request that the job does not meet, naming the field and both values. `whose`
 * is as in "the cluster's". `*budget` is the job's present one, and is raised if `extend` is set.
 */
rumor_status rumor_job_check(const rumor_job_terms *requested, bool extend,
                             const rumor_job_terms *job, const char *whose, uint64_t *budget,
                             rumor_error *err);

typedef struct {
    char text[192];
} rumor_recipe_words;

/* "adamw at lr 0.004, dropout 0.1" */
rumor_recipe_words rumor_recipe_in_words(const rumor_job_terms *terms);

/* Budget units in one of the user's epochs, samples or minutes. */
double rumor_budget_scale(rumor_budget_unit unit);

typedef struct {
    char text[48];
} rumor_budget_words;

rumor_budget_words rumor_budget_in_words(rumor_budget_unit unit, uint64_t budget); /* "10 epochs" */
