#include "model/compute/gpu/cache.h"

#include <inttypes.h>
#include <limits.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/random.h"
#include "base/util.h"

enum { MOST_BYTES = 256 << 20 };

static const char MAGIC[16] = "rumor kernels 1";

typedef struct {
    char magic[sizeof MAGIC];
    uint64_t size, checksum;
} header;

uint64_t rumor_cache_key(uint64_t key, const void *bytes, size_t size) {
    for (size_t done = 0; done < size; done += sizeof key) {
        uint64_t word = 0;
        memcpy(&word, (const char *)bytes + done, rumor_min(sizeof word, size - done));
        key = rumor_mix(key ^ word) + 1;
    }
    return rumor_mix(key ^ size);
}

uint64_t rumor_cache_key_text(uint64_t key, const char *text) {
    return rumor_cache_key(key, text, strlen(text));
}

static bool path_of(uint64_t key, const char *suffix, char path[PATH_MAX]) {
    const char *cache = getenv("XDG_CACHE_HOME"), *home = getenv("HOME");
    bool named = cache && *cache == '/';
    return (named || (home && *home)) &&
           snprintf(path, PATH_MAX, "%s%s/rumor/kernels/%016" PRIx64 "%s", named ? cache : home,
                    named ? "" : "/.cache", key, suffix) < PATH_MAX;
}

void *rumor_cache_read(uint64_t key, size_t *size) {
    char path[PATH_MAX];
    FILE *file = path_of(key, "", path) ? fopen(path, "rbe") : NULL;
    if (!file)
        return NULL;
    header head;
    void *bytes = NULL;
    if (fread(&head, sizeof head, 1, file) == 1 && memcmp(head.magic, MAGIC, sizeof MAGIC) == 0 &&
        head.size <= MOST_BYTES && (bytes = malloc(head.size))) {
        *size = head.size;
        if (fread(bytes, *size, 1, file) != 1 ||
            rumor_cache_key(key, bytes, *size) != head.checksum) {
            free(bytes);
            bytes = NULL;
        }
    }
    fclose(file);
    return bytes;
}

static void make_parents(char *path) {
    for (char *slash = path; (slash = strchr(slash + 1, '/'));) {
        *slash = '\0';
        mkdir(path, 0700);
        *slash = '/';
    }
}

void rumor_cache_write(uint64_t key, const void *bytes, size_t size) {
    char path[PATH_MAX], draft[PATH_MAX];
    if (!path_of(key, "", path) || !path_of(key, ".XXXXXX", draft))
        return;
    make_parents(path);
    int file = mkstemp(draft);
    if (file < 0)
        return;
    header head = {.size = size, .checksum = rumor_cache_key(key, bytes, size)};
    memcpy(head.magic, MAGIC, sizeof MAGIC);
    bool whole =
        write(file, &head, sizeof head) == sizeof head && write(file, bytes, size) == (ssize_t)size;
    if (close(file) != 0 || !whole || rename(draft, path) != 0)
        unlink(draft);
}
