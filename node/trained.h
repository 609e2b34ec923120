/* node/trained.h: a saved model with data to run it on, for `eval` and `predict`. */
#pragma once

#include "node/flags.h"
#include "node/saved.h"

typedef struct {
    rumor_saved model;
    rumor_data *data; /* Bound to the model's job. All its samples are for evaluation. */
    rumor_learner *learner;
} rumor_trained;

/* Prints the data's warnings on stderr. Close `out` afterwards, even if this fails. */
rumor_status rumor_trained_open(const rumor_flags *flags, rumor_trained *out, rumor_error *err);
void rumor_trained_close(rumor_trained *trained);
