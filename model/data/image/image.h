/* model/data/image/image.h: one JPEG or PNG file, as pixels of a given shape. Errors name the file.
 * Any thread. */
#pragma once

#include "model/data/common/schema.h"

enum { RUMOR_MAX_IMAGE_PIXELS = 1 << 27, RUMOR_MAX_IMAGE_FILE_MIB = 256 };

typedef struct {
    size_t height, width;
    bool colour;
} rumor_image_size;

bool rumor_image_is_named(const char *path); /* Ends in .jpg, .jpeg or .png. */
/* As it is shown, that is, after any turn that its Exif data asks for. Decodes no pixels. */
rumor_status rumor_image_measure(const char *path, rumor_image_size *out, rumor_error *err);

/* Whether it is [height, width], or that with 1 or 3 channels before or after. */
bool rumor_image_can_fill(const rumor_shape *shape);
/* Turns the image upright, lays it on white and stretches it to `shape`. */
rumor_status rumor_image_read(const char *path, const rumor_shape *shape, uint8_t *out,
                              rumor_error *err);
