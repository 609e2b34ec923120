/* node/settings/settings.h: the flags that several commands share, checked and with their defaults.
 */
#pragma once

#include "gossip/peer/options.h"
#include "model/data/data.h"
#include "node/settings/flags.h"
#include "node/store/job.h"

/* Borrows from the flags, and from itself: do not copy it. */
typedef struct {
    rumor_peer_options peer;
    const char *key_file; /* NULL if not given. */

    rumor_data_config data;      /* Its path is NULL if not given. */
    const char *split;           /* As given, or NULL. */
    rumor_job_terms requested;   /* Only what was given, and its `base` only once that is hashed. */
    const char *model_dir;       /* --model, if that is a folder; */
    rumor_hub_files model_files; /* and what it holds. */
    bool extend;
    enum { RUMOR_KEEP_UNSET, RUMOR_KEEP_BEST, RUMOR_KEEP_LAST } keep;

    double dp_epsilon, dp_delta; /* Epsilon is 0 for a site without differential privacy. */
    const char *dp_public;       /* NULL if not given. */

    const char *dir, *device;
    bool has_base_precision;
    rumor_precision base_precision;
    uint64_t threads, accumulate;
    uint64_t batch, wait_for; /* 0 if not given. */
} rumor_settings;

rumor_status rumor_settings_read(const rumor_flags *flags, rumor_settings *out, rumor_error *err);
/* If --model is a folder, opens it and hashes its files. The caller frees `requested.base`. */
rumor_status rumor_settings_open_model(rumor_settings *settings, rumor_pretrained *out,
                                       rumor_error *err);
/* The learner that would train `job` here. It borrows from both. */
rumor_status rumor_settings_for_learner(const rumor_settings *settings, const rumor_node_job *job,
                                        rumor_learner_config *out, rumor_error *err);
