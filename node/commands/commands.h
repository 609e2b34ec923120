/* node/commands/commands.h: the program's commands. Each returns the exit code; main prints the
 * error, unless it is left empty because the command has said enough. */
#pragma once

#include "node/settings/flags.h"

rumor_status rumor_run(const rumor_flags *flags, rumor_error *err);
rumor_status rumor_demo(const rumor_flags *flags, rumor_error *err);
rumor_status rumor_eval(const rumor_flags *flags, rumor_error *err);
rumor_status rumor_predict(const rumor_flags *flags, rumor_error *err);
rumor_status rumor_generate(const rumor_flags *flags, rumor_error *err);
rumor_status rumor_chat(const rumor_flags *flags, rumor_error *err);
rumor_status rumor_export(const rumor_flags *flags, rumor_error *err);
rumor_status rumor_inspect(const rumor_flags *flags, rumor_error *err);
rumor_status rumor_show_devices(const rumor_flags *flags, rumor_error *err);
rumor_status rumor_keygen(const rumor_flags *flags, rumor_error *err);
rumor_status rumor_invite(const rumor_flags *flags, rumor_error *err);
rumor_status rumor_revoke(const rumor_flags *flags, rumor_error *err);
rumor_status rumor_relay(const rumor_flags *flags, rumor_error *err);
rumor_status rumor_simulate(const rumor_flags *flags, rumor_error *err);
rumor_status rumor_show_status(const rumor_flags *flags, rumor_error *err);
rumor_status rumor_plot(const rumor_flags *flags, rumor_error *err);
