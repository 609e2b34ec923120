/* model/data/image/image.h: one image file, as pixels of a given shape. Errors give the cause, and
 * leave it to the caller to name the file. Any thread. */
#pragma once

#include "model/data/image/resize.h"

enum { RUMOR_MAX_IMAGE_FILE_MIB = 256 };

typedef struct {
    size_t height, width; /* As it is shown, after any turn that its Exif data asks for. */
    bool colour;
    uint16_t peak; /* The highest value in a 16-bit file, or else 0. */
} rumor_image_facts;

bool rumor_image_is_named(const char *path); /* By its extension. */
/* Decodes no more than it must, so it misses most damage. */
rumor_status rumor_image_measure(const char *path, rumor_image_facts *out, rumor_error *err);
/* Turns the image upright, lays it on white and resizes it. */
rumor_status rumor_image_read(const char *path, const rumor_layout *layout,
                              const rumor_resizing *resizing, uint8_t *out,
                              rumor_image_facts *facts, rumor_error *err);
