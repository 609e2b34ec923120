/* Large convolutions against their formula, and random crops. */
#include <criterion/criterion.h>
#include <math.h>
#include <string.h>

#include "model/compute/backend.h"
#include "model/learner/augment.h"
#include "tests/model/kernel_checks.h"

TestSuite(images, .timeout = 60);

enum { X, WEIGHT, D_Y, Y, D_X, D_WEIGHT, ARRAYS };

/* Adds the products of one pixel of y to the three results. */
static void add_pixel(const rumor_convolution *op, size_t pixel, float **in, double **out) {
    size_t height = rumor_convolved(op, op->height), width = rumor_convolved(op, op->width);
    for (size_t tap = 0; tap < op->size * op->size; tap++) {
        size_t row = pixel / width % height * op->stride + tap / op->size - op->size / 2;
        size_t column = pixel % width * op->stride + tap % op->size - op->size / 2;
        if (row >= op->height || column >= op->width)
            continue;
        size_t x = ((pixel / width / height * op->height + row) * op->width + column) * op->inputs;
        for (size_t j = 0, y = pixel * op->outputs; j < op->outputs; j++, y++)
            for (size_t i = 0, w = (j * op->size * op->size + tap) * op->inputs; i < op->inputs;
                 i++, w++) {
                out[Y][y] += (double)in[X][x + i] * in[WEIGHT][w];
                out[D_X][x + i] += (double)in[D_Y][y] * in[WEIGHT][w];
                out[D_WEIGHT][w] += (double)in[D_Y][y] * in[X][x + i];
            }
    }
}

static void run_on_cpu(rumor_convolution op, float **arrays) {
    rumor_buffer *places[] = {&op.x, &op.weight, &op.d_y, &op.y, &op.d_x, &op.d_weight};
    for (size_t i = 0; i < ARRAYS; i++)
        places[i]->memory = arrays[i];
    rumor_device *device;
    rumor_error err;
    cr_assert_eq(rumor_backend_cpu.open(&(rumor_device_config){.threads = 3}, &device, &err),
                 RUMOR_OK);
    cr_assert_eq(device->ops->prepare_convolution(device, &op, &err), RUMOR_OK);
    device->ops->convolution(device, &op);
    device->ops->convolution_back(device, &op);
    device->ops->close(device);
}

static void check_convolution(rumor_convolution op, bool adds) {
    op.is_large = true;
    op.adds_to_d_x = op.adds_to_d_weight = adds;
    size_t pixels = op.samples * rumor_convolved(&op, op.height) * rumor_convolved(&op, op.width);
    size_t x = op.samples * op.height * op.width * op.inputs, y = pixels * op.outputs;
    size_t weights = op.outputs * op.size * op.size * op.inputs;
    size_t counts[] = {x, weights, y, y, x, weights};
    float *arrays[ARRAYS];
    double *wanted[ARRAYS];
    for (size_t i = 0; i < ARRAYS; i++) {
        arrays[i] = random_floats(counts[i], i);
        wanted[i] = calloc(counts[i], sizeof(double));
        for (size_t j = 0; (i < Y || (adds && i > Y)) && j < counts[i]; j++)
            wanted[i][j] = arrays[i][j];
    }
    for (size_t pixel = 0; pixel < pixels; pixel++)
        add_pixel(&op, pixel, arrays, wanted);
    run_on_cpu(op, arrays);
    for (size_t i = 0; i < ARRAYS; i++) {
        double largest = 0;
        size_t wrong = 0;
        for (size_t j = 0; j < counts[i]; j++)
            largest = fmax(largest, fabs(wanted[i][j]));
        for (size_t j = 0; j < counts[i]; j++)
            wrong += !(fabs(arrays[i][j] - wanted[i][j]) <= 5e-5 * largest);
        cr_expect_eq(wrong, 0, "array %zu, size %zu, stride %zu", i, op.size, op.stride);
        free(arrays[i]), free(wanted[i]);
    }
}

static rumor_convolution shaped(size_t samples, size_t height, size_t width, size_t inputs,
                                size_t outputs, size_t size, size_t stride) {
    return (rumor_convolution){samples, height, width, inputs, outputs, size, .stride = stride};
}

Test(images, winograd_matches_the_formula_over_several_lots_of_partial_tiles) {
    check_convolution(shaped(7, 21, 18, 16, 32, 3, 1), false);
    check_convolution(shaped(2, 1, 2, 48, 16, 3, 1), true);
}

Test(images, patches_match_the_formula) {
    for (int adds = 0; adds < 2; adds++) {
        check_convolution(shaped(2, 11, 4, 3, 5, 7, 2), adds);
        check_convolution(shaped(2, 8, 9, 17, 7, 3, 2), adds);
        check_convolution(shaped(3, 6, 5, 9, 20, 1, 2), adds);
        check_convolution(shaped(3, 6, 5, 9, 20, 1, 1), adds);
    }
    check_convolution(shaped(3, 150, 140, 3, 1, 7, 2), false); /* In two lots. */
}

/* The channels hold each pixel's own row and column, so the result shows where it came from. */
Test(images, a_crop_is_an_even_zoom_into_a_part_of_the_image) {
    enum { HEIGHT = 30, WIDTH = 40 };
    float ramps[2][HEIGHT][WIDTH], out[HEIGHT][WIDTH][2];
    for (size_t i = 0; i < HEIGHT; i++)
        for (size_t j = 0; j < WIDTH; j++)
            ramps[0][i][j] = (float)i, ramps[1][i][j] = (float)j;
    rumor_image_form form = {HEIGHT, WIDTH, 2, .channels_first = true};
    double least = 1, most = 0, furthest = 0;
    for (uint64_t seed = 0; seed < 200; seed++) {
        rumor_augment(&form, RUMOR_AUGMENT_CROP, seed, ramps, out);
        double down = (out[HEIGHT - 2][1][0] - out[1][1][0]) / (HEIGHT - 3.);
        double across = (out[1][WIDTH - 2][1] - out[1][1][1]) / (WIDTH - 3.);
        cr_assert_float_eq(out[11][7][0], out[1][1][0] + 10 * down, 1e-4);
        cr_assert_float_eq(out[11][7][1], out[1][1][1] + 6 * across, 1e-4);
        cr_assert(down / across > 0.749 && down / across < 1.334);
        least = fmin(least, down * across), most = fmax(most, down * across);
        furthest = fmax(furthest, out[0][0][1]);
    }
    cr_expect(least > 0.499 && least < 0.52 && most > 0.95 && most < 1.001);
    cr_expect_gt(furthest, WIDTH / 5.);
}
