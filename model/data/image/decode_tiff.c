/* The first page of a TIFF, by libtiff. */
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <tiffio.h>

#include "base/util.h"
#include "model/data/image/picture.h"

enum { RGB = 3, RGBA = 4 };

static _Thread_local char cause[200]; /* libtiff's first complaint about this thread's file. */

__attribute__((format(printf, 2, 0))) static void keep_cause(const char *module, const char *format,
                                                             va_list args) {
    (void)module;
    if (!*cause)
        vsnprintf(cause, sizeof cause, format, args);
}

static void set_handlers(void) {
    TIFFSetErrorHandler(keep_cause);
    TIFFSetWarningHandler(NULL);
}

static rumor_status unreadable(rumor_error *err) {
    return rumor_fail(err, RUMOR_BAD_INPUT, "a TIFF that cannot be read: %s", cause);
}

static uint16_t field(TIFF *tiff, uint32_t tag) {
    uint16_t value = 0;
    TIFFGetFieldDefaulted(tiff, tag, &value);
    return value;
}

/* libtiff converts any kind to RGBA in bytes, with the colours multiplied by alpha. */
static rumor_status read_bytes(TIFF *tiff, rumor_picture *p, rumor_error *err) {
    uint32_t *raster = p->samples = calloc(p->height * p->width, sizeof *raster);
    if (!raster)
        return rumor_out_of_memory(err);
    /* To ask for the file's own orientation is to get the rows as they are stored. */
    if (!TIFFReadRGBAImageOriented(tiff, (uint32_t)p->width, (uint32_t)p->height, raster,
                                   (int)p->orientation, 1))
        return unreadable(err);
    uint8_t *out = p->samples;
    for (size_t i = 0; i < p->height * p->width; i++) {
        uint32_t pixel = raster[i], backdrop = UINT8_MAX - TIFFGetA(pixel);
        const uint32_t colours[RGB] = {TIFFGetR(pixel), TIFFGetG(pixel), TIFFGetB(pixel)};
        for (size_t c = 0; c < p->channels && c < RGB; c++)
            *out++ = (uint8_t)rumor_min(colours[c] + backdrop, UINT8_MAX);
    }
    return RUMOR_OK;
}

/* A tile or a strip, with all channels or with one plane of them. */
typedef struct {
    uint32_t width, height, left, top;
    size_t channels, first_channel;
    uint16_t *words;
} block;

static bool read_block(TIFF *tiff, const block *b, rumor_picture *p) {
    tmsize_t size = (tmsize_t)((size_t)b->width * b->height * b->channels * sizeof *b->words);
    uint16_t plane = (uint16_t)b->first_channel;
    tmsize_t got =
        TIFFIsTiled(tiff)
            ? TIFFReadEncodedTile(tiff, TIFFComputeTile(tiff, b->left, b->top, 0, plane), b->words,
                                  size)
            : TIFFReadEncodedStrip(tiff, TIFFComputeStrip(tiff, b->top, plane), b->words, size);
    uint16_t *out = (uint16_t *)p->samples + b->first_channel;
    for (size_t y = 0; y < rumor_min(b->height, p->height - b->top); y++)
        for (size_t x = 0; x < rumor_min(b->width, p->width - b->left); x++)
            for (size_t c = 0; c < b->channels; c++)
                out[((b->top + y) * p->width + b->left + x) * p->channels + c] =
                    b->words[(y * b->width + x) * b->channels + c];
    return got >= 0;
}

/* libtiff's conversion would keep only the high byte, which in many scans is nearly zero. */
static rumor_status read_words(TIFF *tiff, rumor_picture *p, rumor_error *err) {
    bool planar = field(tiff, TIFFTAG_PLANARCONFIG) == PLANARCONFIG_SEPARATE;
    block b = {.width = (uint32_t)p->width, .channels = planar ? 1 : p->channels};
    if (TIFFIsTiled(tiff)) {
        TIFFGetField(tiff, TIFFTAG_TILEWIDTH, &b.width);
        TIFFGetField(tiff, TIFFTAG_TILELENGTH, &b.height);
    } else {
        TIFFGetFieldDefaulted(tiff, TIFFTAG_ROWSPERSTRIP, &b.height);
        b.height = (uint32_t)rumor_min(b.height, p->height);
    }
    RUMOR_TRY(rumor_picture_size(&(rumor_picture){0}, b.width, b.height, b.channels, err));
    RUMOR_TRY(rumor_picture_alloc(p, err));
    b.words = calloc((size_t)b.width * b.height, b.channels * sizeof *b.words);
    if (!b.words)
        return rumor_out_of_memory(err);
    bool whole = true;
    for (; b.first_channel < p->channels; b.first_channel += b.channels)
        for (b.top = 0; b.top < p->height; b.top += b.height)
            for (b.left = 0; whole && b.left < p->width; b.left += b.width)
                whole = read_block(tiff, &b, p);
    free(b.words);
    return whole ? RUMOR_OK : unreadable(err);
}

static rumor_status decode(TIFF *tiff, rumor_picture *p, rumor_error *err) {
    uint32_t width = 0, height = 0;
    TIFFGetField(tiff, TIFFTAG_IMAGEWIDTH, &width);
    TIFFGetField(tiff, TIFFTAG_IMAGELENGTH, &height);
    uint16_t kind = field(tiff, TIFFTAG_PHOTOMETRIC), count = field(tiff, TIFFTAG_SAMPLESPERPIXEL),
             bits = field(tiff, TIFFTAG_BITSPERSAMPLE), format = field(tiff, TIFFTAG_SAMPLEFORMAT);
    if (format != SAMPLEFORMAT_UINT && format != SAMPLEFORMAT_VOID)
        return rumor_fail(err, RUMOR_BAD_INPUT,
                          "a TIFF of signed or floating-point values; save it with 8 or 16 "
                          "unsigned bits, or give the values as a NumPy array");
    bool grey = kind == PHOTOMETRIC_MINISBLACK || kind == PHOTOMETRIC_MINISWHITE;
    if (count > (grey ? 2 : RGBA + 1))
        return rumor_fail(err, RUMOR_BAD_INPUT,
                          "a TIFF of %d bands; give the values as a NumPy array", count);
    p->deep = bits == 16 && (grey || (kind == PHOTOMETRIC_RGB && count >= RGB && count <= RGBA));
    p->orientation = field(tiff, TIFFTAG_ORIENTATION);
    RUMOR_TRY(rumor_picture_size(p, width, height, p->deep ? count : grey ? 1 : RGB, err));
    if (p->header_only)
        return RUMOR_OK;
    /* As in Pillow, 16-bit grey is never inverted. */
    return p->deep ? read_words(tiff, p, err) : read_bytes(tiff, p, err);
}

rumor_status rumor_decode_tiff(rumor_picture *picture, rumor_error *err) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, set_handlers);
    *cause = '\0';
    TIFF *tiff = TIFFOpen(picture->path, "rm"); /* Not mapped: the file may shrink meanwhile. */
    if (!tiff)
        return unreadable(err);
    rumor_status status = decode(tiff, picture, err);
    TIFFClose(tiff);
    return status;
}
