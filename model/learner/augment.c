#include "model/learner/augment.h"

#include <math.h>

#include "base/random.h"
#include "base/util.h"

enum { SHIFT_ONE_IN = 10 }; /* Of an image's side, at most. */

static const double LEAST_AREA = 0.5, MOST_STRETCH = 4.0 / 3;

/* How one side of the result maps onto the original. */
typedef struct {
    size_t side, step; /* The step is from one place to the next, in the original's values. */
    size_t shift;      /* Modulo 2^64, so that it can be negative. */
    bool flipped;
    float start, share; /* Of the crop: in pixels, and of the side. */
} axis;

/* The two neighbours that a place of the result lies between. */
typedef struct {
    bool inside;
    size_t before, after;
    float weight; /* Of the second. */
} source;

static size_t draw_shift(rumor_random *rng, size_t side) {
    size_t most = rumor_max(side / SHIFT_ONE_IN, 1);
    return rumor_random_below(rng, 2 * most + 1) - most;
}

static void place_crop(rumor_random *rng, double share, axis *a) {
    a->share = (float)fmin(share, 1);
    a->start = (float)(rumor_random_uniform(rng) * (1 - a->share) * (double)a->side);
}

static void draw_crop(rumor_random *rng, axis *down, axis *across) {
    double area = LEAST_AREA + (1 - LEAST_AREA) * rumor_random_uniform(rng);
    double stretch = pow(MOST_STRETCH, 2 * rumor_random_uniform(rng) - 1);
    place_crop(rng, sqrt(area / stretch), down);
    place_crop(rng, sqrt(area * stretch), across);
}

static inline source source_of(const axis *a, size_t place) {
    place = (a->flipped ? a->side - 1 - place : place) + a->shift;
    if (place >= a->side)
        return (source){0};
    float at = a->start + ((float)place + 0.5F) * a->share - 0.5F;
    at = at > 0 ? at : 0;
    size_t before = rumor_min((size_t)at, a->side - 1);
    return (source){true, before * a->step, rumor_min(before + 1, a->side - 1) * a->step,
                    at - (float)before};
}

static inline float value_at(const rumor_image_form *form, const void *image, size_t at) {
    return form->has_bytes ? (float)((const uint8_t *)image)[at] : ((const float *)image)[at];
}

static inline float along_row(const rumor_image_form *form, const void *image, size_t row,
                              source x) {
    float left = value_at(form, image, row + x.before);
    return x.weight > 0 ? left + x.weight * (value_at(form, image, row + x.after) - left) : left;
}

static inline float interpolate(const rumor_image_form *form, const void *image, size_t channel,
                                source y, source x) {
    if (!y.inside || !x.inside)
        return 0;
    float top = along_row(form, image, channel + y.before, x);
    return y.weight > 0 ? top + y.weight * (along_row(form, image, channel + y.after, x) - top)
                        : top;
}

void rumor_augment(const rumor_image_form *form, unsigned augment, uint64_t random_seed,
                   const void *from, void *to) {
    rumor_random rng = {random_seed};
    size_t pixel_step = form->channels_first ? 1 : form->channels;
    size_t channel_step = form->channels_first ? form->height * form->width : 1;
    axis down = {form->height, form->width * pixel_step, .share = 1};
    axis across = {form->width, pixel_step, .share = 1};
    if (augment & RUMOR_AUGMENT_SHIFT) {
        down.shift = draw_shift(&rng, form->height);
        across.shift = draw_shift(&rng, form->width);
    }
    across.flipped = augment & RUMOR_AUGMENT_FLIP && rumor_random_below(&rng, 2);
    if (augment & RUMOR_AUGMENT_CROP)
        draw_crop(&rng, &down, &across);

    for (size_t i = 0, at = 0; i < form->height; i++) {
        source y = source_of(&down, i);
        for (size_t j = 0; j < form->width; j++) {
            source x = source_of(&across, j);
            for (size_t c = 0; c < form->channels; c++, at++) {
                float value = interpolate(form, from, c * channel_step, y, x);
                if (form->has_bytes)
                    ((uint8_t *)to)[at] = (uint8_t)(value + 0.5F);
                else
                    ((float *)to)[at] = value;
            }
        }
    }
}
