/* model/data/image/resize.h: brings a decoded picture to a job's shape. Any thread. */
#pragma once

#include "model/data/common/schema.h"
#include "model/data/image/picture.h"

/* Where a shape keeps its pixels. */
typedef struct {
    size_t channels, height, width;
    size_t channel_stride, pixel_stride;
} rumor_layout;

/* All zeros unless it is [height, width], or that with 1 or 3 channels before or after. */
rumor_layout rumor_layout_of(const rumor_shape *shape);

/* Turns a flattened picture upright, and resizes it into `out`. */
rumor_status rumor_resize(const rumor_picture *picture, const rumor_layout *layout,
                          const rumor_resizing *resizing, uint8_t *out, rumor_error *err);
