/* model/learner/memory.h: what a language model gives up to fit in a device's memory. */
#pragma once

#include "model/families/network.h"
#include "model/learner/learner.h"

typedef struct {
    char text[256]; /* For people, or "". */
} rumor_economies;

/* Plans a network anew for the device, with passes of `fewest` samples or more. */
rumor_status rumor_fit_in_memory(rumor_network *network, const rumor_device *device,
                                 const rumor_learner_config *config, size_t fewest,
                                 rumor_economies *out, rumor_error *err);
