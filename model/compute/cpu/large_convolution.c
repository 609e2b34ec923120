/* A 3x3 convolution of stride 1 goes by Winograd's algorithm, which takes a quarter of the
 * multiplications. The others multiply their unfolded patches. Both take a part of the batch at a
 * time, so that what lies between their stages stays in cache. */
#include "model/compute/cpu/large_convolution.h"

#include "base/util.h"

enum {
    PLANES = RUMOR_WINOGRAD_SIDE * RUMOR_WINOGRAD_SIDE,
    MOST_TILES = 192,
    MOST_PATCH_VALUES = 1 << 21, /* Unless one sample has more. */
    VALUE_FLOPS = 32,
};

static void share(rumor_cpu_context *cpu, rumor_kernel *kernel, const void *op, size_t items,
                  size_t item_flops) {
    rumor_work_order order = {kernel, op, items, .flops = (uint64_t)items * item_flops};
    rumor_cpu_context_share(cpu, order, 1);
}

/* ---- By Winograd's algorithm ---- */

static bool suits_winograd(const rumor_convolution *op) {
    return op->size == 3 && op->stride == 1 && op->inputs % RUMOR_LINE_FLOATS == 0 &&
           op->outputs % RUMOR_LINE_FLOATS == 0;
}

static size_t count_tiles(const rumor_convolution *op) {
    return op->samples * rumor_divide_up(op->height, RUMOR_WINOGRAD_STEP) *
           rumor_divide_up(op->width, RUMOR_WINOGRAD_STEP);
}

/* Planes that lay a power of two apart would evict each other. */
static size_t plane_floats(size_t rows, size_t channels) {
    return rows * channels + RUMOR_LINE_FLOATS;
}

/* The transforms of the filters, and of some tiles on each side of the convolution. */
typedef struct {
    rumor_winograd filters, x, y;
} transforms;

static transforms lay_out(const rumor_cpu_context *cpu, const rumor_convolution *op) {
    size_t tiles = rumor_min(count_tiles(op), MOST_TILES);
    transforms t = {
        .filters = {.channels = op->inputs, .plane_floats = plane_floats(op->outputs, op->inputs)},
        .x = {op->height, op->width, op->inputs, .plane_floats = plane_floats(tiles, op->inputs)},
        .y = {op->height, op->width, op->outputs,
              .plane_floats = plane_floats(tiles, op->outputs)}};
    t.filters.planes = cpu->shared.values;
    t.x.planes = t.filters.planes + PLANES * t.filters.plane_floats;
    t.y.planes = t.x.planes + PLANES * t.x.plane_floats;
    return t;
}

static void transform(rumor_cpu_context *cpu, rumor_kernel *kernel, const rumor_winograd *w,
                      size_t rows) {
    share(cpu, kernel, w, rows, PLANES * w->channels * VALUE_FLOPS);
}

/* c = a b in each plane, or c += a b. */
typedef struct {
    const rumor_kernels *kernels;
    size_t m, n, k;
    const rumor_winograd *a, *b, *c;
    bool a_transposed, b_transposed, adds;
} products;

static void multiply_planes(const void *context, rumor_part part) {
    const products *p = context;
    for (size_t i = part.first; i < part.end; i++) {
        const float *a = p->a->planes + i * p->a->plane_floats;
        const float *b = p->b->planes + i * p->b->plane_floats;
        float *c = p->c->planes + i * p->c->plane_floats;
        rumor_matmul_block block = {.m = p->m,
                                    .n = p->n,
                                    .k = p->k,
                                    .a = rumor_matrix_dense(a, p->m, p->k, p->a_transposed),
                                    .b = rumor_matrix_dense(b, p->k, p->n, p->b_transposed),
                                    .c = c,
                                    .c_stride = p->n,
                                    .addend = p->adds ? c : NULL};
        p->kernels->matmul(&block, part.scratch);
    }
}

static void multiply(rumor_cpu_context *cpu, products p) {
    p.kernels = cpu->kernels;
    share(cpu, multiply_planes, &p, PLANES, 2 * p.m * p.n * p.k);
}

/* In equal parts, since a short one would take as long to read the filters. */
static size_t next_tiles(size_t left) {
    return rumor_even_share(left, MOST_TILES, 1);
}

/* The gradient by x is a convolution too: of d_y, with the filters turned by half a circle and the
 * two kinds of channel swapped. */
static void winograd(rumor_cpu_context *cpu, const rumor_convolution *op, bool backwards) {
    transforms t = lay_out(cpu, op);
    rumor_winograd *from = backwards ? &t.y : &t.x, *to = backwards ? &t.x : &t.y;
    t.filters.array = rumor_floats(op->weight);
    t.filters.turned = backwards;
    t.x.array = rumor_floats(backwards ? op->d_x : op->x);
    t.x.adds = op->adds_to_d_x;
    t.y.array = rumor_floats(backwards ? op->d_y : op->y);
    transform(cpu, cpu->kernels->winograd_filters, &t.filters, op->outputs);
    for (size_t first = 0, all = count_tiles(op), tiles; first < all; first += tiles) {
        tiles = next_tiles(all - first);
        t.x.first_tile = t.y.first_tile = first;
        transform(cpu, cpu->kernels->winograd_inputs, from, tiles);
        multiply(cpu, (products){.m = tiles,
                                 .n = to->channels,
                                 .k = from->channels,
                                 .a = from,
                                 .b = &t.filters,
                                 .c = to,
                                 .b_transposed = !backwards});
        transform(cpu, cpu->kernels->winograd_outputs, to, tiles);
    }
}

static void winograd_d_weight(rumor_cpu_context *cpu, const rumor_convolution *op) {
    transforms t = lay_out(cpu, op);
    t.filters.array = rumor_floats(op->d_weight);
    t.filters.adds = op->adds_to_d_weight;
    t.x.array = rumor_floats(op->x);
    t.y.array = rumor_floats(op->d_y);
    for (size_t first = 0, all = count_tiles(op), tiles; first < all; first += tiles) {
        tiles = next_tiles(all - first);
        t.x.first_tile = t.y.first_tile = first;
        transform(cpu, cpu->kernels->winograd_inputs, &t.x, tiles);
        transform(cpu, cpu->kernels->winograd_outputs_back, &t.y, tiles);
        multiply(cpu, (products){.m = op->outputs,
                                 .n = op->inputs,
                                 .k = tiles,
                                 .a = &t.y,
                                 .b = &t.x,
                                 .c = &t.filters,
                                 .a_transposed = true,
                                 .adds = first > 0});
    }
    transform(cpu, cpu->kernels->winograd_filters_back, &t.filters, op->outputs);
}

/* ---- By patches ---- */

static bool is_pointwise(const rumor_convolution *op) {
    return op->size == 1 && op->stride == 1;
}

static size_t pixels_of_y(const rumor_convolution *op) {
    return rumor_convolved(op, op->height) * rumor_convolved(op, op->width);
}

static size_t taps_of(const rumor_convolution *op) {
    return op->size * op->size * op->inputs;
}

static size_t samples_at_once(const rumor_convolution *op) {
    size_t fitting = MOST_PATCH_VALUES / (pixels_of_y(op) * taps_of(op));
    return is_pointwise(op) ? op->samples : rumor_clamp(fitting, 1, op->samples);
}

/* Unfolds the samples from `first` on. A pointwise convolution's patches are x itself. */
static rumor_patches unfold_from(rumor_cpu_context *cpu, const rumor_convolution *op,
                                 size_t first) {
    size_t x_at = first * op->height * op->width * op->inputs;
    size_t y_at = first * pixels_of_y(op) * op->outputs;
    rumor_patches p = {*op, is_pointwise(op) ? rumor_floats(op->x) : cpu->shared.values};
    p.op.samples = rumor_min(samples_at_once(op), op->samples - first);
    p.op.x = rumor_buffer_at(op->x, x_at), p.op.d_x = rumor_buffer_at(op->d_x, x_at);
    p.op.y = rumor_buffer_at(op->y, y_at), p.op.d_y = rumor_buffer_at(op->d_y, y_at);
    p.op.adds_to_d_weight |= first > 0;
    if (!is_pointwise(op))
        share(cpu, cpu->kernels->unfold, &p, p.op.samples * rumor_convolved(op, op->height),
              rumor_convolved(op, op->width) * taps_of(op) * VALUE_FLOPS);
    return p;
}

static void patches_forward(rumor_cpu_context *cpu, const rumor_patches *p) {
    const rumor_convolution *op = &p->op;
    rumor_buffer patches = {.memory = p->values};
    cpu->device.ops->matmul(&cpu->device,
                            &(rumor_matmul){op->samples * pixels_of_y(op), op->outputs, taps_of(op),
                                            patches, op->weight, op->y, .b_transposed = true});
}

static void patches_back(rumor_cpu_context *cpu, const rumor_patches *p) {
    const rumor_convolution *op = &p->op;
    rumor_device *device = &cpu->device;
    rumor_buffer patches = {.memory = p->values}, none = {0};
    size_t rows = op->samples * pixels_of_y(op), taps = taps_of(op);
    device->ops->matmul(device,
                        &(rumor_matmul){op->outputs, taps, rows, op->d_y, patches, op->d_weight,
                                        .a_transposed = true,
                                        .addend = op->adds_to_d_weight ? op->d_weight : none});
    if (!op->d_x.memory)
        return;
    rumor_matmul d_patches = {rows, taps, op->outputs, op->d_y, op->weight, .c = patches};
    if (is_pointwise(op)) {
        d_patches.c = op->d_x;
        d_patches.addend = op->adds_to_d_x ? op->d_x : none;
    }
    device->ops->matmul(device, &d_patches);
    if (!is_pointwise(op))
        share(cpu, cpu->kernels->fold, p, op->samples * op->height,
              op->width * op->inputs * VALUE_FLOPS);
}

static void by_patches(rumor_cpu_context *cpu, const rumor_convolution *op,
                       void (*work)(rumor_cpu_context *, const rumor_patches *)) {
    for (size_t first = 0; first < op->samples;) {
        rumor_patches patches = unfold_from(cpu, op, first);
        work(cpu, &patches);
        first += patches.op.samples;
    }
}

/* ---- Either ---- */

rumor_needs rumor_large_convolution_needs(const rumor_convolution *op) {
    if (!suits_winograd(op))
        return (rumor_needs){
            .shared = is_pointwise(op) ? 0 : samples_at_once(op) * pixels_of_y(op) * taps_of(op)};
    size_t tiles = rumor_min(count_tiles(op), MOST_TILES);
    return (rumor_needs){.shared = PLANES * (plane_floats(op->outputs, op->inputs) +
                                             plane_floats(tiles, op->inputs) +
                                             plane_floats(tiles, op->outputs))};
}

void rumor_large_convolution(rumor_cpu_context *cpu, const rumor_convolution *op) {
    if (suits_winograd(op))
        winograd(cpu, op, false);
    else
        by_patches(cpu, op, patches_forward);
}

void rumor_large_convolution_back(rumor_cpu_context *cpu, const rumor_convolution *op) {
    if (!suits_winograd(op)) {
        by_patches(cpu, op, patches_back);
        return;
    }
    winograd_d_weight(cpu, op);
    if (op->d_x.memory)
        winograd(cpu, op, true);
}
