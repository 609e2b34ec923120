/* Direct convolution, one image at a time, from a padded copy that stays in cache. There, what one
 * row of a filter covers is a run of memory, so a tile needs only a pointer for each of its pixels.
 *
 * Behind a ReLU and a max-pool, about one gradient in eight is not zero. That way back visits those
 * alone. */
#include "model/compute/cpu/kernels/vector.h"

typedef struct {
    size_t pad, padded_width, padded_pixels;
    size_t taps;                        /* Weights in one filter. */
    size_t wide_inputs, wide_outputs;   /* Channels, up to whole tiles. */
    size_t x_floats, y_floats;          /* Of one sample. */
    size_t padded_x, padded_y, results; /* Floats in each part of the scratch space. */
    bool sparse;
} layout;

static layout lay_out(const rumor_convolution *op) {
    size_t pad = op->size / 2, pixels = op->height * op->width;
    layout l = {
        .pad = pad,
        .padded_width = op->width + 2 * pad,
        .padded_pixels = (op->height + 2 * pad) * (op->width + 2 * pad),
        .taps = op->size * op->size * op->inputs,
        .wide_inputs = rumor_round_up(op->inputs, TILE_COLUMNS),
        .wide_outputs = rumor_round_up(op->outputs, TILE_COLUMNS),
        .x_floats = pixels * op->inputs,
        .y_floats = rumor_convolved(op, op->height) * rumor_convolved(op, op->width) * op->outputs,
        .sparse = op->pooled && op->inputs % LANES == 0,
    };
    l.padded_x = rumor_round_up(l.padded_pixels * op->inputs, RUMOR_LINE_FLOATS);
    /* A tile may read past the last channel, into sums that nobody uses. */
    l.padded_y = rumor_round_up(l.padded_pixels * op->outputs + TILE_COLUMNS, RUMOR_LINE_FLOATS);
    l.results = (l.padded_pixels + TILE_ROWS) * rumor_max(l.wide_inputs, l.wide_outputs);
    return l;
}

/* The sums are the bias's, and then the filters': [outputs, taps] if sparse, or else transposed. */
rumor_needs KERNEL(convolution_needs)(const rumor_convolution *op) {
    layout l = lay_out(op);
    return (rumor_needs){.scratch = l.padded_x + l.padded_y + l.results,
                         .shared = op->size * op->size * l.wide_inputs * l.wide_outputs,
                         .sums = (1 + rumor_round_up(l.taps, TILE_ROWS)) * l.wide_outputs};
}

/* Into panels as for a matmul. The gradient by x is a convolution too: of d_y, with the filters
 * turned by half a circle and the two kinds of channel swapped. */
void KERNEL(pack_filters)(const rumor_convolution *op, bool backwards, float *shared) {
    if (backwards && (lay_out(op).sparse || !op->d_x.memory))
        return;
    size_t places = op->size * op->size;
    size_t from = backwards ? op->outputs : op->inputs, to = backwards ? op->inputs : op->outputs;
    size_t filter = places * op->inputs, depth = places * from;
    size_t from_step = backwards ? filter : 1, to_step = backwards ? 1 : filter;
    const float *weight = rumor_floats(op->weight);
    memset(shared, 0, depth * rumor_round_up(to, TILE_COLUMNS) * sizeof(float));
    for (size_t j = 0; j < to; j++) {
        float *column = shared + (j - j % TILE_COLUMNS) * depth + j % TILE_COLUMNS;
        for (size_t place = 0; place < places; place++) {
            size_t source = j * to_step + (backwards ? places - 1 - place : place) * op->inputs;
            for (size_t i = 0; i < from; i++)
                column[(place * from + i) * TILE_COLUMNS] = weight[source + i * from_step];
        }
    }
}

void KERNEL(unpack_filter_sums)(const rumor_convolution *op, const float *sums) {
    layout l = lay_out(op);
    float *d_weight = rumor_floats(op->d_weight), *d_bias = rumor_floats(op->d_bias);
    const float *filters = sums + l.wide_outputs;
    for (size_t j = 0; j < op->outputs; j++) {
        if (op->pooled)
            d_bias[j] += sums[j];
        for (size_t i = 0; i < l.taps; i++)
            d_weight[j * l.taps + i] = filters[l.sparse ? j * l.taps + i : i * l.wide_outputs + j] +
                                       (op->adds_to_d_weight ? d_weight[j * l.taps + i] : 0);
    }
}

/* The border must be zero already. */
static void pad_image(const rumor_convolution *op, const layout *l, size_t sample, float *padded) {
    size_t row = op->width * op->inputs;
    const float *x = rumor_floats(op->x) + sample * l->x_floats;
    for (size_t i = 0; i < op->height; i++)
        memcpy(padded + ((i + l->pad) * l->padded_width + l->pad) * op->inputs, x + i * row,
               row * sizeof(float));
}

typedef struct {
    const float *padded, *panels;
    size_t size, stride, channels, padded_width;
    size_t height, width, wide; /* Of the results, which have room for a tile's rows more. */
} sweep;

__attribute__((noinline)) static void slide_filters(const sweep *s, float *results) {
    size_t run = s->size * s->channels, row = s->padded_width * s->channels;
    for (size_t j = 0; j < s->wide; j += TILE_COLUMNS) {
        const float *panel = s->panels + j * s->size * run;
        for (size_t pixel = 0, y = 0, x = 0; y < s->height; pixel += TILE_ROWS) {
            const float *corners[TILE_ROWS];
            for (size_t i = 0; i < TILE_ROWS; i++) {
                corners[i] = s->padded + (y < s->height) * (y * row + x * s->channels) * s->stride;
                if (++x == s->width)
                    x = 0, y++;
            }
            tile t;
            tile_load(&t, TILE_ROWS, NULL, 0);
            for (size_t line = 0; line < s->size; line++) {
                tile_add(&t, TILE_ROWS, run, corners, 1, panel + line * run * TILE_COLUMNS,
                         TILE_COLUMNS);
                for (size_t i = 0; i < TILE_ROWS; i++)
                    corners[i] += line + 1 < s->size ? row : 0;
            }
            tile_store(&t, TILE_ROWS, results + pixel * s->wide + j, s->wide);
        }
    }
}

static void put_rows(size_t rows, size_t width, const float *restrict from, size_t stride,
                     bool adds, float *restrict to) {
    for (size_t i = 0; i < rows; i++)
        for (size_t j = 0; j < width; j++)
            to[i * width + j] = from[i * stride + j] + (adds ? to[i * width + j] : 0);
}

/* A choice is twice the winner's row plus its column, and the first of equals wins. */
static void pool_pixel(size_t channels, const float *restrict top, const float *restrict bottom,
                       size_t right, const float *restrict bias, float *restrict y,
                       float *restrict choices) {
    for (size_t j = 0; j < channels; j++) {
        float a = top[j], b = top[right + j], c = bottom[j], d = bottom[right + j];
        float upper = b > a ? b : a, lower = d > c ? d : c;
        float in_upper = b > a ? 1.F : 0.F, in_lower = d > c ? 3.F : 2.F;
        float value = (lower > upper ? lower : upper) + bias[j];
        y[j] = value < 0 ? 0 : value;
        choices[j] = lower > upper ? in_lower : in_upper;
    }
}

static void pool(const rumor_convolution *op, const layout *l, size_t sample,
                 const float *results) {
    size_t at = sample * l->y_floats, wide = l->wide_outputs;
    for (size_t y = 0; y + 1 < op->height; y += 2)
        for (size_t x = 0; x + 1 < op->width; x += 2, at += op->outputs) {
            const float *top = results + (y * op->width + x) * wide;
            pool_pixel(op->outputs, top, top + op->width * wide, wide, rumor_floats(op->bias),
                       rumor_floats(op->y) + at, rumor_floats(op->choices) + at);
        }
}

void KERNEL(convolution)(const void *operation, rumor_part part) {
    const rumor_convolution *op = operation;
    layout l = lay_out(op);
    float *padded = part.scratch, *results = padded + l.padded_x;
    sweep s = {.padded = padded,
               .panels = part.shared,
               .size = op->size,
               .stride = op->stride,
               .channels = op->inputs,
               .padded_width = l.padded_width,
               .height = (op->height - 1) / op->stride + 1,
               .width = (op->width - 1) / op->stride + 1,
               .wide = l.wide_outputs};
    memset(padded, 0, l.padded_x * sizeof(float));
    for (size_t sample = part.first; sample < part.end; sample++) {
        pad_image(op, &l, sample, padded);
        slide_filters(&s, results);
        if (op->pooled)
            pool(op, &l, sample, results);
        else
            put_rows(s.height * s.width, op->outputs, results, s.wide, false,
                     rumor_floats(op->y) + sample * l.y_floats);
    }
}

static void unpool_pixel(size_t channels, const float *restrict d_y, const float *restrict y,
                         const float *restrict choices, float choice, float *restrict to) {
    for (size_t j = 0; j < channels; j++) {
        float gradient = d_y[j];
        to[j] = ((y[j] > 0) & (choices[j] == choice)) ? gradient : 0;
    }
}

/* Puts each gradient where its filter was centred, in a padded image that is otherwise zero. */
static void spread_gradient(const rumor_convolution *op, const layout *l, size_t sample,
                            float *padded) {
    size_t at = sample * l->y_floats, channels = op->outputs, apart = op->pooled ? 2 : op->stride;
    const float *d_y = rumor_floats(op->d_y);
    for (size_t y = 0; y < rumor_convolved(op, op->height); y++)
        for (size_t x = 0; x < rumor_convolved(op, op->width); x++, at += channels) {
            size_t centre = (y * apart + l->pad) * l->padded_width + x * apart + l->pad;
            if (!op->pooled)
                put_rows(1, channels, d_y + at, 0, false, padded + centre * channels);
            for (size_t choice = 0; op->pooled && choice < 4; choice++)
                unpool_pixel(channels, d_y + at, rumor_floats(op->y) + at,
                             rumor_floats(op->choices) + at, (float)choice,
                             padded +
                                 (centre + choice / 2 * l->padded_width + choice % 2) * channels);
        }
}

/* Both images have one layout, and the gradient's border is zero, so each is one run of pixels. */
__attribute__((noinline)) static void sum_filters(const rumor_convolution *op, const layout *l,
                                                  const float *x, const float *d_y, float *sums) {
    enum { BLOCK_PIXELS = 256 };
    size_t run = op->size * op->inputs, wide = l->wide_outputs;
    size_t pixels = (op->height - 1) * l->padded_width + op->width;
    d_y += l->pad * (l->padded_width + 1) * op->outputs;
    for (size_t first = 0; first < pixels; first += BLOCK_PIXELS)
        for (size_t tap = 0; tap < l->taps; tap += TILE_ROWS) {
            const float *taps[TILE_ROWS];
            for (size_t i = 0; i < TILE_ROWS; i++) {
                size_t at = rumor_min(tap + i, l->taps - 1);
                taps[i] = x + (first + at / run * l->padded_width) * op->inputs + at % run;
            }
            for (size_t j = 0; j < wide; j += TILE_COLUMNS) {
                tile t;
                tile_load(&t, TILE_ROWS, sums + tap * wide + j, wide);
                tile_add(&t, TILE_ROWS, rumor_min(BLOCK_PIXELS, pixels - first), taps, op->inputs,
                         d_y + first * op->outputs + j, op->outputs);
                tile_store(&t, TILE_ROWS, sums + tap * wide + j, wide);
            }
        }
}

static void dense_back(const rumor_convolution *op, const layout *l, size_t sample,
                       rumor_part part) {
    float *x = part.scratch, *d_y = x + l->padded_x, *results = d_y + l->padded_y;
    spread_gradient(op, l, sample, d_y);
    sum_filters(op, l, x, d_y, part.sums + l->wide_outputs);
    if (!op->d_x.memory)
        return;
    sweep s = {.padded = d_y,
               .panels = part.shared,
               .size = op->size,
               .stride = 1,
               .channels = op->outputs,
               .padded_width = l->padded_width,
               .height = op->height,
               .width = op->width,
               .wide = l->wide_inputs};
    slide_filters(&s, results);
    put_rows(op->height * op->width, op->inputs, results, s.wide, op->adds_to_d_x,
             rumor_floats(op->d_x) + sample * l->x_floats);
}

/* A gradient that is not zero, and where its filter's corner was in the padded image. */
typedef struct __attribute__((may_alias)) {
    float gradient;
    uint32_t corner;
} winner;

/* Without a branch, which the CPU could not predict. */
static size_t find_winners(const rumor_convolution *op, const layout *l, size_t at, winner *out) {
    const float *y = rumor_floats(op->y), *d_y = rumor_floats(op->d_y);
    const float *choices = rumor_floats(op->choices);
    size_t count = 0, row = l->padded_width * op->inputs;
    const size_t shifts[4] = {0, op->inputs, row, row + op->inputs};
    for (size_t i = 0; i + 1 < op->height; i += 2)
        for (size_t j = 0; j + 1 < op->width; j += 2, at += op->outputs) {
            size_t corner = i * row + j * op->inputs + shifts[(int)choices[at]];
            out[count] = (winner){d_y[at], (uint32_t)corner};
            count += y[at] > 0;
        }
    return count;
}

/* Hiding the sum stops GCC from keeping a pointer for each vector, in registers that it lacks. */
INLINE vector *run_at(float *image, winner w) {
    image += w.corner;
    __asm__("" : "+r"(image));
    return (vector *)image;
}

/* One filter's `vectors` from one of its rows, which stay in registers while the winners pass.
 * `d_x` is NULL for a first layer. */
INLINE void visit_winners(size_t vectors, const winner *winners, size_t count, float *x, float *d_x,
                          const float *weight, float *d_weight) {
    vector held[12];
    for (size_t v = 0; v < vectors; v++)
        held[v] = ((const vector *)d_weight)[v];
    for (const winner *w = winners; w < winners + count; w++) {
        const vector *run = run_at(x, *w);
        for (size_t v = 0; v < vectors; v++)
            held[v] += w->gradient * run[v];
    }
    for (size_t v = 0; v < vectors; v++) {
        ((vector *)d_weight)[v] = held[v];
        held[v] = ((const vector *)weight)[v];
    }
    for (size_t i = 0; d_x && i < count; i++) {
        winner w = winners[i];
        vector *run = run_at(d_x, w);
        for (size_t v = 0; v < vectors; v++)
            run[v] += w.gradient * held[v];
    }
}

static void sparse_back(const rumor_convolution *op, const layout *l, size_t sample,
                        rumor_part part) {
    float *x = part.scratch, *d_x = op->d_x.memory ? x + l->padded_x + l->padded_y : NULL;
    winner *winners = (winner *)(x + l->padded_x);
    size_t run = 3 * op->inputs, row = l->padded_width * op->inputs;
    if (d_x)
        memset(d_x, 0, l->padded_pixels * op->inputs * sizeof(float));
    for (size_t j = 0; j < op->outputs; j++) {
        size_t count = find_winners(op, l, sample * l->y_floats + j, winners);
        for (size_t tap = 0; tap < l->taps;) {
            size_t vectors = run - tap % run >= 12 * LANES ? 12 : 3;
            size_t at = tap / run * row + tap % run;
            const float *weight = rumor_floats(op->weight) + j * l->taps + tap;
            float *d_weight = part.sums + l->wide_outputs + j * l->taps + tap;
            float *d_run = d_x ? d_x + at : NULL;
            if (vectors == 12)
                visit_winners(12, winners, count, x + at, d_run, weight, d_weight);
            else
                visit_winners(3, winners, count, x + at, d_run, weight, d_weight);
            tap += vectors * LANES;
        }
    }
    if (d_x)
        put_rows(op->height, op->width * op->inputs, d_x + row + op->inputs, row, op->adds_to_d_x,
                 rumor_floats(op->d_x) + sample * l->x_floats);
}

static void sum_biases(size_t count, size_t channels, const float *restrict y,
                       const float *restrict d_y, float *restrict sums) {
    for (size_t at = 0; at < count; at += channels)
        for (size_t j = 0; j < channels; j++) {
            float gradient = d_y[at + j];
            sums[j] += y[at + j] > 0 ? gradient : 0;
        }
}

void KERNEL(convolution_back)(const void *operation, rumor_part part) {
    const rumor_convolution *op = operation;
    layout l = lay_out(op);
    memset(part.scratch, 0, (l.padded_x + (l.sparse ? 0 : l.padded_y)) * sizeof(float));
    for (size_t sample = part.first; sample < part.end; sample++) {
        pad_image(op, &l, sample, part.scratch);
        if (op->pooled)
            sum_biases(l.y_floats, op->outputs, rumor_floats(op->y) + sample * l.y_floats,
                       rumor_floats(op->d_y) + sample * l.y_floats, part.sums);
        (l.sparse ? sparse_back : dense_back)(op, &l, sample, part);
    }
}
