/* node/commands/lone_training.h: trains a job's model anew on one site's data, in memory, with the
 * steps that a node without peers would take. Nothing is stored or sent. */
#pragma once

#include "node/commands/trained.h"

/* Replaces the learner of `trained` with one that has seen `samples` of its data's training
 * samples. With `keeps_best` it ends with the weights that had the lowest held-out loss. */
rumor_status rumor_train_alone(rumor_trained *trained, const rumor_settings *settings,
                               uint64_t samples, bool keeps_best, rumor_error *err);
