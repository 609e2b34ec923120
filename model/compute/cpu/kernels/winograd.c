/* The transforms of Winograd's F(4x4, 3x3), from Lavin and Gray (arXiv 1509.09308):
 *
 *     y = A' ((G w G') * (B' x B)) A
 *
 * for a 6x6 patch x and its 4x4 results y. Each is a small product down the columns and then along
 * the rows, on a vector of channels at a time. */
#include "model/compute/cpu/kernels/vector.h"

enum { SIDE = RUMOR_WINOGRAD_SIDE, STEP = RUMOR_WINOGRAD_STEP };

/* Values of `from` lie `in` apart, and those of `to` lie `out` apart. */
INLINE void times_b_transposed(const vector *from, size_t in, vector *to, size_t out) {
    vector a = from[4 * in] - 4 * from[2 * in], b = from[3 * in] - 4 * from[in];
    vector c = from[4 * in] - from[2 * in], d = 2 * (from[3 * in] - from[in]);
    vector first = 4 * from[0] - 5 * from[2 * in] + from[4 * in];
    vector last = 4 * from[in] - 5 * from[3 * in] + from[5 * in];
    to[0] = first;
    to[out] = a + b;
    to[2 * out] = a - b;
    to[3 * out] = c + d;
    to[4 * out] = c - d;
    to[5 * out] = last;
}

INLINE void times_a_transposed(const vector *from, size_t in, vector *to, size_t out) {
    vector a = from[in] + from[2 * in], b = from[in] - from[2 * in];
    vector c = from[3 * in] + from[4 * in], d = from[3 * in] - from[4 * in];
    to[0] = from[0] + a + c;
    to[out] = b + 2 * d;
    to[2 * out] = a + 4 * c;
    to[3 * out] = b + 8 * d + from[5 * in];
}

INLINE void times_a(const vector *from, size_t in, vector *to, size_t out) {
    vector a = from[0] + from[2 * in], b = from[in] + from[3 * in];
    vector c = from[0] + 4 * from[2 * in], d = 2 * from[in] + 8 * from[3 * in];
    to[0] = from[0];
    to[out] = a + b;
    to[2 * out] = a - b;
    to[3 * out] = c + d;
    to[4 * out] = c - d;
    to[5 * out] = from[3 * in];
}

INLINE void times_g(const vector *from, size_t in, vector *to, size_t out) {
    vector a = (from[0] + from[2 * in]) * (-1 / 6.F), b = from[in] * (-1 / 6.F);
    vector c = from[0] * (1 / 24.F) + from[2 * in] * (1 / 6.F), d = from[in] * (1 / 12.F);
    to[0] = from[0] * 0.25F;
    to[out] = a + b;
    to[2 * out] = a - b;
    to[3 * out] = c + d;
    to[4 * out] = c - d;
    to[5 * out] = from[2 * in];
}

INLINE void times_g_transposed(const vector *from, size_t in, vector *to, size_t out) {
    vector a = (from[in] + from[2 * in]) * (-1 / 6.F), c = from[3 * in] + from[4 * in];
    to[0] = from[0] * 0.25F + a + c * (1 / 24.F);
    to[out] = (from[2 * in] - from[in]) * (1 / 6.F) + (from[3 * in] - from[4 * in]) * (1 / 12.F);
    to[2 * out] = a + c * (1 / 6.F) + from[5 * in];
}

/* The pixels of a square that starts `border` above and left of a tile. Those outside the image
 * are NULL. */
INLINE void find_pixels(const rumor_winograd *w, size_t index, size_t side, size_t border,
                        vector **pixels) {
    size_t across = rumor_divide_up(w->width, STEP), down = rumor_divide_up(w->height, STEP);
    size_t sample = index / (across * down);
    size_t top = index / across % down * STEP - border, left = index % across * STEP - border;
    for (size_t i = 0; i < side; i++)
        for (size_t j = 0; j < side; j++) {
            size_t y = top + i, x = left + j; /* Before the first, they wrap around. */
            size_t at = ((sample * w->height + y) * w->width + x) * w->channels;
            pixels[i * side + j] = y < w->height && x < w->width ? (vector *)(w->array + at) : NULL;
        }
}

INLINE void put(vector value, bool adds, vector *to) {
    if (adds)
        value += *to;
    *to = value;
}

typedef void product(const vector *from, size_t in, vector *to, size_t out);

/* From a square of that side to one vector in each of the planes. */
INLINE void to_planes(product *times, const vector *square, size_t side, vector *to, size_t plane) {
    vector half[SIDE * SIDE];
    for (size_t j = 0; j < side; j++)
        times(square + j, side, half + j, side);
    for (size_t i = 0; i < SIDE; i++)
        times(half + i * side, 1, to + i * SIDE * plane, plane);
}

INLINE void from_planes(product *times, const vector *from, size_t plane, vector *square,
                        size_t side) {
    vector half[SIDE * SIDE];
    for (size_t j = 0; j < SIDE; j++)
        times(from + j * plane, SIDE * plane, half + j, SIDE);
    for (size_t i = 0; i < side; i++)
        times(half + i * SIDE, 1, square + i * side, 1);
}

INLINE void transform_tiles(const rumor_winograd *w, rumor_part part, product *times, size_t side) {
    for (size_t t = part.first; t < part.end; t++) {
        vector *pixels[SIDE * SIDE], square[SIDE * SIDE];
        find_pixels(w, w->first_tile + t, side, (side - STEP) / 2, pixels);
        for (size_t v = 0; v < w->channels / LANES; v++) {
            for (size_t i = 0; i < side * side; i++)
                square[i] = pixels[i] ? pixels[i][v] : (vector){0};
            to_planes(times, square, side, (vector *)(w->planes + t * w->channels) + v,
                      w->plane_floats / LANES);
        }
    }
}

void KERNEL(winograd_inputs)(const void *operation, rumor_part part) {
    transform_tiles(operation, part, times_b_transposed, SIDE);
}

void KERNEL(winograd_outputs_back)(const void *operation, rumor_part part) {
    transform_tiles(operation, part, times_a, STEP);
}

void KERNEL(winograd_outputs)(const void *operation, rumor_part part) {
    const rumor_winograd w = *(const rumor_winograd *)operation;
    for (size_t t = part.first; t < part.end; t++) {
        vector *pixels[STEP * STEP], square[STEP * STEP];
        find_pixels(&w, w.first_tile + t, STEP, 0, pixels);
        for (size_t v = 0; v < w.channels / LANES; v++) {
            from_planes(times_a_transposed, (vector *)(w.planes + t * w.channels) + v,
                        w.plane_floats / LANES, square, STEP);
            for (size_t i = 0; i < STEP * STEP; i++)
                if (pixels[i])
                    put(square[i], w.adds, &pixels[i][v]);
        }
    }
}

void KERNEL(winograd_filters)(const void *operation, rumor_part part) {
    const rumor_winograd w = *(const rumor_winograd *)operation;
    size_t vectors = w.channels / LANES;
    for (size_t f = part.first; f < part.end; f++)
        for (size_t v = 0; v < vectors; v++) {
            vector square[9];
            for (size_t i = 0; i < 9; i++)
                square[i] = ((vector *)w.array)[(f * 9 + (w.turned ? 8 - i : i)) * vectors + v];
            to_planes(times_g, square, 3, (vector *)w.planes + f * vectors + v,
                      w.plane_floats / LANES);
        }
}

void KERNEL(winograd_filters_back)(const void *operation, rumor_part part) {
    const rumor_winograd w = *(const rumor_winograd *)operation;
    size_t vectors = w.channels / LANES;
    for (size_t f = part.first; f < part.end; f++)
        for (size_t v = 0; v < vectors; v++) {
            vector square[9], *to = (vector *)w.array + f * 9 * vectors + v;
            from_planes(times_g_transposed, (vector *)w.planes + f * vectors + v,
                        w.plane_floats / LANES, square, 3);
            for (size_t i = 0; i < 9; i++)
                put(square[i], w.adds, to + i * vectors);
        }
}
