#include "model/data/image/image.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "base/path.h"
#include "base/util.h"

bool rumor_image_is_named(const char *path) {
    static const char *const extensions[] = {".jpg",  ".jpeg", ".jpe",  ".jfif", ".png",
                                             ".webp", ".tif",  ".tiff", ".bmp"};
    for (size_t i = 0; i < RUMOR_COUNT(extensions); i++)
        if (rumor_path_ends_with(path, extensions[i]))
            return true;
    return false;
}

/* The caller frees `*out`, even after a failure. */
static rumor_status read_file(const char *path, uint8_t **out, size_t *size, rumor_error *err) {
    struct stat info;
    if (stat(path, &info) != 0)
        return rumor_fail(err, RUMOR_BAD_INPUT, "%m");
    if (!S_ISREG(info.st_mode) || info.st_size == 0)
        return rumor_fail(err, RUMOR_BAD_INPUT, "the file is empty");
    if (info.st_size > (off_t)RUMOR_MAX_IMAGE_FILE_MIB << 20)
        return rumor_fail(err, RUMOR_BAD_INPUT, "more than the limit of %d MiB for an image",
                          RUMOR_MAX_IMAGE_FILE_MIB);
    *out = malloc((size_t)info.st_size);
    if (!*out)
        return rumor_out_of_memory(err);
    FILE *file = fopen(path, "rbe");
    if (!file)
        return rumor_fail(err, RUMOR_BAD_INPUT, "%m");
    *size = fread(*out, 1, (size_t)info.st_size, file);
    rumor_status status = ferror(file) ? rumor_fail(err, RUMOR_BAD_INPUT, "%m") : RUMOR_OK;
    fclose(file);
    return status;
}

/* Goes by the content, since downloads are often misnamed. */
static rumor_status decode(rumor_picture *p, rumor_error *err) {
    static const struct {
        const char *start;
        rumor_status (*decode)(rumor_picture *picture, rumor_error *err);
    } formats[] = {{"\xff\xd8", rumor_decode_jpeg}, {"\x89PNG", rumor_decode_png},
                   {"RIFF", rumor_decode_webp},     {"II", rumor_decode_tiff},
                   {"MM", rumor_decode_tiff},       {"BM", rumor_decode_bmp}};
    for (size_t i = 0; i < RUMOR_COUNT(formats); i++) {
        size_t length = strlen(formats[i].start);
        if (p->file_bytes >= length && memcmp(p->file, formats[i].start, length) == 0)
            return formats[i].decode(p, err);
    }
    return rumor_fail(err, RUMOR_BAD_INPUT, "not a JPEG, PNG, WebP, TIFF or BMP, despite its name");
}

/* Leaves the picture flattened, if it has samples. The caller frees those, even after a failure. */
static rumor_status load(rumor_picture *p, uint16_t white, rumor_image_facts *facts,
                         rumor_error *err) {
    uint8_t *file = NULL;
    rumor_status status = read_file(p->path, &file, &p->file_bytes, err);
    p->file = file;
    if (status == RUMOR_OK)
        status = decode(p, err);
    if (status == RUMOR_OK && p->deep && !p->samples) { /* Only its pixels tell its peak. */
        p->header_only = false;
        status = decode(p, err);
    }
    free(file);
    p->file = NULL;
    RUMOR_TRY(status);
    bool swapped = p->orientation >= 5 && p->orientation <= 8;
    *facts = (rumor_image_facts){.height = swapped ? p->file_width : p->file_height,
                                 .width = swapped ? p->file_height : p->file_width,
                                 .colour = p->channels >= 3};
    if (p->samples)
        facts->peak = rumor_picture_flatten(p, white ? white : UINT16_MAX);
    return RUMOR_OK;
}

rumor_status rumor_image_measure(const char *path, rumor_image_facts *out, rumor_error *err) {
    rumor_picture p = {.path = path, .header_only = true};
    rumor_status status = load(&p, 0, out, err);
    free(p.samples);
    return status;
}

rumor_status rumor_image_read(const char *path, const rumor_layout *layout,
                              const rumor_resizing *resizing, uint8_t *out,
                              rumor_image_facts *facts, rumor_error *err) {
    rumor_picture p = {.path = path};
    /* A decoder that shrinks saves work, and this leaves twice the size to average over. But
     * Pillow's filters see every pixel. */
    if (resizing->filter == RUMOR_FILTER_AREA)
        p.least_side = 2 * rumor_max(layout->height, layout->width);
    rumor_status status = load(&p, resizing->white, facts, err);
    if (status == RUMOR_OK)
        status = rumor_resize(&p, layout, resizing, out, err);
    free(p.samples);
    return status;
}
