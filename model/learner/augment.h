/* model/learner/augment.h: copies an image with its channels last, cropped, shifted and flipped at
 * random. Any thread. */
#pragma once

#include "model/data/common/batch.h"

typedef struct {
    size_t height, width, channels;
    bool channels_first; /* In the original. */
    bool has_bytes;      /* Else floats. */
} rumor_image_form;

/* `augment` holds RUMOR_AUGMENT_ flags. What a shift uncovers is zero. */
void rumor_augment(const rumor_image_form *form, unsigned augment, uint64_t random_seed,
                   const void *from, void *to);
