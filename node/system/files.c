#include "node/system/files.h"

#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <sys/uio.h>
#include <unistd.h>

#include "base/encoding.h"
#include "base/text.h"
#include "base/util.h"
#include "node/system/descriptors.h"

rumor_path rumor_model_path(const char *given) {
    struct stat info;
    bool is_file = stat(given, &info) == 0 && S_ISREG(info.st_mode);
    return is_file ? rumor_path_in("", given) : rumor_path_in(given, "model.safetensors");
}

rumor_path rumor_base_path(const char *dir) {
    return rumor_path_in(dir, "base");
}

rumor_path rumor_log_path(const char *dir) {
    return rumor_path_in(dir, "log.jsonl");
}

rumor_path rumor_first_node_path(const char *dir) {
    static const char *const names[] = {"node-0", "node-00", "node-000"}; /* By the demo's size. */
    for (size_t i = 0; i < RUMOR_COUNT(names); i++) {
        rumor_path path = rumor_path_in(dir, names[i]);
        if (rumor_path_is_folder(path.text))
            return path;
    }
    return (rumor_path){""};
}

bool rumor_path_is_same_file(const char *path, const char *other) {
    struct stat a, b;
    return !stat(path, &a) && !stat(other, &b) && a.st_dev == b.st_dev && a.st_ino == b.st_ino;
}

bool rumor_path_exists(const char *path) {
    return access(path, F_OK) == 0;
}

rumor_path rumor_path_unused(const char *dir, const char *stem, const char *suffix) {
    for (unsigned number = 1;; number++) {
        rumor_path path = rumor_path_in(dir, stem);
        rumor_text_append(path.text, sizeof path.text, "-%u%s", number, suffix);
        if (!rumor_path_exists(path.text))
            return path;
    }
}

/* Grows as it goes, since a pipe has no size. */
static rumor_status read_all(FILE *file, size_t most, char **bytes, size_t *size,
                             rumor_error *err) {
    struct stat info = {0};
    fstat(fileno(file), &info);
    for (size_t capacity = rumor_clamp((size_t)info.st_size, 1, most) + 1;; capacity *= 2) {
        char *grown = realloc(*bytes, capacity + 1);
        if (!grown)
            return rumor_out_of_memory(err);
        *bytes = grown;
        *size += fread(grown + *size, 1, capacity - *size, file);
        grown[*size] = '\0';
        if (ferror(file))
            return rumor_fail(err, RUMOR_BAD_INPUT, "%s", strerror(errno));
        if (*size > most)
            return rumor_fail(err, RUMOR_BAD_INPUT, "larger than the limit of %zu bytes", most);
        if (*size < capacity)
            return RUMOR_OK;
    }
}

rumor_status rumor_file_read(const char *path, size_t most, char **bytes, size_t *size,
                             rumor_error *err) {
    *bytes = NULL;
    *size = 0;
    FILE *file = fopen(path, "rbe");
    if (!file)
        return rumor_fail(err, RUMOR_BAD_INPUT, "%s: %s", path, strerror(errno));
    rumor_status status = read_all(file, most, bytes, size, err);
    fclose(file);
    if (status != RUMOR_OK) {
        free(*bytes);
        *bytes = NULL;
        rumor_wrap(err, "%s", path);
    }
    return status;
}

rumor_status rumor_file_read_text(const char *path, size_t most, char **text, rumor_error *err) {
    rumor_text_file file = {0};
    *text = NULL;
    RUMOR_TRY(rumor_file_read(path, most, &file.bytes, &file.size, err));
    rumor_status status = rumor_text_file_decode(&file, path, err);
    if (status == RUMOR_OK)
        *text = file.bytes;
    else
        free(file.bytes);
    return status;
}

static rumor_status write_durably(const char *path, mode_t mode, rumor_file_writer *writer,
                                  const void *context, rumor_error *err) {
    unlink(path); /* One left by a crash may have another mode. */
    int descriptor = rumor_descriptors_open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode);
    FILE *file = descriptor < 0 ? NULL : fdopen(descriptor, "wb");
    if (!file) {
        rumor_error_set(err, RUMOR_FAILED, "%s", strerror(errno));
        if (descriptor >= 0)
            close(descriptor);
        return RUMOR_FAILED;
    }
    rumor_status status = writer(file, context, err);
    if (status == RUMOR_OK && (fflush(file) || ferror(file) || fsync(descriptor)))
        status = rumor_fail(err, RUMOR_FAILED, "%s", strerror(errno));
    if (fclose(file) && status == RUMOR_OK)
        status = rumor_fail(err, RUMOR_FAILED, "%s", strerror(errno));
    return status;
}

static rumor_status move_into_place(const char *from, const char *path, const char *backup,
                                    rumor_error *err) {
    if ((backup && rename(path, backup) && errno != ENOENT) || rename(from, path))
        return rumor_fail(err, RUMOR_FAILED, "%s", strerror(errno));
    rumor_path copy = {""};
    rumor_text_append(copy.text, sizeof copy.text, "%s", path);
    int dir = rumor_descriptors_open(dirname(copy.text), O_RDONLY | O_DIRECTORY | O_CLOEXEC, 0);
    /* Some network file systems cannot sync a directory, and say so with EINVAL. */
    int cause = dir < 0 || (fsync(dir) && errno != EINVAL) ? errno : 0;
    if (dir >= 0)
        close(dir);
    return cause ? rumor_fail(err, RUMOR_FAILED, "%s", strerror(cause)) : RUMOR_OK;
}

rumor_status rumor_file_replace(const char *path, const char *backup, mode_t mode,
                                rumor_file_writer *writer, const void *context, rumor_error *err) {
    rumor_path temporary = {""};
    rumor_text_append(temporary.text, sizeof temporary.text, "%s.tmp", path);
    bool is_written = write_durably(temporary.text, mode, writer, context, err) == RUMOR_OK &&
                      move_into_place(temporary.text, path, backup, err) == RUMOR_OK;
    rumor_descriptors_refill();
    if (is_written)
        return RUMOR_OK;
    unlink(temporary.text);
    return rumor_wrap(err, "cannot write %s", path);
}

static rumor_status copy_from(FILE *file, const void *path, rumor_error *err) {
    char buffer[1 << 16];
    FILE *source = fopen(path, "rbe");
    if (!source)
        return rumor_fail(err, RUMOR_FAILED, "%s: %s", (const char *)path, strerror(errno));
    for (size_t size;
         (size = fread(buffer, 1, sizeof buffer, source)) && fwrite(buffer, 1, size, file) == size;)
        continue;
    int cause = ferror(source) || ferror(file) ? errno : 0;
    fclose(source);
    return cause ? rumor_fail(err, RUMOR_FAILED, "%s", strerror(cause)) : RUMOR_OK;
}

static rumor_status print_bytes(FILE *file, const void *context, rumor_error *err) {
    (void)err; /* The flush reports any failure. */
    const struct iovec *bytes = context;
    fwrite(bytes->iov_base, 1, bytes->iov_len, file);
    return RUMOR_OK;
}

rumor_status rumor_file_write(const char *path, const char *bytes, size_t size, rumor_error *err) {
    return rumor_file_replace(path, NULL, 0666, print_bytes, &(struct iovec){(char *)bytes, size},
                              err);
}

rumor_status rumor_file_move(const char *from, const char *path, rumor_error *err) {
    return rename(from, path)
               ? rumor_fail(err, RUMOR_FAILED, "cannot make %s: %s", path, strerror(errno))
               : RUMOR_OK;
}

rumor_status rumor_file_copy(const char *from, const char *path, rumor_error *err) {
    return rumor_file_replace(path, NULL, 0666, copy_from, from, err);
}

rumor_status rumor_file_link(const char *from, const char *path, rumor_error *err) {
    rumor_path temporary = {""};
    rumor_text_append(temporary.text, sizeof temporary.text, "%s.tmp", path);
    unlink(temporary.text);
    if (linkat(AT_FDCWD, from, AT_FDCWD, temporary.text, AT_SYMLINK_FOLLOW))
        return rumor_file_copy(from, path, err);
    rumor_status status = move_into_place(temporary.text, path, NULL, err);
    unlink(temporary.text);
    return status == RUMOR_OK ? RUMOR_OK : rumor_wrap(err, "cannot write %s", path);
}

rumor_status rumor_dir_make(const char *dir, rumor_error *err) {
    rumor_path path = rumor_path_in(dir, "");
    for (char *slash = path.text; (slash = strchr(slash + 1, '/'));) {
        *slash = '\0';
        if (mkdir(path.text, 0777) && errno != EEXIST)
            return rumor_fail(err, RUMOR_BAD_INPUT, "cannot make the directory %s: %s", path.text,
                              strerror(errno));
        *slash = '/';
    }
    return RUMOR_OK;
}

rumor_status rumor_dir_lock(const char *dir, int *descriptor, bool *is_unlocked, rumor_error *err) {
    *descriptor = open(rumor_path_in(dir, "lock").text, O_RDWR | O_CREAT | O_CLOEXEC, 0666);
    if (*descriptor >= 0 && flock(*descriptor, LOCK_EX | LOCK_NB) == 0)
        return RUMOR_OK;
    *is_unlocked = *descriptor >= 0 &&
                   (errno == ENOLCK || errno == ENOSYS || errno == EOPNOTSUPP || errno == EINVAL);
    if (*is_unlocked)
        return RUMOR_OK;
    if (errno == EWOULDBLOCK)
        return rumor_fail(err, RUMOR_BAD_INPUT,
                          "%s is in use by another node; give each its own --dir", dir);
    return rumor_fail(err, RUMOR_BAD_INPUT, "cannot use the directory %s: %s", dir,
                      strerror(errno));
}
