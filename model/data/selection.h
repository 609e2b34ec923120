/* model/data/selection.h: the rows of one loader that a site keeps, what each is for, and what the
 * model should say for it. One thread uses a selection at a time. */
#pragma once

#include "model/data/common/baseline.h"
#include "model/data/common/loader.h"

enum {
    RUMOR_HOLD_OUT_ONE_IN = 10,
    RUMOR_MOST_HELD_OUT = 10000, /* More would slow each evaluation and barely sharpen it. */
};

/* Places among the selection's samples. */
typedef struct {
    size_t count;
    uint32_t *samples;
} rumor_subset;

/* Starts zeroed but for its loader, which it owns. */
typedef struct {
    rumor_loader *loader;
    size_t count;
    uint32_t *rows;   /* [count]: each sample's row in the loader, ascending. */
    uint8_t *classes; /* [count]: each one's class in the job, */
    float *targets;   /* or its scaled number. */
    rumor_subset train, eval;
} rumor_selection;

typedef enum { RUMOR_FOR_EVAL, RUMOR_FOR_TRAINING, RUMOR_FOR_BOTH } rumor_purpose;

/* Picks rows of a loader that is fitted to `job`: for training, those of the shard in `config`.
 * Rows without a label are left out, unless `config` wants no labels. */
rumor_status rumor_selection_choose(rumor_selection *selection, rumor_purpose purpose,
                                    const rumor_data_config *config, const rumor_schema *job,
                                    rumor_warnings *warnings, rumor_error *err);
/* Gives each chosen sample its class or target. */
rumor_status rumor_selection_label(rumor_selection *selection, const rumor_data_config *config,
                                   const rumor_schema *job, rumor_warnings *warnings,
                                   rumor_error *err);
/* Loads the chosen samples, and drops those that the loader cannot read. */
rumor_status rumor_selection_load(rumor_selection *selection, rumor_warnings *warnings,
                                  rumor_error *err);
/* Warns of classes that `eval` has, and that no row of the training file has. */
void rumor_selection_compare(const rumor_selection *train, const rumor_selection *eval,
                             const rumor_schema *job, rumor_warnings *warnings);
/* Tells loaded sets of training samples apart. It is not a cryptographic hash. */
rumor_status rumor_selection_digest(const rumor_selection *selection, const rumor_schema *job,
                                    uint64_t *out, rumor_error *err);
rumor_baseline rumor_selection_baseline(const rumor_selection *selection, const rumor_schema *job);
void rumor_selection_free(rumor_selection *selection);
