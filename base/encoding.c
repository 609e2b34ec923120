#include "base/encoding.h"

#include <iconv.h>
#include <stdlib.h>
#include <string.h>

#include "base/text.h"

static rumor_status not_text(const char *path, rumor_error *err) {
    return rumor_fail(err, RUMOR_BAD_INPUT, "%s: not a text file in UTF-8, UTF-16 or Windows-1252",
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
    return unread > 0 ? not_text(path, err) : RUMOR_OK;
}

/* Windows-1252 is taken only if nothing before the first stray byte was UTF-8 beyond ASCII. */
static rumor_status decode_bytes(rumor_text_file *text, const char *path, rumor_error *err) {
    const unsigned char *bytes = (const unsigned char *)text->bytes;
    bool beyond_ascii = false;
    size_t line = 1;
    for (size_t at = 0; at < text->size;) {
        if (bytes[at] < 0x80) {
            line += bytes[at++] == '\n';
            continue;
        }
        uint32_t c;
        size_t length = rumor_utf8_next(text->bytes + at, text->size - at, &c);
        if (length == 0 && beyond_ascii)
            return rumor_fail(err, RUMOR_BAD_INPUT,
                              "%s:%zu: not UTF-8, unlike the text before it; save all of the file "
                              "as UTF-8",
                              path, line);
        if (length == 0) {
            text->guessed = true;
            return convert(text, "WINDOWS-1252", path, err);
        }
        beyond_ascii = true;
        at += length;
    }
    return RUMOR_OK;
}

static bool starts_with(const rumor_text_file *text, const char *prefix) {
    return text->size >= strlen(prefix) && memcmp(text->bytes, prefix, strlen(prefix)) == 0;
}

/* Files that were joined end to end have one at the start of each part. */
static void drop_marks(rumor_text_file *text) {
    static const char MARK[] = "\ufeff";
    char *to = strstr(text->bytes, MARK);
    if (!to)
        return;
    for (const char *from = to; *from;) {
        bool starts_line = to == text->bytes || to[-1] == '\n' || to[-1] == '\r';
        if (starts_line && strncmp(from, MARK, strlen(MARK)) == 0)
            from += strlen(MARK);
        else
            *to++ = *from++;
    }
    *to = '\0';
    text->size = (size_t)(to - text->bytes);
}

static rumor_status refuse_nul(const rumor_text_file *text, const char *path, rumor_error *err) {
    const char *nul = memchr(text->bytes, '\0', text->size);
    if (!nul)
        return RUMOR_OK;
    size_t line = 1;
    for (const char *at = text->bytes; at < nul; at++)
        line += *at == '\n';
    return rumor_fail(err, RUMOR_BAD_INPUT, "%s: not a text file: line %zu has a NUL byte", path,
                      line);
}

rumor_status rumor_text_file_decode(rumor_text_file *text, const char *path, rumor_error *err) {
    bool pair = text->size >= 2;
    if (starts_with(text, "\xff\xfe") || (pair && text->bytes[0] && !text->bytes[1]))
        RUMOR_TRY(convert(text, "UTF-16LE", path, err));
    else if (starts_with(text, "\xfe\xff") || (pair && !text->bytes[0] && text->bytes[1]))
        RUMOR_TRY(convert(text, "UTF-16BE", path, err));
    RUMOR_TRY(refuse_nul(text, path, err));
    RUMOR_TRY(decode_bytes(text, path, err));
    text->bytes[text->size] = '\0';
    drop_marks(text);
    return RUMOR_OK;
}
