/* model/learner/memory.h: what a language model gives up to fit in a device's memory. */
#pragma once

#include "model/families/network.h"

typedef struct {
    char text[256]; /* For people, or "". */
} rumor_economies;

typedef struct {
    rumor_precision widest, narrowest; /* Of frozen weights. */
    bool is_mapped_bf16;
    bool packs_samples; /* They vary in length, so a pass is counted in tokens. */
    size_t fewest;      /* Samples in a pass. */
} rumor_memory_bounds;

/* Plans a network anew for the device. */
rumor_status rumor_fit_in_memory(rumor_network *network, const rumor_device *device,
                                 const rumor_memory_bounds *bounds, rumor_economies *out,
                                 rumor_error *err);
