/* JPEG, by libjpeg. */
#include <setjmp.h>
#include <stdio.h>
#include <string.h>

#include <jpeglib.h> /* It needs stdio.h first. */

#include <jerror.h>

#include "base/util.h"
#include "model/data/image/picture.h"

enum { RGB = 3, CMYK = 4, MOST_SCANS = 500 };

typedef struct {
    struct jpeg_decompress_struct jpeg;
    struct jpeg_error_mgr errors;
    struct jpeg_progress_mgr progress;
    jmp_buf escape;
    rumor_error *err;
} decoder;

static _Noreturn void fail(j_common_ptr jpeg) {
    decoder *d = (decoder *)jpeg;
    char cause[JMSG_LENGTH_MAX] = "it is cut short";
    if (jpeg->err->msg_code != JWRN_JPEG_EOF)
        jpeg->err->format_message(jpeg, cause);
    bool no_memory = jpeg->err->msg_code == JERR_OUT_OF_MEMORY;
    rumor_error_set(d->err, no_memory ? RUMOR_FAILED : RUMOR_BAD_INPUT, "%s JPEG: %s",
                    no_memory ? "a large" : "a damaged", cause);
    longjmp(d->escape, 1);
}

/* After most warnings, libjpeg makes up the pixels that it lacks. But cameras' sound files draw a
 * few too. */
static void judge_message(j_common_ptr jpeg, int level) {
    int code = jpeg->err->msg_code;
    if (level < 0 && code != JWRN_EXTRANEOUS_DATA && code != JWRN_NOT_SEQUENTIAL &&
        code != JWRN_JFIF_MAJOR && code != JWRN_ADOBE_XFORM)
        fail(jpeg);
}

/* A small file with thousands of scans would take hours. */
static void limit_scans(j_common_ptr jpeg) {
    decoder *d = (decoder *)jpeg;
    if (d->jpeg.input_scan_number > MOST_SCANS) {
        rumor_error_set(d->err, RUMOR_BAD_INPUT, "a JPEG of more than %d scans", MOST_SCANS);
        longjmp(d->escape, 1);
    }
}

/* In place. Such files store the light that each ink lets through, as Photoshop began to. */
static void cmyk_to_rgb(rumor_picture *p) {
    uint8_t *samples = p->samples;
    for (size_t i = 0; i < p->height * p->width; i++) {
        uint8_t inks[CMYK];
        memcpy(inks, samples + i * CMYK, CMYK);
        for (size_t c = 0; c < RGB; c++)
            samples[i * RGB + c] = (uint8_t)((inks[c] * inks[CMYK - 1] + 127) / 255);
    }
    p->channels = RGB;
}

static rumor_status decode(decoder *d, rumor_picture *p) {
    struct jpeg_decompress_struct *jpeg = &d->jpeg;
    if (setjmp(d->escape))
        return d->err->status;
    jpeg_create_decompress(jpeg);
    jpeg->progress = &d->progress;
    jpeg_mem_src(jpeg, p->file, p->file_bytes);
    jpeg_save_markers(jpeg, JPEG_APP0 + 1, UINT16_MAX);
    jpeg_read_header(jpeg, TRUE);
    RUMOR_TRY(rumor_picture_size(p, jpeg->image_width, jpeg->image_height,
                                 (size_t)jpeg->num_components, d->err));
    if (jpeg->out_color_space == JCS_UNKNOWN)
        return rumor_fail(d->err, RUMOR_BAD_INPUT, "a JPEG that is not grey, RGB or CMYK");
    for (jpeg_saved_marker_ptr m = jpeg->marker_list; m && !p->orientation; m = m->next)
        rumor_picture_read_exif(p, m->data, m->data_length);
    if (p->header_only)
        return RUMOR_OK;

    jpeg->scale_num = 1;
    jpeg->scale_denom = p->least_side ? 8 : 1;
    while (jpeg->scale_denom > 1 &&
           rumor_min(p->height, p->width) < p->least_side * jpeg->scale_denom)
        jpeg->scale_denom /= 2;
    jpeg_start_decompress(jpeg);
    p->width = jpeg->output_width;
    p->height = jpeg->output_height;
    RUMOR_TRY(rumor_picture_alloc(p, d->err));
    while (jpeg->output_scanline < p->height) {
        JSAMPROW row = (uint8_t *)p->samples + jpeg->output_scanline * p->width * p->channels;
        jpeg_read_scanlines(jpeg, &row, 1);
    }
    if (p->channels == CMYK)
        cmyk_to_rgb(p);
    return RUMOR_OK; /* What follows the last row, such as a phone's video, is never read. */
}

rumor_status rumor_decode_jpeg(rumor_picture *picture, rumor_error *err) {
    decoder d = {.progress.progress_monitor = limit_scans, .err = err};
    d.jpeg.err = jpeg_std_error(&d.errors);
    d.errors.error_exit = fail;
    d.errors.emit_message = judge_message;
    rumor_status status = decode(&d, picture);
    jpeg_destroy_decompress(&d.jpeg);
    return status;
}
