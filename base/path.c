#include "base/path.h"

#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

static bool join(const char *folder, const char *name, char out[PATH_MAX]) {
    const char *slash = !*folder || rumor_path_ends_with(folder, "/") ? "" : "/";
    return snprintf(out, PATH_MAX, "%s%s%s", folder, slash, name) < PATH_MAX;
}

rumor_path rumor_path_in(const char *folder, const char *name) {
    rumor_path path;
    join(folder, name, path.text);
    return path;
}

rumor_status rumor_path_join(const char *folder, const char *name, char out[PATH_MAX],
                             rumor_error *err) {
    if (!join(folder, name, out))
        return rumor_fail(err, RUMOR_BAD_INPUT, "the path is too long: %s", folder);
    return RUMOR_OK;
}

bool rumor_path_is_folder(const char *path) {
    struct stat info;
    return stat(path, &info) == 0 && S_ISDIR(info.st_mode);
}

bool rumor_path_ends_with(const char *path, const char *suffix) {
    size_t length = strlen(path), wanted = strlen(suffix);
    return length >= wanted && strcasecmp(path + length - wanted, suffix) == 0;
}
