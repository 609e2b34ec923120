#include "model/data/common/listing.h"

#include <ctype.h>
#include <dirent.h>
#include <errno.h>
#include <string.h>

#include "base/array.h"
#include "base/path.h"
#include "model/data/common/schema.h"

enum { MOST_DEPTH = 8 }; /* Of folders. It also ends a loop of links. */

rumor_status rumor_listing_add(rumor_listing *listing, const char *path, rumor_error *err) {
    if (listing->count == RUMOR_MAX_SAMPLES)
        return rumor_fail(err, RUMOR_BAD_INPUT, "%s: more than the limit of %d files", path,
                          RUMOR_MAX_SAMPLES);
    char **paths =
        rumor_array_reserve(listing->paths, &listing->capacity, listing->count + 1, sizeof *paths);
    if (!paths)
        return rumor_out_of_memory(err);
    listing->paths = paths;
    paths[listing->count] = strdup(path);
    if (!paths[listing->count])
        return rumor_out_of_memory(err);
    listing->count++;
    return RUMOR_OK;
}

static bool is_litter(const char *name) {
    return name[0] == '.' || strcmp(name, "__MACOSX") == 0 || strcmp(name, "lost+found") == 0 ||
           strcasecmp(name, "Thumbs.db") == 0 || strcasecmp(name, "desktop.ini") == 0;
}

static rumor_status add_below(rumor_listing *listing, const char *path, size_t depth,
                              rumor_error *err) {
    if (depth > MOST_DEPTH)
        return rumor_fail(err, RUMOR_BAD_INPUT, "%s: more than %d folders deep", path, MOST_DEPTH);
    DIR *dir = opendir(path);
    if (!dir)
        return rumor_fail(err, RUMOR_BAD_INPUT, "%s: %s", path, strerror(errno));
    rumor_status status = RUMOR_OK;
    for (const struct dirent *entry; status == RUMOR_OK && (entry = readdir(dir));) {
        char child[PATH_MAX];
        status = rumor_path_join(path, entry->d_name, child, err);
        if (status != RUMOR_OK || is_litter(entry->d_name))
            continue;
        status = entry->d_type != DT_REG && rumor_path_is_folder(child)
                     ? add_below(listing, child, depth + 1, err)
                     : rumor_listing_add(listing, child, err);
    }
    closedir(dir);
    return status;
}

static int compare_paths(const void *a, const void *b) {
    return strverscmp(*(char *const *)a, *(char *const *)b);
}

rumor_status rumor_listing_take(const char *path, rumor_listing *out, rumor_error *err) {
    *out = (rumor_listing){0};
    if (!rumor_path_is_folder(path))
        return rumor_listing_add(out, path, err);
    RUMOR_TRY(add_below(out, path, 0, err));
    if (out->count > 1)
        qsort(out->paths, out->count, sizeof *out->paths, compare_paths);
    return RUMOR_OK;
}

void rumor_listing_free(rumor_listing *listing) {
    for (size_t i = 0; i < listing->count; i++)
        free(listing->paths[i]);
    free(listing->paths);
}

rumor_file_role rumor_role_of(const char *name, size_t most) {
    static const struct {
        const char *word;
        rumor_file_role role;
    } words[] = {{"train", RUMOR_TRAINING},        {"training", RUMOR_TRAINING},
                 {"val", RUMOR_VALIDATION},        {"valid", RUMOR_VALIDATION},
                 {"validation", RUMOR_VALIDATION}, {"test", RUMOR_TESTING},
                 {"testing", RUMOR_TESTING}};
    for (const char *end = name + strnlen(name, most); name < end;) {
        size_t length = 0;
        while (name + length < end && isalpha((unsigned char)name[length]))
            length++;
        for (size_t i = 0; i < RUMOR_COUNT(words); i++)
            if (length == strlen(words[i].word) && strncasecmp(name, words[i].word, length) == 0)
                return words[i].role;
        name += rumor_max(length, 1);
    }
    return RUMOR_NO_ROLE;
}
