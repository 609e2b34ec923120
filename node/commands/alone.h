/* node/commands/alone.h: `rumor eval --alone`, which scores the shared model beside one that is
 * trained on this site's rows alone, on the rows that `rumor run` holds out. */
#pragma once

#include "node/settings/flags.h"

rumor_status rumor_eval_alone(const rumor_flags *flags, rumor_error *err);
