/* node/run/hub_files.h: what makes a language model's state directory load in transformers and
 * PEFT.
 */
#pragma once

#include "node/run/node.h"

/* Call it once model.safetensors is written. For any other kind of model it does nothing. */
rumor_status rumor_write_hub_files(rumor_node *node, rumor_error *err);
