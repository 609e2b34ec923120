/* node/store/saved.h: the two stored formats, model and checkpoint. Both are safetensors files with
 * the job in their metadata; docs/state.md describes them. Any thread. */
#pragma once

#include "model/learner/learner.h"
#include "node/store/job.h"

/* Only a private site's checkpoint has the latest format, which builds that would resume it without
 * privacy refuse. The others have the one before. */
enum { RUMOR_MODEL_FORMAT = 1, RUMOR_CHECKPOINT_FORMAT = 3 };

typedef struct {
    char text[65];
} rumor_hash;

/* BLAKE2b-256 of the tensors' bytes, in their order. */
rumor_hash rumor_model_hash(const rumor_snapshot *weights);
rumor_status rumor_model_write(const char *path, const rumor_snapshot *weights, const char *job,
                               rumor_error *err);

/* Where a node stands, apart from its tensors. */
typedef struct {
    uint64_t step, samples, cluster_samples;
    rumor_cursor cursor;
    uint64_t site, data_digest, place;
    uint64_t budget;
    uint64_t members;  /* While it last trained. */
    uint64_t finished; /* 1 once the budget is spent, the cluster settled and the model saved. */
    uint64_t unserved; /* Sites that may then have lacked the result. */
    uint64_t keeps_last;
    uint64_t wait_for; /* As given; but 0 if it has said that it waits for missing sites. */
    uint64_t dp_epsilon, dp_spent; /* In millionths; 0 without differential privacy. */
} rumor_standing;

uint64_t rumor_millionths(double value); /* Rounded up. */

typedef struct {
    const char *job;
    rumor_standing standing;
    rumor_span cluster; /* The protocol core's memory. */
} rumor_checkpoint;

rumor_status rumor_checkpoint_write(FILE *file, const rumor_checkpoint *checkpoint,
                                    const rumor_snapshot *state, rumor_error *err);

/* A file in memory. All zeros is empty. Free it even after a failure. */
typedef struct {
    char *bytes;
    rumor_safetensors *tensors;
    rumor_node_job job;
    rumor_checkpoint checkpoint; /* If it is one. Points into the rest. */
    uint64_t format;             /* If it failed for too high a one, that is not damage. */
} rumor_saved;

rumor_status rumor_model_read(const char *path, rumor_saved *out, rumor_error *err);
rumor_status rumor_checkpoint_read(const char *path, rumor_saved *out, rumor_error *err);
/* Checks all of an untrusted checkpoint. `bytes` must outlive `out`. */
rumor_status rumor_checkpoint_parse(rumor_span bytes, rumor_saved *out, rumor_error *err);
void rumor_saved_drop_tensors(rumor_saved *saved); /* Frees all but the job. */
void rumor_saved_free(rumor_saved *saved);
