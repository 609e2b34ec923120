#include <criterion/criterion.h>
#include <math.h>
#include <stdlib.h>

#include "base/util.h"
#include "model/optimizers/newton_schulz.h"

TestSuite(newton_schulz, .timeout = 60);

/* Vector k of the cosine transform's orthonormal basis for n values, at place i. */
static double cosine(size_t n, size_t k, size_t i) {
    return sqrt((k ? 2.0 : 1.0) / (double)n) *
           cos(M_PI * (double)k * ((double)i + 0.5) / (double)n);
}

/* x[rows, columns] = U diag(values) V' */
static void compose(size_t rows, size_t columns, const double *values, float *x) {
    size_t side = rumor_min(rows, columns);
    double *v = calloc(columns * side, sizeof *v), *u = calloc(side, sizeof *u);
    cr_assert(u && v);
    for (size_t i = 0; i < columns * side; i++)
        v[i] = cosine(columns, side - 1 - i % side, i / side);
    for (size_t i = 0; i < rows; i++) {
        for (size_t k = 0; k < side; k++)
            u[k] = cosine(rows, k, i) * values[k];
        for (size_t j = 0; j < columns; j++) {
            double sum = 0;
            for (size_t k = 0; k < side; k++)
                sum += u[k] * v[j * side + k];
            x[i * columns + j] = (float)sum;
        }
    }
    free(u);
    free(v);
}

/* The iteration leaves the singular vectors alone, and does this to the singular values. */
static void iterate(size_t count, double *values) {
    double norm = 1e-7;
    for (size_t i = 0; i < count; i++)
        norm = hypot(norm, values[i]);
    for (size_t i = 0; i < count; i++) {
        values[i] /= norm;
        for (int round = 0; round < 5; round++)
            values[i] *= 3.4445 - 4.7750 * pow(values[i], 2) + 2.0315 * pow(values[i], 4);
    }
}

/* For singular values of `scale`, each `decay` times the one before. */
static double distance_from_reference(size_t rows, size_t columns, double scale, double decay) {
    rumor_error err;
    rumor_newton_schulz work = {0};
    cr_assert_eq(rumor_backend_cpu.open(&(rumor_device_config){.threads = 3}, &work.device, &err),
                 RUMOR_OK);
    const rumor_backend *ops = work.device->ops;
    size_t count = rows * columns, side = rumor_min(rows, columns);
    rumor_buffer x;
    rumor_newton_schulz_plan(&work, 1, rows, columns);
    cr_assert_eq(rumor_newton_schulz_alloc(&work, &err), RUMOR_OK);
    cr_assert_eq(ops->alloc(work.device, count, &x, &err), RUMOR_OK);
    double *values = calloc(side, sizeof *values);
    float *expected = calloc(count, sizeof *expected);
    cr_assert(values && expected);
    for (size_t i = 0; i < side; i++)
        values[i] = scale * pow(decay, (double)i);
    compose(rows, columns, values, ops->map(work.device, x, count));
    iterate(side, values);
    compose(rows, columns, values, expected);

    rumor_buffer result = x;
    double factor = rumor_orthogonalise(&work, 1, rows, columns, &result), distance = 0;
    const float *ours = ops->map(work.device, result, count);
    for (size_t i = 0; i < count; i++)
        distance = hypot(distance, factor * ours[i] - expected[i]);
    free(expected);
    free(values);
    ops->release(work.device, x);
    rumor_newton_schulz_release(&work);
    ops->close(work.device);
    return distance;
}

/* A decay of 0 is a gradient from one sample, where all but one direction hold only rounding. The
 * result's norm is about 1 then, and more otherwise. */
Test(newton_schulz, every_shape_and_spectrum_matches_the_scalar_iteration) {
    static const size_t shapes[][2] = {{1, 1},   {1, 9},    {9, 2},     {3, 7},    {50, 50},
                                       {67, 71}, {65, 130}, {784, 256}, {261, 403}};
    static const double decays[] = {1, 0.97, 0.7, 0};
    for (size_t i = 0; i < RUMOR_COUNT(shapes); i++)
        for (size_t j = 0; j < RUMOR_COUNT(decays); j++) {
            double distance = distance_from_reference(shapes[i][0], shapes[i][1], 5, decays[j]);
            cr_expect_lt(distance, 2e-3, "%zu x %zu, decay %g: %g", shapes[i][0], shapes[i][1],
                         decays[j], distance);
        }
}

Test(newton_schulz, zeros_stay_zeros) {
    cr_assert_eq(distance_from_reference(20, 50, 0, 1), 0);
}
