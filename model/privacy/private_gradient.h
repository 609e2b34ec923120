/* model/privacy/private_gradient.h: the gradient of DP-SGD (Abadi et al., arXiv 1607.00133), for a
 * learner on a CPU whose trained layers are all dense. It belongs to the learner's thread, and a
 * step allocates nothing. */
#pragma once

#include "model/learner/learner.h"
#include "model/privacy/secret_random.h"

typedef struct rumor_private_gradient rumor_private_gradient;

typedef struct {
    double rate;    /* Each training row's chance of being taken, in (0, 1]. */
    double clip;    /* The largest norm of one row's gradient. */
    double noise;   /* Its standard deviation, over `clip`. */
    size_t samples; /* What the sum is divided by. It must not depend on the rows. */
} rumor_private_step;

/* RUMOR_BAD_INPUT unless it can clip for that model. `model` may come from a peer. */
rumor_status rumor_private_check_model(const char *model, bool head_only, rumor_error *err);

/* Borrows both. The caller owns `*out`; it is NULL after a failure. */
rumor_status rumor_private_gradient_new(rumor_learner *learner, rumor_secret_random *rng,
                                        rumor_private_gradient **out, rumor_error *err);
void rumor_private_gradient_free(rumor_private_gradient *gradient); /* Accepts NULL. */

/* Leaves (the sum of the sampled rows' clipped gradients + noise) / samples in the learner's
 * gradients array. It uses neither dropout nor augmentation, whose draws follow a row's place in
 * the batch, so that one more row would change what the others give.
 *
 * Returns the mean loss, which has no noise and is NOT private. Whether that is finite depends on
 * the weights alone. */
float rumor_private_gradient_compute(rumor_private_gradient *gradient, const rumor_data *data,
                                     const rumor_private_step *step);
/* Leaves zeros there, and reads no row. */
void rumor_private_gradient_clear(rumor_private_gradient *gradient);
