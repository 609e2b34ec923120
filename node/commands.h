/* node/commands.h: the program's commands. Each returns the exit code; main prints the error. */
#pragma once

#include "node/flags.h"

rumor_status rumor_run(const rumor_flags *flags, rumor_error *err);
rumor_status rumor_demo(const rumor_flags *flags, rumor_error *err);
rumor_status rumor_eval(const rumor_flags *flags, rumor_error *err);
rumor_status rumor_keygen(const rumor_flags *flags, rumor_error *err);
rumor_status rumor_simulate(const rumor_flags *flags, rumor_error *err);
