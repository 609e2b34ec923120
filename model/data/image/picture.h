/* model/data/image/picture.h: a decoded image, and the decoder of each format. Any thread. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "base/error.h"

enum { RUMOR_MAX_IMAGE_PIXELS = 1 << 27 };

typedef struct {
    /* Set by the caller: */
    const char *path;
    const uint8_t *file; /* Its contents. */
    size_t file_bytes;
    bool header_only;  /* Then a decoder may leave `samples` NULL. */
    size_t least_side; /* A decoder may shrink the shorter side down to this. 0 forbids it. */

    /* Set by the decoder: */
    size_t file_width, file_height; /* As stored, */
    size_t width, height;           /* and as decoded. */
    size_t channels;                /* Grey or RGB, and in an even count alpha after that. */
    bool deep;                      /* The samples are uint16_t, not bytes. */
    unsigned orientation;           /* Exif's code, or 0. */
    void *samples; /* [height, width, channels]. The caller frees them, even after a failure. */
} rumor_picture;

rumor_status rumor_decode_jpeg(rumor_picture *picture, rumor_error *err);
rumor_status rumor_decode_png(rumor_picture *picture, rumor_error *err);
rumor_status rumor_decode_webp(rumor_picture *picture, rumor_error *err);
rumor_status rumor_decode_tiff(rumor_picture *picture, rumor_error *err);
rumor_status rumor_decode_bmp(rumor_picture *picture, rumor_error *err);

/* Lays the picture on white and leaves it grey or RGB, in bytes. In a deep one, `white` becomes
 * 255, and the highest value is returned. */
uint16_t rumor_picture_flatten(rumor_picture *picture, uint16_t white);

/* ---- For the decoders ---- */

/* Sets both sizes and the channels, if the size is within the limit. */
rumor_status rumor_picture_size(rumor_picture *picture, size_t width, size_t height,
                                size_t channels, rumor_error *err);
rumor_status rumor_picture_alloc(rumor_picture *picture, rumor_error *err);
/* Takes the orientation from an Exif block, with or without its "Exif" prefix. */
void rumor_picture_read_exif(rumor_picture *picture, const uint8_t *block, size_t size);
