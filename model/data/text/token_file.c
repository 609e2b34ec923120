/* llm.c writes a header of 256 32-bit words (magic, version, count) and then the ids. nanoGPT
 * writes 16-bit ids and nothing else, and its forks for larger vocabularies 32-bit ones. */
#include "model/data/text/token_file.h"

#include <errno.h>
#include <fcntl.h>
#include <stdbool.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/util.h"

enum { HEADER_BYTES = 1024 };

static const struct {
    uint32_t magic, version;
    unsigned width;
} HEADERS[] = {{20240520, 1, 2} /* GPT-2 */, {20240801, 7, 4} /* Llama 3 */};

/* The upper halves of 32-bit ids are all small, which every second one of 16-bit ids is not, unless
 * the others are too. */
static bool has_wide_ids(const uint32_t *words, size_t size) {
    enum { FEWEST = 16, MOST = 1 << 16, SMALL = 16 };
    uint32_t upper = 0, lower = 0;
    for (size_t i = 0; i < rumor_min(size / sizeof *words, MOST); i++) {
        upper = (uint32_t)rumor_max(upper, words[i] >> 16);
        lower = (uint32_t)rumor_max(lower, words[i] & UINT16_MAX);
    }
    return size % sizeof *words == 0 && size >= FEWEST * sizeof *words && upper < SMALL &&
           lower > SMALL * upper;
}

/* Any bytes make 16-bit ids, so the other things that people call .bin are told by how they start.
 */
static rumor_status parse_bare(const void *bytes, size_t size, rumor_token_run *out,
                               rumor_error *err) {
    static const struct {
        const char *start, *what;
    } others[] = {{"PK\3\4", "a zip archive or a PyTorch file"},
                  {"\x1f\x8b\x08", "gzipped"},
                  {"\x93NUMPY", "a NumPy file"},
                  {"\xc6\xd7\x34\x01", "an llm.c model"},
                  {"\xc8\xd7\x34\x01", "an llm.c tokenizer"},
                  {"\x8a\xd8\x34\x01", "an llm.c file of multiple-choice questions"},
                  {"version https://git-lfs", "a Git LFS pointer"}};
    for (size_t i = 0; i < RUMOR_COUNT(others); i++)
        if (size >= strlen(others[i].start) &&
            !memcmp(bytes, others[i].start, strlen(others[i].start)))
            return rumor_fail(err, RUMOR_BAD_INPUT, "it is %s, not a token shard", others[i].what);
    if (size % 2)
        return rumor_fail(err, RUMOR_BAD_INPUT,
                          "it has no llm.c header, and %zu bytes are no whole number of 16-bit ids",
                          size);
    unsigned width = has_wide_ids(bytes, size) ? 4 : 2;
    *out = (rumor_token_run){bytes, width, size / width};
    return RUMOR_OK;
}

rumor_status rumor_token_file_parse(const void *bytes, size_t size, rumor_token_run *out,
                                    rumor_error *err) {
    const uint32_t *words = bytes;
    size_t kind = 0;
    while (kind < RUMOR_COUNT(HEADERS) && (size < sizeof *words || words[0] != HEADERS[kind].magic))
        kind++;
    if (kind == RUMOR_COUNT(HEADERS))
        return parse_bare(bytes, size, out, err);
    if (size < HEADER_BYTES)
        return rumor_fail(err, RUMOR_BAD_INPUT, "truncated within its llm.c header");
    if (words[1] != HEADERS[kind].version)
        return rumor_fail(err, RUMOR_BAD_INPUT, "an llm.c shard of version %u, but only %u is read",
                          words[1], HEADERS[kind].version);
    *out = (rumor_token_run){(const char *)bytes + HEADER_BYTES, HEADERS[kind].width, words[2]};
    if (out->count * out->width != size - HEADER_BYTES)
        return rumor_fail(err, RUMOR_BAD_INPUT,
                          "its header promises %u tokens of %u bytes, but %zu bytes follow",
                          words[2], out->width, size - HEADER_BYTES);
    return RUMOR_OK;
}

static rumor_status map(int descriptor, rumor_token_file *out, rumor_error *err) {
    struct stat info;
    if (descriptor < 0 || fstat(descriptor, &info))
        return rumor_fail(err, RUMOR_BAD_INPUT, "%s", strerror(errno));
    if (!S_ISREG(info.st_mode) || info.st_size == 0)
        return rumor_fail(err, RUMOR_BAD_INPUT, "it is empty, or not a regular file");
    void *mapping = mmap(NULL, (size_t)info.st_size, PROT_READ, MAP_PRIVATE, descriptor, 0);
    if (mapping == MAP_FAILED)
        return rumor_fail(err, RUMOR_BAD_INPUT, "cannot map it: %s", strerror(errno));
    *out = (rumor_token_file){.mapping = mapping, .size = (size_t)info.st_size};
    return rumor_token_file_parse(mapping, out->size, &out->run, err);
}

rumor_status rumor_token_file_open(const char *path, rumor_token_file *out, rumor_error *err) {
    *out = (rumor_token_file){0};
    int descriptor = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    rumor_status status = map(descriptor, out, err);
    if (descriptor >= 0)
        close(descriptor);
    return status == RUMOR_OK ? RUMOR_OK : rumor_wrap(err, "%s", path);
}

void rumor_token_file_close(rumor_token_file *file) {
    if (file->mapping)
        munmap(file->mapping, file->size);
}
