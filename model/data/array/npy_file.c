#include "model/data/array/npy_file.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>
#include <zip.h>

#include "base/path.h"
#include "base/util.h"
#include "model/data/common/loader.h"

enum { FIRST_BLOCK_BYTES = 1 << 20 };

static rumor_status parse(rumor_npy_file *file, rumor_error *err) {
    return rumor_npy_parse(file->bytes, file->size, &file->array, err) == RUMOR_OK
               ? RUMOR_OK
               : rumor_wrap(err, "%s", file->path);
}

rumor_status rumor_npy_file_map(const char *path, rumor_npy_file *out, rumor_error *err) {
    snprintf(out->path, sizeof out->path, "%s", path);
    int descriptor = open(path, O_RDONLY | O_CLOEXEC);
    if (descriptor < 0)
        return rumor_fail(err, RUMOR_BAD_INPUT, "%s: %s", path, strerror(errno));
    struct stat info;
    out->size = fstat(descriptor, &info) == 0 ? (size_t)info.st_size : 0;
    void *bytes = mmap(NULL, out->size, PROT_READ, MAP_SHARED, descriptor, 0);
    const char *cause = out->size == 0 ? "the file is empty" : strerror(errno);
    close(descriptor);
    if (bytes == MAP_FAILED)
        return rumor_fail(err, RUMOR_BAD_INPUT, "%s: %s", path, cause);
    /* Samples are drawn at random. Reading ahead pays only if the neighbours stay in memory. */
    if (out->size / (size_t)sysconf(_SC_PAGESIZE) > (size_t)sysconf(_SC_PHYS_PAGES) / 2)
        madvise(bytes, out->size, MADV_RANDOM);
    out->bytes = bytes;
    out->mapped = true;
    return parse(out, err);
}

static rumor_status find_in_folder(const char *folder, const char *name, rumor_npy_file *out,
                                   rumor_error *err) {
    DIR *dir = opendir(folder);
    if (!dir)
        return rumor_fail(err, RUMOR_BAD_INPUT, "%s: %s", folder, strerror(errno));
    char best[NAME_MAX + 1] = ""; /* Of x.npy and X.npy, always the same one. */
    for (const struct dirent *entry; (entry = readdir(dir));)
        if (strcasecmp(entry->d_name, name) == 0 && strcmp(entry->d_name, best) > 0)
            snprintf(best, sizeof best, "%s", entry->d_name);
    closedir(dir);
    if (!*best)
        return RUMOR_OK;
    char path[PATH_MAX];
    RUMOR_TRY(rumor_path_join(folder, best, path, err));
    return rumor_npy_file_map(path, out, err);
}

/* Grows with what is really there. Reading up to the end also makes libzip verify the checksum. */
static rumor_status read_member(zip_file_t *member, uint64_t claimed, rumor_npy_file *out,
                                rumor_error *err) {
    if (claimed > (uint64_t)RUMOR_MAX_LOADED_GIB << 30)
        return rumor_fail(err, RUMOR_BAD_INPUT,
                          "%s: more than the limit of %d GiB; unzip the .npz and give its folder",
                          out->path, RUMOR_MAX_LOADED_GIB);
    size_t capacity = 0;
    for (zip_int64_t got = 1; got > 0; out->size += (size_t)got) {
        if (out->size > claimed)
            return rumor_fail(err, RUMOR_BAD_INPUT, "%s: longer than the archive says", out->path);
        if (out->size == capacity) {
            capacity = rumor_min(rumor_max(2 * capacity, FIRST_BLOCK_BYTES), claimed + 1);
            uint8_t *grown = realloc(out->bytes, capacity);
            if (!grown)
                return rumor_out_of_memory(err);
            out->bytes = grown;
        }
        got = zip_fread(member, out->bytes + out->size, capacity - out->size);
        if (got < 0)
            return rumor_fail(err, RUMOR_BAD_INPUT, "%s: %s", out->path, zip_file_strerror(member));
    }
    return parse(out, err);
}

static rumor_status unpack(zip_t *zip, const char *path, const char *name, rumor_npy_file *out,
                           rumor_error *err) {
    zip_stat_t info;
    if (zip_stat(zip, name, ZIP_FL_NOCASE, &info) != 0)
        return RUMOR_OK;
    RUMOR_TRY(rumor_path_join(path, info.name, out->path, err));
    zip_file_t *member = zip_fopen_index(zip, info.index, 0);
    if (!member)
        return rumor_fail(err, RUMOR_BAD_INPUT, "%s: %s", out->path, zip_strerror(zip));
    rumor_status status = read_member(member, info.size, out, err);
    zip_fclose(member);
    return status;
}

static rumor_status find_in_archive(const char *path, const char *name, rumor_npy_file *out,
                                    rumor_error *err) {
    int code;
    zip_t *zip = zip_open(path, ZIP_RDONLY, &code);
    if (!zip) {
        zip_error_t error;
        zip_error_init_with_code(&error, code);
        rumor_error_set(err, RUMOR_BAD_INPUT, "%s: %s", path, zip_error_strerror(&error));
        zip_error_fini(&error);
        return RUMOR_BAD_INPUT;
    }
    rumor_status status = unpack(zip, path, name, out, err);
    zip_discard(zip);
    return status;
}

rumor_status rumor_npy_file_find(const char *container, const char *const *names,
                                 rumor_npy_file *out, rumor_error *err) {
    bool folder = rumor_path_is_folder(container);
    for (; *names && !out->bytes; names++) {
        char name[NAME_MAX + 1];
        snprintf(name, sizeof name, "%s.npy", *names);
        RUMOR_TRY(folder ? find_in_folder(container, name, out, err)
                         : find_in_archive(container, name, out, err));
    }
    return RUMOR_OK;
}

void rumor_npy_file_close(rumor_npy_file *file) {
    if (file->mapped)
        munmap(file->bytes, file->size);
    else
        free(file->bytes);
    *file = (rumor_npy_file){0};
}
