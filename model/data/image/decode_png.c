/* PNG, by libpng. Its simplified interface would apply gamma, and scramble interlaced deep rows. */
#include <png.h>
#include <string.h>

#include "model/data/image/picture.h"

typedef struct {
    const uint8_t *next;
    size_t left;
} input;

static void fail(png_structp png, const char *cause) {
    rumor_error_set(png_get_error_ptr(png), RUMOR_BAD_INPUT, "a damaged PNG: %s", cause);
    png_longjmp(png, 1);
}

static void ignore(png_structp png, const char *warning) {
    (void)png, (void)warning;
}

static void read_bytes(png_structp png, png_bytep out, size_t size) {
    input *in = png_get_io_ptr(png);
    if (size > in->left)
        png_error(png, "it is cut short");
    memcpy(out, in->next, size);
    in->next += size;
    in->left -= size;
}

static rumor_status decode(png_structp png, png_infop info, rumor_picture *p, rumor_error *err) {
    png_read_info(png, info);
    p->deep = png_get_bit_depth(png, info) == 16;
    png_set_expand(png);
    if (__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__)
        png_set_swap(png);
    int passes = png_set_interlace_handling(png);
    png_read_update_info(png, info);
    RUMOR_TRY(rumor_picture_size(p, png_get_image_width(png, info), png_get_image_height(png, info),
                                 png_get_channels(png, info), err));
    png_bytep exif;
    png_uint_32 exif_bytes;
    if (png_get_eXIf_1(png, info, &exif_bytes, &exif))
        rumor_picture_read_exif(p, exif, exif_bytes);
    if (p->header_only)
        return RUMOR_OK;
    RUMOR_TRY(rumor_picture_alloc(p, err));
    for (int pass = 0; pass < passes; pass++)
        for (size_t y = 0; y < p->height; y++)
            png_read_row(png, (uint8_t *)p->samples + y * png_get_rowbytes(png, info), NULL);
    return RUMOR_OK;
}

static rumor_status try_decode(png_structp png, png_infop info, rumor_picture *p,
                               rumor_error *err) {
    if (setjmp(png_jmpbuf(png)))
        return err->status;
    return decode(png, info, p, err);
}

rumor_status rumor_decode_png(rumor_picture *picture, rumor_error *err) {
    input in = {picture->file, picture->file_bytes};
    png_structp png = png_create_read_struct(PNG_LIBPNG_VER_STRING, err, fail, ignore);
    png_infop info = png_create_info_struct(png);
    png_set_read_fn(png, &in, read_bytes);
    rumor_status status = info ? try_decode(png, info, picture, err) : rumor_out_of_memory(err);
    png_destroy_read_struct(&png, &info, NULL);
    return status;
}
