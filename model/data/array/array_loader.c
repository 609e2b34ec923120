/* Reads NumPy arrays of inputs and labels. Nothing is loaded: a batch takes its rows from the
 * arrays where they lie. */
#include "model/data/array/array_loader.h"

#include <math.h>
#include <stdlib.h>

#include "base/path.h"
#include "base/util.h"
#include "model/data/array/npy_file.h"
#include "model/data/common/number.h"

enum {
    MOST_SCALED_APART = 1024,      /* Wider rows share one scaling, to keep the schema small. */
    MOST_TALLIED_VALUES = 1 << 22, /* Enough for a mean, and quick on an array of any size. */
};

/* Inputs take only labels of their own group: x_val and y_test may be equally long. */
typedef struct {
    const char *inputs[5], *labels[6];
} array_names;

static const array_names TRAIN_NAMES[] = {
    {{"x_train", "train_x", "train_images"}, {"y_train", "train_y", "train_labels"}},
    {{"x", "images", "features", "arr_0"}, {"y", "labels", "targets", "target", "arr_1"}}};
static const array_names TEST_NAMES[] = {
    {{"x_val", "val_x", "val_images", "x_valid"}, {"y_val", "val_y", "val_labels", "y_valid"}},
    {{"x_test", "test_x", "test_images"}, {"y_test", "test_y", "test_labels"}}};

typedef struct {
    rumor_loader loader;
    rumor_npy_file x, y;
    const array_names *names; /* NULL for a file on its own. */
    rumor_phrase label;
    const rumor_schema *job;
    const uint32_t *rows;
} arrays;

static rumor_input input_of(const rumor_npy *x) {
    bool pixels = x->kind == 'u' && x->item_bytes == 1 && x->shape.rank > 1;
    return pixels ? RUMOR_INPUT_PIXELS : RUMOR_INPUT_NUMBERS;
}

static rumor_shape shape_of(const rumor_npy *x) {
    return x->shape.rank > 0 ? x->shape : (rumor_shape){1, {1}};
}

static rumor_status arrays_describe(rumor_loader *loader, const rumor_data_config *config,
                                    rumor_schema *out, rumor_error *err) {
    (void)config;
    const rumor_npy *x = &((arrays *)loader)->x.array;
    out->input = input_of(x);
    out->shape = shape_of(x);
    if (out->input == RUMOR_INPUT_PIXELS)
        return RUMOR_OK;
    bool apart = x->shape.rank == 1 && x->features <= MOST_SCALED_APART;
    out->column_count = apart ? x->features : 1;
    rumor_tally *tallies = calloc(out->column_count, sizeof *tallies);
    if (!tallies)
        return rumor_out_of_memory(err);
    size_t every = x->rows * x->features / MOST_TALLIED_VALUES + 1;
    for (size_t row = 0; row < x->rows; row += every)
        for (size_t i = 0; i < x->features; i++)
            rumor_tally_add(&tallies[apart ? i : 0], rumor_npy_number(x, row, i));
    for (size_t i = 0; i < out->column_count; i++)
        out->columns[i].scaling = rumor_tally_scaling(&tallies[i]);
    free(tallies);
    return RUMOR_OK;
}

static rumor_status check_labels(const arrays *a, rumor_error *err) {
    const rumor_npy *y = &a->y.array;
    if (!a->y.bytes && a->names)
        return rumor_fail(err, RUMOR_BAD_INPUT, "%s: no labels; there is no array %s beside it",
                          a->x.path, a->names->labels[0]);
    if (!a->y.bytes)
        return rumor_fail(err, RUMOR_BAD_INPUT,
                          "%s: no labels; give an .npz with arrays x and y, or a folder with x.npy "
                          "and y.npy",
                          a->x.path);
    if (y->rows != a->loader.rows)
        return rumor_fail(err, RUMOR_BAD_INPUT, "%s has %zu samples, but %s has %zu labels",
                          a->x.path, a->loader.rows, a->y.path, y->rows);
    if (y->features > 1)
        return rumor_fail(err, RUMOR_BAD_INPUT,
                          "%s: %zu values for each label; for one-hot labels, save y.argmax(1)",
                          a->y.path, y->features);
    return RUMOR_OK;
}

/* As where one site has divided its pixels by 255 and another has not. */
static void warn_of_other_units(const arrays *a, rumor_warnings *warnings) {
    enum { MOST_VALUES = 1 << 18 };
    const rumor_npy *x = &a->x.array;
    for (size_t column = 0, columns = a->job->column_count; column < columns; column++) {
        rumor_tally here = {0};
        for (size_t row = 0; row < x->rows; row += x->rows * x->features / MOST_VALUES + 1)
            for (size_t i = column; i < x->features; i += columns)
                rumor_tally_add(&here, rumor_npy_number(x, row, i));
        rumor_scaling theirs = a->job->columns[column].scaling;
        if (rumor_tally_is_far(&here, theirs)) {
            rumor_warn(warnings, "%s: %s %g here and %g in the job; same units?", a->x.path,
                       columns > 1 ? "a column averages" : "the values average", here.mean,
                       theirs.mean);
            return;
        }
    }
}

static rumor_status arrays_fit(rumor_loader *loader, const rumor_data_config *config,
                               const rumor_schema *job, rumor_warnings *warnings,
                               rumor_error *err) {
    arrays *a = (arrays *)loader;
    rumor_shape shape = shape_of(&a->x.array);
    RUMOR_TRY(rumor_loader_expect(loader, job, input_of(&a->x.array), &shape, err));
    a->job = job;
    if (warnings)
        warn_of_other_units(a, warnings);
    return config->unlabelled ? RUMOR_OK : check_labels(a, err);
}

static rumor_label arrays_label(rumor_loader *loader, size_t row) {
    arrays *a = (arrays *)loader;
    if (!rumor_npy_is_text(&a->y.array))
        return (rumor_label){.number = rumor_npy_number(&a->y.array, row, 0)};
    a->label = rumor_npy_text(&a->y.array, row);
    return (rumor_label){.text = rumor_is_missing(a->label.text) ? NULL : a->label.text,
                         .number = rumor_number_parse(a->label.text, '.')};
}

static rumor_status arrays_load(rumor_loader *loader, const uint32_t *rows, size_t count,
                                rumor_warnings *warnings, rumor_error *err) {
    (void)count, (void)warnings, (void)err;
    ((arrays *)loader)->rows = rows;
    return RUMOR_OK;
}

static const uint8_t *arrays_pixels(const rumor_loader *loader, size_t sample) {
    const arrays *a = (const arrays *)loader;
    return a->x.array.values + a->rows[sample] * a->x.array.features;
}

static void arrays_values(const rumor_loader *loader, size_t sample, float *out) {
    const arrays *a = (const arrays *)loader;
    bool apart = a->job->column_count > 1;
    for (size_t i = 0; i < a->x.array.features; i++)
        out[i] = rumor_scale(a->job->columns[apart ? i : 0].scaling,
                             rumor_npy_number(&a->x.array, a->rows[sample], i));
}

static void arrays_close(rumor_loader *loader) {
    arrays *a = (arrays *)loader;
    rumor_npy_file_close(&a->x);
    rumor_npy_file_close(&a->y);
    free(a);
}

static const rumor_format ARRAYS = {
    .describe = arrays_describe,
    .fit = arrays_fit,
    .label = arrays_label,
    .load = arrays_load,
    .pixels = arrays_pixels,
    .values = arrays_values,
    .close = arrays_close,
};

/* Without `names`, `path` is the inputs' own file. */
static rumor_status find_arrays(arrays *a, const char *path, const array_names *names,
                                rumor_error *err) {
    RUMOR_TRY(names ? rumor_npy_file_find(path, names->inputs, &a->x, err)
                    : rumor_npy_file_map(path, &a->x, err));
    if (!a->x.bytes)
        return RUMOR_OK;
    if (rumor_npy_is_text(&a->x.array))
        return rumor_fail(err, RUMOR_BAD_INPUT, "%s: it holds text, not numbers", a->x.path);
    snprintf(a->loader.path, sizeof a->loader.path, "%s", a->x.path);
    a->loader.rows = a->x.array.rows;
    a->names = names;
    return names ? rumor_npy_file_find(path, names->labels, &a->y, err) : RUMOR_OK;
}

static rumor_status open_arrays(const char *path, const array_names *names, rumor_loader **out,
                                rumor_error *err) {
    arrays *a = rumor_loader_new(&ARRAYS, sizeof *a, path);
    if (!a)
        return rumor_out_of_memory(err);
    rumor_status status = find_arrays(a, path, names, err);
    if (status == RUMOR_OK && a->x.bytes)
        *out = &a->loader;
    else
        arrays_close(&a->loader);
    return status;
}

rumor_status rumor_arrays_open(const char *path, rumor_loaders *out, rumor_error *err) {
    bool folder = rumor_path_is_folder(path);
    if (!folder && rumor_path_ends_with(path, ".npy"))
        return open_arrays(path, NULL, &out->train, err);
    for (size_t i = 0; i < RUMOR_COUNT(TRAIN_NAMES) && !out->train; i++)
        RUMOR_TRY(open_arrays(path, &TRAIN_NAMES[i], &out->train, err));
    for (size_t i = 0; i < RUMOR_COUNT(TEST_NAMES) && !out->test; i++)
        RUMOR_TRY(open_arrays(path, &TEST_NAMES[i], &out->test, err));
    if (folder || out->train || out->test)
        return RUMOR_OK;
    return rumor_fail(err, RUMOR_BAD_INPUT,
                      "%s: no array x or x_train; save it with numpy.savez(path, x=..., y=...)",
                      path);
}
