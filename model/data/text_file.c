#include "model/data/text_file.h"

#include <errno.h>
#include <iconv.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <utf8proc.h>
#include <zlib.h>

#include "base/util.h"

enum { FIRST_BLOCK_BYTES = 1 << 20 };
static const size_t MOST_BYTES = (size_t)RUMOR_MAX_TEXT_GIB << 30;

static rumor_status too_large(const char *path, rumor_error *err) {
    return rumor_fail(err, RUMOR_BAD_INPUT, "%s: more than the limit of %d GiB of text", path,
                      RUMOR_MAX_TEXT_GIB);
}

static rumor_status read_all(gzFile file, const char *path, rumor_text_file *out,
                             rumor_error *err) {
    for (size_t capacity = 0; out->size == capacity;) {
        if (capacity > MOST_BYTES)
            return too_large(path, err);
        capacity = rumor_clamp(2 * capacity, FIRST_BLOCK_BYTES, MOST_BYTES + 1);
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

rumor_status rumor_text_file_read(const char *path, rumor_text_file *out, rumor_error *err) {
    *out = (rumor_text_file){0};
    struct stat info;
    if (stat(path, &info) == 0 && (uint64_t)info.st_size > MOST_BYTES)
        return too_large(path, err);
    gzFile file = gzopen(path, "rbe");
    if (!file)
        return rumor_fail(err, RUMOR_BAD_INPUT, "%s: %s", path, strerror(errno));
    rumor_status status = read_all(file, path, out, err);
    gzclose(file);
    return status;
}

static rumor_status not_text(const char *path, rumor_error *err) {
    return rumor_fail(err, RUMOR_BAD_INPUT,
                      "%s: not text in UTF-8, UTF-16 or Windows-1252; export a workbook as CSV, "
                      "and for IDX files give their folder",
                      path);
}

static rumor_status convert(rumor_text_file *text, const char *encoding, const char *path,
                            rumor_error *err) {
    size_t capacity = 3 * text->size; /* No byte of either encoding becomes more than three. */
    char *converted = malloc(capacity + 1);
    if (!converted)
        return rumor_out_of_memory(err);
    iconv_t converter = iconv_open("UTF-8", encoding);
    if ((intptr_t)converter == -1) {
        free(converted);
        return rumor_fail(err, RUMOR_FAILED, "%s: this system cannot read %s", path, encoding);
    }
    char *from = text->bytes, *to = converted;
    size_t unread = text->size;
    iconv(converter, &from, &unread, &to, &capacity);
    iconv_close(converter);
    free(text->bytes);
    text->bytes = converted;
    text->size = (size_t)(to - converted);
    if (unread > 0)
        return not_text(path, err);
    return text->size > MOST_BYTES ? too_large(path, err) : RUMOR_OK;
}

/* Windows-1252 is taken only if nothing before the first stray byte was UTF-8 beyond ASCII. */
static rumor_status decode_bytes(rumor_text_file *text, const char *path, rumor_error *err) {
    const utf8proc_uint8_t *bytes = (const utf8proc_uint8_t *)text->bytes;
    bool beyond_ascii = false;
    size_t line = 1;
    for (size_t at = 0; at < text->size;) {
        if (bytes[at] < 0x80) {
            line += bytes[at++] == '\n';
            continue;
        }
        utf8proc_int32_t c;
        utf8proc_ssize_t length =
            utf8proc_iterate(bytes + at, (utf8proc_ssize_t)(text->size - at), &c);
        if (length < 0 && beyond_ascii)
            return rumor_fail(err, RUMOR_BAD_INPUT,
                              "%s:%zu: not UTF-8, unlike the text before it; save all of the file "
                              "as UTF-8",
                              path, line);
        if (length < 0) {
            text->guessed = true;
            return convert(text, "WINDOWS-1252", path, err);
        }
        beyond_ascii = true;
        at += (size_t)length;
    }
    return RUMOR_OK;
}

static bool starts_with(const rumor_text_file *text, const char *prefix) {
    return text->size >= strlen(prefix) && memcmp(text->bytes, prefix, strlen(prefix)) == 0;
}

rumor_status rumor_text_file_decode(rumor_text_file *text, const char *path, rumor_error *err) {
    static const char MARK[] = "\ufeff";
    bool pair = text->size >= 2;
    if (starts_with(text, "\xff\xfe") || (pair && text->bytes[0] && !text->bytes[1]))
        RUMOR_TRY(convert(text, "UTF-16LE", path, err));
    else if (starts_with(text, "\xfe\xff") || (pair && !text->bytes[0] && text->bytes[1]))
        RUMOR_TRY(convert(text, "UTF-16BE", path, err));
    if (memchr(text->bytes, '\0', text->size))
        return not_text(path, err);
    RUMOR_TRY(decode_bytes(text, path, err));
    if (starts_with(text, MARK)) {
        text->size -= strlen(MARK);
        memmove(text->bytes, text->bytes + strlen(MARK), text->size);
    }
    text->bytes[text->size] = '\0';
    return RUMOR_OK;
}
