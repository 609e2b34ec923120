#include "model/data/image/resize.h"

#include <math.h>
#include <stdlib.h>

#include "base/util.h"

enum { RGB = 3, WEIGHT_BITS = 22 }; /* Pillow's fixed point, so that the bytes are the same. */

rumor_layout rumor_layout_of(const rumor_shape *shape) {
    const size_t *n = shape->sizes;
    if (shape->rank == 2)
        return (rumor_layout){1, n[0], n[1], 0, 1};
    if (shape->rank == 3 && (n[0] == 1 || n[0] == RGB))
        return (rumor_layout){n[0], n[1], n[2], n[1] * n[2], 1};
    if (shape->rank == 3 && (n[2] == 1 || n[2] == RGB))
        return (rumor_layout){n[2], n[0], n[1], 1, n[2]};
    return (rumor_layout){0};
}

/* A picture as it is shown. */
typedef struct {
    const uint8_t *origin;
    size_t width, height, channels;
    ptrdiff_t across, down; /* Bytes to the next pixel. */
} view;

static view transposed(view v) {
    return (view){v.origin, v.height, v.width, v.channels, v.down, v.across};
}

static view upright(const rumor_picture *p) {
    unsigned code = p->orientation;
    view v = {p->samples,
              p->width,
              p->height,
              p->channels,
              (ptrdiff_t)p->channels,
              (ptrdiff_t)(p->width * p->channels)};
    if (code == 2 || code == 3 || code == 7 || code == 8) {
        v.origin += (ptrdiff_t)(v.width - 1) * v.across;
        v.across = -v.across;
    }
    if (code == 3 || code == 4 || code == 6 || code == 7) {
        v.origin += (ptrdiff_t)(v.height - 1) * v.down;
        v.down = -v.down;
    }
    return code >= 5 && code <= 8 ? transposed(v) : v;
}

static const uint8_t *pixel_at(const view *v, size_t y, size_t x) {
    return v->origin + ((ptrdiff_t)y * v->down + (ptrdiff_t)x * v->across);
}

static void put(const rumor_layout *to, size_t y, size_t x, double rgb[RGB], size_t channels,
                uint8_t *out) {
    if (channels == 1)
        rgb[1] = rgb[2] = rgb[0];
    if (to->channels == 1) /* The luma of ITU-R BT.601. */
        rgb[0] = 0.299 * rgb[0] + 0.587 * rgb[1] + 0.114 * rgb[2];
    uint8_t *pixel = out + (y * to->width + x) * to->pixel_stride;
    for (size_t c = 0; c < to->channels && c < RGB; c++)
        pixel[c * to->channel_stride] = (uint8_t)lround(rgb[c]);
}

typedef struct {
    size_t from, to;
} range;

/* The pixels, of `total`, that part `index` of `parts` touches: at least one. */
static range part_of(size_t total, size_t index, size_t parts) {
    return (range){index * total / parts, rumor_divide_up((index + 1) * total, parts)};
}

static void average(const view *v, range ys, range xs, double rgb[RGB]) {
    uint64_t sums[RGB] = {0};
    for (size_t y = ys.from; y < ys.to; y++)
        for (size_t x = xs.from; x < xs.to; x++)
            for (size_t c = 0; c < v->channels && c < RGB; c++)
                sums[c] += pixel_at(v, y, x)[c];
    for (size_t c = 0; c < RGB; c++)
        rgb[c] = (double)sums[c] / (double)((ys.to - ys.from) * (xs.to - xs.from));
}

static void stretch(const view *v, const rumor_layout *to, uint8_t *out) {
    for (size_t y = 0; y < to->height; y++) {
        range ys = part_of(v->height, y, to->height);
        for (size_t x = 0; x < to->width; x++) {
            double rgb[RGB];
            average(v, ys, part_of(v->width, x, to->width), rgb);
            put(to, y, x, rgb, v->channels, out);
        }
    }
}

static double filter_at(rumor_filter filter, double x) {
    const double a = -0.5; /* Keys' cubic. */
    x = fabs(x);
    if (filter == RUMOR_FILTER_BILINEAR)
        return x < 1 ? 1 - x : 0;
    if (x < 1)
        return ((a + 2) * x - (a + 3)) * x * x + 1;
    return x < 2 ? (((x - 5) * x + 8) * x - 4) * a : 0;
}

/* Along one axis, the source pixels that make each kept pixel, and their weights. */
typedef struct {
    size_t most;      /* Source pixels for one. */
    range *sources;   /* [kept] */
    int32_t *weights; /* [kept, most] */
} taps;

/* For the middle `kept` pixels, after `size` have become `resized`. False without memory. */
static bool make_taps(taps *t, rumor_filter filter, size_t size, size_t resized, size_t kept) {
    double scale = (double)size / (double)resized, widening = fmax(scale, 1);
    double support = (filter == RUMOR_FILTER_BILINEAR ? 1 : 2) * widening;
    double skipped = nearbyint((double)(resized - kept) / 2); /* Ties to even, as in torchvision. */
    t->most = 2 * (size_t)ceil(support) + 1;
    t->sources = calloc(kept, sizeof *t->sources);
    t->weights = calloc(kept, t->most * sizeof *t->weights);
    if (!t->sources || !t->weights)
        return false;
    for (size_t i = 0; i < kept; i++) {
        double centre = (skipped + (double)i + 0.5) * scale, sum = 0;
        range r = {(size_t)fmax(centre - support + 0.5, 0),
                   rumor_min((size_t)(centre + support + 0.5), size)};
        for (size_t k = r.from; k < r.to; k++)
            sum += filter_at(filter, ((double)k - centre + 0.5) / widening);
        for (size_t k = r.from; k < r.to; k++)
            t->weights[i * t->most + k - r.from] =
                (int32_t)lround(filter_at(filter, ((double)k - centre + 0.5) / widening) / sum *
                                (1 << WEIGHT_BITS));
        t->sources[i] = r;
    }
    return true;
}

/* Kept pixel `index`, from source pixels that start at `first` and lie `step` bytes apart. */
static uint8_t convolve(const taps *t, size_t index, const uint8_t *first, ptrdiff_t step) {
    const int32_t *weights = t->weights + index * t->most;
    ptrdiff_t count = (ptrdiff_t)(t->sources[index].to - t->sources[index].from);
    int32_t sum = 1 << (WEIGHT_BITS - 1);
    for (ptrdiff_t k = 0; k < count; k++)
        sum += weights[k] * first[k * step];
    return sum < 0 ? 0 : (uint8_t)rumor_min((uint32_t)sum >> WEIGHT_BITS, UINT8_MAX);
}

/* Across and then down, with bytes between the two passes, as Pillow does it. If `swapped`, the
 * view and its taps are transposed, so that the passes come in the other order. */
static bool apply_taps(view v, const taps *xs, const taps *ys, bool swapped, const rumor_layout *to,
                       uint8_t *out) {
    size_t width = swapped ? to->height : to->width, height = swapped ? to->width : to->height;
    range rows = {ys->sources[0].from, ys->sources[height - 1].to};
    size_t row_bytes = width * v.channels;
    uint8_t *narrow = calloc(rows.to - rows.from, row_bytes), *next = narrow;
    if (!narrow)
        return false;
    for (size_t y = rows.from; y < rows.to; y++)
        for (size_t x = 0; x < width; x++)
            for (size_t c = 0; c < v.channels; c++)
                *next++ = convolve(xs, x, pixel_at(&v, y, xs->sources[x].from) + c, v.across);
    for (size_t y = 0; y < height; y++) {
        const uint8_t *top = narrow + (ys->sources[y].from - rows.from) * row_bytes;
        for (size_t x = 0; x < width; x++) {
            double rgb[RGB] = {0};
            for (size_t c = 0; c < v.channels && c < RGB; c++)
                rgb[c] = convolve(ys, y, top + x * v.channels + c, (ptrdiff_t)row_bytes);
            put(to, swapped ? x : y, swapped ? y : x, rgb, v.channels, out);
        }
    }
    free(narrow);
    return true;
}

rumor_status rumor_resize(const rumor_picture *picture, const rumor_layout *layout,
                          const rumor_resizing *resizing, uint8_t *out, rumor_error *err) {
    view v = upright(picture);
    if (resizing->filter == RUMOR_FILTER_AREA) {
        stretch(&v, layout, out);
        return RUMOR_OK;
    }
    size_t width = layout->width, height = layout->height;
    if (resizing->crop > 0) { /* The least size of the picture's proportions that covers this. */
        width = (size_t)((double)width / resizing->crop);
        height = (size_t)((double)height / resizing->crop);
        if (v.width * height > v.height * width)
            width = height * v.width / v.height;
        else
            height = width * v.height / v.width;
    }
    /* Pillow 13 goes down first if that removes over twice as many lines. Rounding shows it. */
    bool down_first = v.height > height && v.height + 2 * width > height + 2 * v.width;
    taps xs = {0}, ys = {0};
    bool done = make_taps(&xs, resizing->filter, v.width, width, layout->width) &&
                make_taps(&ys, resizing->filter, v.height, height, layout->height) &&
                (down_first ? apply_taps(transposed(v), &ys, &xs, true, layout, out)
                            : apply_taps(v, &xs, &ys, false, layout, out));
    free(xs.sources);
    free(xs.weights);
    free(ys.sources);
    free(ys.weights);
    return done ? RUMOR_OK : rumor_out_of_memory(err);
}
