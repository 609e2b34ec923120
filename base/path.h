/* base/path.h: joining and examining paths. Any thread. */
#pragma once

#include <limits.h>
#include <stdbool.h>

#include "base/error.h"

typedef struct {
    char text[PATH_MAX];
} rumor_path;

/* `name` in `folder`, or as it is if `folder` is "". What does not fit is cut off, so this is for
 * paths whose length is known to be limited. */
rumor_path rumor_path_in(const char *folder, const char *name);
/* The same, but a path that does not fit is an error. */
rumor_status rumor_path_join(const char *folder, const char *name, char out[PATH_MAX],
                             rumor_error *err);
bool rumor_path_is_folder(const char *path);
bool rumor_path_ends_with(const char *path, const char *suffix); /* In any letter case. */
