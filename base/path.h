/* base/path.h: joining and examining paths. Any thread. */
#pragma once

#include <limits.h>
#include <stdbool.h>

#include "base/error.h"

rumor_status rumor_path_join(const char *folder, const char *name, char out[PATH_MAX],
                             rumor_error *err);
bool rumor_path_is_folder(const char *path);
bool rumor_path_ends_with(const char *path, const char *suffix); /* In any letter case. */
