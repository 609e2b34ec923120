#include "model/data/common/text_file.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <zlib.h>

#include "base/util.h"

enum { FIRST_BLOCK_BYTES = 1 << 20 };

static rumor_status too_large(const char *path, size_t most, rumor_error *err) {
    return rumor_fail(err, RUMOR_BAD_INPUT, "%s: more than the limit of %zu %s", path,
                      most >> (most >> 30 ? 30 : 20), most >> 30 ? "GiB" : "MiB");
}

static rumor_status read_all(gzFile file, const char *path, size_t most, rumor_text_file *out,
                             rumor_error *err) {
    for (size_t capacity = 0; out->size == capacity;) {
        if (capacity > most)
            return too_large(path, most, err);
        capacity = rumor_clamp(2 * capacity, FIRST_BLOCK_BYTES, most + 1);
        char *grown = realloc(out->bytes, capacity);
        if (!grown)
            return rumor_out_of_memory(err);
        out->bytes = grown;
        out->size += gzfread(grown + out->size, 1, capacity - out->size, file);
    }
    int code;
    gzerror(file, &code);
    if (code == Z_OK)
        return RUMOR_OK;
    return rumor_fail(err, RUMOR_BAD_INPUT, "%s: %s", path,
                      code == Z_ERRNO       ? strerror(errno)
                      : code == Z_BUF_ERROR ? "truncated: the gzip data stops short"
                                            : "the gzip data is corrupt");
}

rumor_status rumor_text_file_read(const char *path, size_t most, rumor_text_file *out,
                                  rumor_error *err) {
    *out = (rumor_text_file){0};
    struct stat info;
    if (stat(path, &info) == 0 && (uint64_t)info.st_size > most)
        return too_large(path, most, err);
    gzFile file = gzopen(path, "rbe");
    if (!file)
        return rumor_fail(err, RUMOR_BAD_INPUT, "%s: %s", path, strerror(errno));
    rumor_status status = read_all(file, path, most, out, err);
    gzclose(file);
    return status;
}
