/* node/watch/commands.h: the commands that only look. They behave as those of
 * node/commands/commands.h. */
#pragma once

#include "node/settings/flags.h"

rumor_status rumor_show_status(const rumor_flags *flags, rumor_error *err);
rumor_status rumor_plot(const rumor_flags *flags, rumor_error *err);
