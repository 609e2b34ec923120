/* model/hub/resnet.h: the configuration of a pretrained ResNet, as timm or transformers saves it.
 * Any thread. */
#pragma once

#include <jansson.h>

#include "model/data/common/schema.h"
#include "model/families/spec.h"

/* Whether a config.json is timm's, of any architecture, or that of transformers for a ResNet. */
bool rumor_hub_is_timm(const json_t *config);
bool rumor_hub_is_transformers_resnet(const json_t *config);

/* Both refuse, by its name, any setting that asks for another computation. The second adds what
 * preprocessor_config.json says, which timm's folders do not have. */
rumor_status rumor_hub_resnet_read(const json_t *config, rumor_spec *spec,
                                   rumor_image_preference *images, rumor_error *err);
rumor_status rumor_hub_resnet_read_preprocessor(const json_t *preprocessor, rumor_spec *spec,
                                                rumor_image_preference *images, rumor_error *err);

/* Adapts `images` to the size that a job has, as the model's library would. */
rumor_status rumor_hub_resnet_resize(const rumor_spec *spec, size_t width, size_t height,
                                     rumor_image_preference *images, rumor_error *err);

/* These change a file to describe the tuned model. False without memory. */
bool rumor_hub_resnet_tune_config(json_t *config, const rumor_classes *classes, size_t width,
                                  size_t height);
bool rumor_hub_resnet_tune_preprocessor(json_t *preprocessor, size_t side);
