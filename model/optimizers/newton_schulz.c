/* Five rounds of X = (a I + b S + c S S) X, where S is the Gram matrix X X' on the shorter side.
 * The factor a is left owing, so a round is X += Z X, with Z a polynomial in S.
 *
 * If X is oblong, its two products cost the most, and several rounds can share them: S goes on as
 * (I + Z) S (I + Z), and the factors I + Z are gathered and applied to X once. Being polynomials in
 * the first S, all of these are symmetric and commute, so their products are symmetric too. */
#include "model/optimizers/newton_schulz.h"

#include <math.h>

#include "base/util.h"

enum {
    ROUNDS = 5,
    /* Each round multiplies the rounding errors in S by up to a^2 = 12, so S is computed anew from
     * X after this many. TF32 has too few digits for more than one. */
    MOST_GATHERED = 3,
};

static const float A = 3.4445F, B = -4.7750F, C = 2.0315F;

/* Gathering a round trades one and a half products of X for three halves of a square one. */
static size_t rounds_to_gather(const rumor_device *device, size_t rows, size_t columns) {
    bool oblong = 2 * rumor_max(rows, columns) >= 3 * rumor_min(rows, columns);
    return oblong && device->full_precision ? MOST_GATHERED : 1;
}

void rumor_newton_schulz_plan(rumor_newton_schulz *work, size_t batch, size_t rows,
                              size_t columns) {
    size_t side = rumor_min(rows, columns);
    size_t squares = rounds_to_gather(work->device, rows, columns) > 1 ? 4 : 2;
    work->matrix_count = rumor_max(work->matrix_count, batch * rows * columns);
    work->squares_count = rumor_max(work->squares_count, squares * batch * side * side);
}

rumor_status rumor_newton_schulz_alloc(rumor_newton_schulz *work, rumor_error *err) {
    rumor_device *device = work->device;
    RUMOR_TRY(device->ops->alloc(device, work->matrix_count, &work->matrix, err));
    return device->ops->alloc(device, work->squares_count, &work->squares, err);
}

void rumor_newton_schulz_release(rumor_newton_schulz *work) {
    if (!work->device)
        return;
    work->device->ops->release(work->device, work->matrix);
    work->device->ops->release(work->device, work->squares);
}

/* Symmetric matrices of [batch, side, side]. The last two exist only where rounds are gathered. */
typedef struct {
    rumor_device *device;
    size_t batch, side;
    float owed; /* The true X is so many times the one in memory. */
    rumor_buffer s, gathered, z, spare;
} iteration;

/* out = x y + addend */
static void multiply(const iteration *it, rumor_buffer x, rumor_buffer y, rumor_buffer addend,
                     rumor_buffer out) {
    rumor_matmul op = {.m = it->side,
                       .n = it->side,
                       .k = it->side,
                       .a = x,
                       .b = y,
                       .c = out,
                       .addend = addend,
                       .symmetric = true,
                       .batch = it->batch};
    it->device->ops->matmul(it->device, &op);
}

static void blend(const iteration *it, float a, rumor_buffer x, float b, rumor_buffer y,
                  rumor_buffer out) {
    rumor_blend op = {
        .count = it->batch * it->side * it->side, .a = a, .b = b, .x = x, .y = y, .out = out};
    it->device->ops->blend(it->device, &op);
}

static void find_z(iteration *it, rumor_buffer z) {
    multiply(it, it->s, it->s, (rumor_buffer){0}, z);
    blend(it, B / A * it->owed * it->owed, it->s, C / A * powf(it->owed, 4), z, z);
    it->owed *= A;
}

/* From S, makes I + gathered the product of the next rounds' I + Z. */
static void gather(iteration *it, size_t rounds) {
    find_z(it, it->gathered);
    for (size_t round = 1; round < rounds; round++) {
        rumor_buffer last_z = round == 1 ? it->gathered : it->z;
        multiply(it, last_z, it->s, it->s, it->spare);
        multiply(it, last_z, it->spare, it->spare, it->s);
        find_z(it, it->z);
        multiply(it, it->z, it->gathered, it->z, it->spare);
        blend(it, 1, it->gathered, 1, it->spare, it->gathered);
    }
}

float rumor_orthogonalise(const rumor_newton_schulz *work, size_t batch, size_t rows,
                          size_t columns, rumor_buffer *x) {
    rumor_device *device = work->device;
    bool wide = rows <= columns;
    size_t side = rumor_min(rows, columns), most = rounds_to_gather(device, rows, columns);
    iteration it = {.device = device,
                    .batch = batch,
                    .side = side,
                    .owed = 1,
                    .s = work->squares,
                    .gathered = rumor_buffer_at(work->squares, batch * side * side),
                    .z = rumor_buffer_at(work->squares, 2 * batch * side * side),
                    .spare = rumor_buffer_at(work->squares, 3 * batch * side * side)};
    rumor_buffer other = work->matrix;
    for (size_t i = 0, count = rows * columns; i < batch; i++)
        device->ops->rescale(
            device,
            &(rumor_rescale){.count = count, .norm = 1, .x = rumor_buffer_at(*x, i * count)});
    for (size_t left = ROUNDS, rounds; left > 0; left -= rounds) {
        rounds =
            (left - 1) % most + 1; /* The shorter run comes first, while S is worst conditioned. */
        device->ops->matmul(device, &(rumor_matmul){.m = side,
                                                    .n = side,
                                                    .k = rumor_max(rows, columns),
                                                    .a = *x,
                                                    .a_transposed = !wide,
                                                    .b = *x,
                                                    .b_transposed = wide,
                                                    .c = it.s,
                                                    .symmetric = true,
                                                    .batch = batch});
        gather(&it, rounds);
        rumor_matmul next = {.m = rows,
                             .n = columns,
                             .k = side,
                             .a = wide ? it.gathered : *x,
                             .b = wide ? *x : it.gathered,
                             .c = other,
                             .addend = *x,
                             .batch = batch};
        device->ops->matmul(device, &next);
        other = *x;
        *x = next.c;
    }
    return it.owed;
}
