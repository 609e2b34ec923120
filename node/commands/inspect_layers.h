/* node/commands/inspect_layers.h: the table of a model's layers that `rumor inspect` prints. */
#pragma once

#include "node/settings/settings.h"

/* With `profile` it first times each layer in some training steps, on made-up samples. */
rumor_status rumor_inspect_layers(const rumor_settings *settings, const rumor_node_job *job,
                                  bool profile, rumor_error *err);
