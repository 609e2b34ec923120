/* model/data/common/resizing.h: how an image file becomes a job's pixels, and what a model wants.
 */
#pragma once

#include <stdint.h>

#define RUMOR_LEAST_CROP 0.1

typedef enum {
    RUMOR_FILTER_AREA,     /* The mean of the pixels that are touched. */
    RUMOR_FILTER_BILINEAR, /* These two are Pillow's, antialiased. */
    RUMOR_FILTER_BICUBIC,
} rumor_filter;

/* All zeros stretches the whole image by averaging. */
typedef struct {
    rumor_filter filter;
    /* 0 stretches. Otherwise it is timm's crop_pct, up to 1: the shorter side becomes size / crop,
     * and the centre is kept. It needs one of Pillow's filters. */
    double crop;
    uint16_t white; /* The value in a 16-bit file that becomes 255. 0 means 65,535. */
} rumor_resizing;

/* All zeros suits a dense model. --image-size overrides the size. */
typedef struct {
    uint32_t width, height; /* What a pretrained model takes; or else 0, and then */
    uint32_t shrink_to;     /* the side that large images get. 0 means 32. */
    uint32_t channels;      /* 1 or 3; 0 goes by the images. */
    rumor_filter filter;
    double crop;
} rumor_image_preference;
