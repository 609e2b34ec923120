/* node/settings.h: the flags of `run`, `demo` and `eval`, checked and with their defaults. */
#pragma once

#include "gossip/core/core.h"
#include "model/data.h"
#include "node/flags.h"
#include "node/job.h"

/* Borrows from the flags, and from itself: do not copy it. */
typedef struct {
    const char *seeds[RUMOR_MAX_SEEDS];
    size_t seed_count;
    const char *listen, *advertise; /* NULL if none. */
    const char *name, *key_file;    /* NULL if not given. */
    bool insecure;
    bool listens_beyond_loopback, dials_beyond_loopback;

    rumor_data_config data; /* Its path is NULL if not given. */
    rumor_job_terms wishes; /* Only what was given. */
    bool extend;

    const char *dir, *device;
    uint64_t threads, batch;
    uint64_t wait_for; /* 0 if not given. */

    char addresses[RUMOR_MAX_SEEDS + 2][RUMOR_MAX_ADDRESS + 1];
} rumor_settings;

rumor_status rumor_settings_read(const rumor_flags *flags, rumor_settings *out, rumor_error *err);
