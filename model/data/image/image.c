#include "model/data/image/image.h"

#include <errno.h>
#include <libexif/exif-data.h>
#include <math.h>
#include <png.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <turbojpeg.h>

#include "base/path.h"
#include "base/util.h"

enum { RGB = 3, CMYK = 4, PNG_SIGNATURE_BYTES = 8 };

typedef struct {
    uint8_t *file;
    size_t file_bytes;
    rumor_image_size size; /* As stored. */
    uint8_t *rgb;          /* [height, width, RGB] */
    /* From the upright image to the stored one: swap the axes, and then mirror. */
    bool swapped, mirror_x, mirror_y;
} picture;

/* Where a shape keeps its pixels. */
typedef struct {
    size_t channels, height, width;
    size_t channel_stride, pixel_stride;
} layout;

static layout layout_of(const rumor_shape *shape) {
    const size_t *n = shape->sizes;
    if (shape->rank == 2)
        return (layout){1, n[0], n[1], 0, 1};
    if (shape->rank == 3 && (n[0] == 1 || n[0] == RGB))
        return (layout){n[0], n[1], n[2], n[1] * n[2], 1};
    if (shape->rank == 3 && (n[2] == 1 || n[2] == RGB))
        return (layout){n[2], n[0], n[1], 1, n[2]};
    return (layout){0};
}

bool rumor_image_can_fill(const rumor_shape *shape) {
    return layout_of(shape).channels > 0;
}

bool rumor_image_is_named(const char *path) {
    return rumor_path_ends_with(path, ".jpg") || rumor_path_ends_with(path, ".jpeg") ||
           rumor_path_ends_with(path, ".png");
}

static rumor_status read_file(FILE *file, picture *p, rumor_error *err) {
    struct stat info;
    if (fstat(fileno(file), &info) != 0)
        return rumor_fail(err, RUMOR_BAD_INPUT, "%s", strerror(errno));
    if (info.st_size > (off_t)RUMOR_MAX_IMAGE_FILE_MIB << 20)
        return rumor_fail(err, RUMOR_BAD_INPUT, "more than the limit of %d MiB for an image",
                          RUMOR_MAX_IMAGE_FILE_MIB);
    p->file = malloc((size_t)info.st_size + 1);
    if (!p->file)
        return rumor_out_of_memory(err);
    p->file_bytes = fread(p->file, 1, (size_t)info.st_size, file);
    return ferror(file) ? rumor_fail(err, RUMOR_BAD_INPUT, "%s", strerror(errno)) : RUMOR_OK;
}

static rumor_status check_size(const rumor_image_size *size, rumor_error *err) {
    if (size->width > 0 && size->height > 0 && size->height <= RUMOR_MAX_IMAGE_PIXELS / size->width)
        return RUMOR_OK;
    return rumor_fail(err, RUMOR_BAD_INPUT, "%zux%zu pixels, but an image must have 1 to %d",
                      size->width, size->height, RUMOR_MAX_IMAGE_PIXELS);
}

static rumor_status alloc_pixels(picture *p, size_t channels, rumor_error *err) {
    p->rgb = calloc(p->size.height * p->size.width, channels);
    return p->rgb ? RUMOR_OK : rumor_out_of_memory(err);
}

static rumor_status decode_png(png_image *png, picture *p, const layout *wanted, rumor_error *err) {
    if (!png_image_begin_read_from_memory(png, p->file, p->file_bytes))
        return rumor_fail(err, RUMOR_BAD_INPUT, "a damaged PNG: %s", png->message);
    p->size = (rumor_image_size){png->height, png->width, png->format & PNG_FORMAT_FLAG_COLOR};
    RUMOR_TRY(check_size(&p->size, err));
    if (!wanted)
        return RUMOR_OK;
    RUMOR_TRY(alloc_pixels(p, RGB, err));
    png->format = PNG_FORMAT_RGB;
    png->flags |= PNG_IMAGE_FLAG_16BIT_sRGB; /* Or libpng takes 16 bits as linear, and brightens. */
    if (!png_image_finish_read(png, &(png_color){255, 255, 255}, p->rgb, 0, NULL))
        return rumor_fail(err, RUMOR_BAD_INPUT, "a damaged PNG: %s", png->message);
    return RUMOR_OK;
}

/* Phones store a photo as the sensor saw it, and note how to turn it. */
static void read_orientation(picture *p) {
    ExifData *exif = exif_data_new_from_data(p->file, (unsigned)p->file_bytes);
    if (!exif)
        return;
    const ExifEntry *entry = exif_content_get_entry(exif->ifd[EXIF_IFD_0], EXIF_TAG_ORIENTATION);
    if (entry && entry->format == EXIF_FORMAT_SHORT && entry->size >= sizeof(ExifShort)) {
        ExifShort code = exif_get_short(entry->data, exif_data_get_byte_order(exif));
        p->swapped = code >= 5 && code <= 8;
        p->mirror_x = code == 2 || code == 3 || code == 7 || code == 8;
        p->mirror_y = code == 3 || code == 4 || code == 6 || code == 7;
    }
    exif_data_unref(exif);
}

/* The decoder fails on a mere warning, and a file that is cut short gives no more than that. But
 * some cameras' sound files draw one too. Only the first is told, so look for the end as well. */
static rumor_status judge_jpeg(tjhandle jpeg, int result, const picture *p, rumor_error *err) {
    static const char *const harmless[] = {"extraneous bytes before marker",
                                           "Invalid SOS parameters", "unknown JFIF revision"};
    enum { START_OF_SCAN = 0xda, END_OF_IMAGE = 0xd9 };
    if (result == 0)
        return RUMOR_OK;
    bool ended = false;
    for (size_t i = 1; i < p->file_bytes; i++)
        if (p->file[i - 1] == 0xff && (p->file[i] == START_OF_SCAN || p->file[i] == END_OF_IMAGE))
            ended = p->file[i] == END_OF_IMAGE;
    const char *cause = tjGetErrorStr2(jpeg);
    for (size_t i = 0; i < RUMOR_COUNT(harmless); i++)
        if (strstr(cause, harmless[i]))
            return ended ? RUMOR_OK
                         : rumor_fail(err, RUMOR_BAD_INPUT, "a damaged JPEG: it is cut short");
    return rumor_fail(err, RUMOR_BAD_INPUT, "a damaged JPEG: %s", cause);
}

/* In place. Such files store the light that each ink lets through, as Photoshop began to. */
static void cmyk_to_rgb(picture *p) {
    for (size_t i = 0; i < p->size.height * p->size.width; i++) {
        uint8_t inks[CMYK];
        memcpy(inks, p->rgb + i * CMYK, CMYK);
        for (size_t c = 0; c < RGB; c++)
            p->rgb[i * RGB + c] = (uint8_t)((inks[c] * inks[CMYK - 1] + 127) / 255);
    }
}

static rumor_status decode_jpeg(tjhandle jpeg, picture *p, const layout *wanted, rumor_error *err) {
    int width = 0, height = 0, sampling, colours = TJCS_GRAY;
    int result =
        tjDecompressHeader3(jpeg, p->file, p->file_bytes, &width, &height, &sampling, &colours);
    RUMOR_TRY(judge_jpeg(jpeg, result, p, err));
    p->size = (rumor_image_size){(size_t)height, (size_t)width, colours != TJCS_GRAY};
    RUMOR_TRY(check_size(&p->size, err));
    read_orientation(p);
    if (!wanted)
        return RUMOR_OK;

    /* The decoder can shrink by up to 8 for less work. Leave twice the size to average over. */
    size_t needed = 2 * rumor_max(wanted->height, wanted->width);
    tjscalingfactor factor = {1, 8};
    while (factor.denom > 1 &&
           rumor_min(p->size.height, p->size.width) < needed * (size_t)factor.denom)
        factor.denom /= 2;
    width = TJSCALED(width, factor);
    height = TJSCALED(height, factor);
    p->size.width = (size_t)width;
    p->size.height = (size_t)height;
    bool inks = colours == TJCS_CMYK || colours == TJCS_YCCK;
    RUMOR_TRY(alloc_pixels(p, inks ? CMYK : RGB, err));
    result = tjDecompress2(jpeg, p->file, p->file_bytes, p->rgb, width, 0, height,
                           inks ? TJPF_CMYK : TJPF_RGB, TJFLAG_LIMITSCANS);
    if (inks)
        cmyk_to_rgb(p);
    return judge_jpeg(jpeg, result, p, err);
}

/* Goes by the content, since downloads are often misnamed. Without `wanted`, only measures. */
static rumor_status decode(picture *p, const layout *wanted, rumor_error *err) {
    if (p->file_bytes >= PNG_SIGNATURE_BYTES && png_sig_cmp(p->file, 0, PNG_SIGNATURE_BYTES) == 0) {
        png_image png = {.version = PNG_IMAGE_VERSION};
        rumor_status status = decode_png(&png, p, wanted, err);
        png_image_free(&png);
        return status;
    }
    if (p->file_bytes < 2 || memcmp(p->file, "\xff\xd8", 2) != 0)
        return rumor_fail(err, RUMOR_BAD_INPUT, "neither a JPEG nor a PNG, despite its name");
    tjhandle jpeg = tjInitDecompress();
    if (!jpeg)
        return rumor_out_of_memory(err);
    rumor_status status = decode_jpeg(jpeg, p, wanted, err);
    tjDestroy(jpeg);
    return status;
}

/* The caller frees `p->rgb`, even after a failure. */
static rumor_status load(const char *path, const layout *wanted, picture *p, rumor_error *err) {
    *p = (picture){0};
    FILE *file = fopen(path, "rbe");
    if (!file)
        return rumor_fail(err, RUMOR_BAD_INPUT, "%s: %s", path, strerror(errno));
    rumor_status status = read_file(file, p, err);
    fclose(file);
    if (status == RUMOR_OK)
        status = decode(p, wanted, err);
    free(p->file);
    if (status != RUMOR_OK)
        rumor_wrap(err, "%s", path);
    return status;
}

rumor_status rumor_image_measure(const char *path, rumor_image_size *out, rumor_error *err) {
    picture p;
    rumor_status status = load(path, NULL, &p, err);
    free(p.rgb);
    *out = p.swapped ? (rumor_image_size){p.size.width, p.size.height, p.size.colour} : p.size;
    return status;
}

typedef struct {
    size_t from, to;
} range;

/* The pixels, of `total`, that part `index` of `parts` touches: at least one. */
static range part_of(size_t total, size_t index, size_t parts, bool mirrored) {
    index = mirrored ? parts - 1 - index : index;
    return (range){index * total / parts, rumor_divide_up((index + 1) * total, parts)};
}

static void average(const picture *p, range ys, range xs, double rgb[RGB]) {
    uint64_t sums[RGB] = {0};
    for (size_t y = ys.from; y < ys.to; y++)
        for (size_t x = xs.from; x < xs.to; x++)
            for (size_t c = 0; c < RGB; c++)
                sums[c] += p->rgb[(y * p->size.width + x) * RGB + c];
    for (size_t c = 0; c < RGB; c++)
        rgb[c] = (double)sums[c] / (double)((ys.to - ys.from) * (xs.to - xs.from));
}

static void stretch(const picture *p, const layout *to, uint8_t *out) {
    size_t rows = p->swapped ? to->width : to->height,
           columns = p->swapped ? to->height : to->width;
    for (size_t y = 0; y < to->height; y++) {
        for (size_t x = 0; x < to->width; x++) {
            double rgb[RGB];
            average(p, part_of(p->size.height, p->swapped ? x : y, rows, p->mirror_y),
                    part_of(p->size.width, p->swapped ? y : x, columns, p->mirror_x), rgb);
            if (to->channels == 1) /* The luma of ITU-R BT.601. */
                rgb[0] = 0.299 * rgb[0] + 0.587 * rgb[1] + 0.114 * rgb[2];
            uint8_t *pixel = out + (y * to->width + x) * to->pixel_stride;
            for (size_t c = 0; c < to->channels; c++)
                pixel[c * to->channel_stride] = (uint8_t)lround(rgb[c]);
        }
    }
}

rumor_status rumor_image_read(const char *path, const rumor_shape *shape, uint8_t *out,
                              rumor_error *err) {
    layout wanted = layout_of(shape);
    picture p;
    rumor_status status = load(path, &wanted, &p, err);
    if (status == RUMOR_OK)
        stretch(&p, &wanted, out);
    free(p.rgb);
    return status;
}
