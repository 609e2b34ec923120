/* model/hub/config.h: a Hugging Face model's config.json, as a spec. Any thread. */
#pragma once

#include "model/data/common/resizing.h"
#include "model/families/spec.h"
#include "model/hub/folder.h"

enum { RUMOR_HUB_MOST_ENDS = 8 };

typedef struct {
    char model[RUMOR_MODEL_SPEC_SIZE]; /* Canonical, and with its vocabulary. */
    size_t vocabulary, context;
    int64_t begin_of_text, end_of_text; /* From config.json alone; -1 if it names none. */
    uint32_t ends[RUMOR_HUB_MOST_ENDS]; /* Every token at which generation stops. */
    size_t end_count;
    rumor_image_preference images; /* A ResNet's, which has no vocabulary. */
} rumor_hub_config;

/* A language model's. Refuses, by its name, any setting that asks for a computation which the spec
 * cannot express. `json` may come from a peer. */
rumor_status rumor_hub_config_parse(const json_t *json, rumor_hub_config *out, rumor_error *err);
/* Any model's: from config.json, and those of `files` that add to it. */
rumor_status rumor_hub_config_read(const char *dir, const rumor_hub_files *files,
                                   rumor_hub_config *out, rumor_error *err);
