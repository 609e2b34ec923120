#include "model/data/image/idx_folder.h"

#include <ctype.h>
#include <dirent.h>
#include <errno.h>
#include <string.h>
#include <sys/stat.h>

#include "base/path.h"
#include "base/util.h"

static const char TRAIN_IMAGES[] = "train-images-idx3-ubyte";
static const char TRAIN_LABELS[] = "train-labels-idx1-ubyte";
static const char TEST_IMAGES[] = "t10k-images-idx3-ubyte";
static const char TEST_LABELS[] = "t10k-labels-idx1-ubyte";

/* Mirrors and unpackers change the case, and turn dashes into dots or underscores. */
static bool is_spelling_of(const char *name, const char *standard) {
    for (; *standard; name++, standard++) {
        bool separator = *name == '.' || *name == '_';
        if ((separator ? '-' : tolower((unsigned char)*name)) != *standard)
            return false;
    }
    return *name == '\0' || strcasecmp(name, ".gz") == 0;
}

/* The shorter name wins, so a plain file beats its gzipped twin. The order of a folder's entries
 * never decides. */
static bool is_better(const char *path, const char *best) {
    size_t length = strlen(path), best_length = strlen(best);
    if (best_length == 0)
        return true;
    return length != best_length ? length < best_length : strcmp(path, best) < 0;
}

static rumor_status consider(const char *folder, const char *name, rumor_folder *out,
                             rumor_error *err) {
    const struct {
        const char *standard;
        char *best;
    } slots[] = {{TRAIN_IMAGES, out->train.images},
                 {TRAIN_LABELS, out->train.labels},
                 {TEST_IMAGES, out->test.images},
                 {TEST_LABELS, out->test.labels}};
    for (size_t i = 0; i < RUMOR_COUNT(slots); i++) {
        if (!is_spelling_of(name, slots[i].standard))
            continue;
        char path[PATH_MAX];
        RUMOR_TRY(rumor_path_join(folder, name, path, err));
        /* Some archives hold folders under these names. A broken link stays in, to be reported. */
        struct stat info;
        bool irregular = stat(path, &info) == 0 && !S_ISREG(info.st_mode);
        if (!irregular && is_better(path, slots[i].best))
            memcpy(slots[i].best, path, strlen(path) + 1);
    }
    return RUMOR_OK;
}

static rumor_status check_pair(const char *folder, rumor_file_pair *pair, const char *images,
                               const char *labels, rumor_error *err) {
    pair->found = pair->images[0] && pair->labels[0];
    if (!pair->found && (pair->images[0] || pair->labels[0]))
        return rumor_fail(err, RUMOR_BAD_INPUT, "%s: %s (or .gz) is missing", folder,
                          pair->images[0] ? labels : images);
    return RUMOR_OK;
}

static rumor_status scan(const char *folder, rumor_folder *out, rumor_error *err) {
    DIR *dir = opendir(folder);
    if (!dir)
        return rumor_fail(err, RUMOR_BAD_INPUT, "%s: %s", folder, strerror(errno));
    rumor_status status = RUMOR_OK;
    for (const struct dirent *entry; status == RUMOR_OK && (entry = readdir(dir));)
        status = consider(folder, entry->d_name, out, err);
    closedir(dir);
    RUMOR_TRY(status);
    RUMOR_TRY(check_pair(folder, &out->train, TRAIN_IMAGES, TRAIN_LABELS, err));
    return check_pair(folder, &out->test, TEST_IMAGES, TEST_LABELS, err);
}

rumor_status rumor_folder_scan(const char *path, rumor_folder *out, rumor_error *err) {
    *out = (rumor_folder){0};
    RUMOR_TRY(scan(path, out, err));
    if (out->train.found || out->test.found)
        return RUMOR_OK;

    char raw[PATH_MAX]; /* Where torchvision keeps its downloads. */
    RUMOR_TRY(rumor_path_join(path, "raw", raw, err));
    return rumor_path_is_folder(raw) ? scan(raw, out, err) : RUMOR_OK;
}
