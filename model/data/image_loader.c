/* Reads a folder of images with one folder in it for each class, or a single image. Opening only
 * lists the files; those that the site keeps are decoded once the job gives their size. */
#include <dirent.h>
#include <errno.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/path.h"
#include "base/util.h"
#include "model/data/image.h"
#include "model/data/loader.h"
#include "model/data/number.h"

enum {
    MOST_DEPTH = 8, /* Of folders. It also ends a loop of links. */
    MOST_MEASURED = 256,
    LARGEST_KEPT_SIDE = 64, /* A dense layer gains little from more pixels, and grows with each. */
    COMMON_SIDE = 32,
};

typedef struct {
    rumor_loader loader;
    char **files; /* [rows], sorted. */
    size_t capacity;
    size_t root_length; /* Of the part of each path before its class. */
    size_t strays;
    char first_stray[PATH_MAX];
    char class_name[NAME_MAX + 1];
    const rumor_schema *job;
    uint8_t *pixels; /* [loaded, features] */
} album;

static rumor_status album_describe(rumor_loader *loader, const rumor_data_config *config,
                                   rumor_schema *out, rumor_error *err) {
    (void)config;
    rumor_image_size first = {0};
    bool alike = true, colour = false;
    size_t count = rumor_min(loader->rows, MOST_MEASURED);
    for (size_t i = 0; i < count; i++) {
        rumor_image_size size;
        RUMOR_TRY(rumor_image_measure(loader->files[i * loader->rows / count], &size, err));
        first = i == 0 ? size : first;
        alike &= size.height == first.height && size.width == first.width;
        colour |= size.colour;
    }
    if (!alike || rumor_max(first.height, first.width) > LARGEST_KEPT_SIDE)
        first.height = first.width = COMMON_SIDE;
    out->input = RUMOR_INPUT_PIXELS;
    out->shape = colour ? (rumor_shape){3, {3, first.height, first.width}}
                        : (rumor_shape){2, {first.height, first.width}};
    return RUMOR_OK;
}

static rumor_label album_label(rumor_loader *loader, size_t row) {
    album *a = (album *)loader;
    const char *start = a->files[row] + a->root_length, *slash = strchr(start, '/');
    if (!slash)
        return (rumor_label){.number = NAN};
    snprintf(a->class_name, sizeof a->class_name, "%.*s", (int)(slash - start), start);
    return (rumor_label){.text = a->class_name, .number = rumor_number_parse(a->class_name, '.')};
}

static rumor_status album_fit(rumor_loader *loader, const rumor_data_config *config,
                              const rumor_schema *job, rumor_warnings *warnings, rumor_error *err) {
    album *a = (album *)loader;
    RUMOR_TRY(rumor_loader_expect(loader, job, RUMOR_INPUT_PIXELS, NULL, err));
    if (!rumor_image_can_fill(&job->shape))
        return rumor_fail(err, RUMOR_REFUSED, "%s: the job's shape, %s, is not that of an image",
                          loader->path, rumor_shape_phrase(&job->shape).text);
    a->job = job;
    if (a->strays > 0)
        rumor_warn(warnings, "skipped %zu file%s not named as JPEG or PNG, such as %s", a->strays,
                   rumor_plural(a->strays), a->first_stray);
    for (size_t row = 0; row < loader->rows; row++)
        if (config->unlabelled || album_label(loader, row).text)
            return RUMOR_OK;
    return rumor_fail(err, RUMOR_BAD_INPUT, "%s: no labels; put each class's images in a folder",
                      loader->path);
}

static rumor_status album_load(rumor_loader *loader, const uint32_t *rows, size_t count,
                               rumor_warnings *warnings, rumor_error *err) {
    (void)warnings;
    album *a = (album *)loader;
    size_t bytes = rumor_shape_features(&a->job->shape);
    RUMOR_TRY(rumor_loader_check_size(loader, count, bytes, err));
    free(a->pixels);
    a->pixels = calloc(count, bytes);
    if (!a->pixels)
        return rumor_out_of_memory(err);
    for (size_t i = 0; i < count; i++)
        RUMOR_TRY(rumor_image_read(a->files[rows[i]], &a->job->shape, a->pixels + i * bytes, err));
    return RUMOR_OK;
}

static const uint8_t *album_pixels(const rumor_loader *loader, size_t sample) {
    const album *a = (const album *)loader;
    return a->pixels + sample * rumor_shape_features(&a->job->shape);
}

static void album_close(rumor_loader *loader) {
    album *a = (album *)loader;
    for (size_t i = 0; i < loader->rows; i++)
        free(a->files[i]);
    free(a->files);
    free(a->pixels);
    free(a);
}

static const rumor_format ALBUM = {
    .describe = album_describe,
    .fit = album_fit,
    .label = album_label,
    .load = album_load,
    .pixels = album_pixels,
    .close = album_close,
};

static rumor_status add_file(album *a, const char *path, rumor_error *err) {
    if (!rumor_image_is_named(path)) {
        if (a->strays++ == 0)
            snprintf(a->first_stray, sizeof a->first_stray, "%s", path);
        return RUMOR_OK;
    }
    if (a->loader.rows == RUMOR_MAX_SAMPLES)
        return rumor_fail(err, RUMOR_BAD_INPUT, "%s: more than the limit of %d images",
                          a->loader.path, RUMOR_MAX_SAMPLES);
    if (a->loader.rows == a->capacity) {
        char **grown = reallocarray(a->files, 2 * a->capacity + 1, sizeof *grown);
        if (!grown)
            return rumor_out_of_memory(err);
        a->files = grown;
        a->capacity = 2 * a->capacity + 1;
    }
    char *copy = strdup(path);
    if (!copy)
        return rumor_out_of_memory(err);
    a->files[a->loader.rows++] = copy;
    return RUMOR_OK;
}

/* What file managers and archivers leave behind needs no warning. */
static bool is_litter(const char *name) {
    return name[0] == '.' || strcmp(name, "__MACOSX") == 0 || strcasecmp(name, "Thumbs.db") == 0 ||
           strcasecmp(name, "desktop.ini") == 0;
}

static rumor_status add_path(album *a, const char *path, size_t depth, rumor_error *err) {
    if (!rumor_path_is_folder(path))
        return add_file(a, path, err);
    if (depth > MOST_DEPTH)
        return rumor_fail(err, RUMOR_BAD_INPUT, "%s: more than %d folders deep", path, MOST_DEPTH);
    DIR *dir = opendir(path);
    if (!dir)
        return rumor_fail(err, RUMOR_BAD_INPUT, "%s: %s", path, strerror(errno));
    rumor_status status = RUMOR_OK;
    for (const struct dirent *entry; status == RUMOR_OK && (entry = readdir(dir));) {
        char child[PATH_MAX];
        status = rumor_path_join(path, entry->d_name, child, err);
        if (status == RUMOR_OK && !is_litter(entry->d_name))
            status = add_path(a, child, depth + 1, err);
    }
    closedir(dir);
    return status;
}

static int compare_paths(const void *a, const void *b) {
    return strverscmp(*(char *const *)a, *(char *const *)b);
}

/* Leaves `*out` NULL if there are no images. */
static rumor_status open_album(const char *path, rumor_loader **out, rumor_error *err) {
    album *a = rumor_loader_new(&ALBUM, sizeof *a, path);
    if (!a)
        return rumor_out_of_memory(err);
    rumor_status status = add_path(a, path, 0, err);
    if (status != RUMOR_OK || a->loader.rows == 0) {
        album_close(&a->loader);
        return status;
    }
    a->root_length =
        strlen(path) + (rumor_path_is_folder(path) && !rumor_path_ends_with(path, "/"));
    qsort(a->files, a->loader.rows, sizeof *a->files, compare_paths);
    a->loader.files = (const char *const *)a->files;
    *out = &a->loader;
    return RUMOR_OK;
}

static bool find_folder(const char *parent, const char *const *names, char out[PATH_MAX]) {
    rumor_error too_long;
    for (; *names; names++)
        if (rumor_path_join(parent, *names, out, &too_long) == RUMOR_OK &&
            rumor_path_is_folder(out))
            return true;
    return false;
}

rumor_status rumor_images_open(const char *path, rumor_loaders *out, rumor_error *err) {
    static const char *const train_names[] = {"train", "Train", "training", "Training", NULL};
    static const char *const test_names[] = {"val",  "Val",  "valid",   "validation", "Validation",
                                             "test", "Test", "testing", "Testing",    NULL};
    /* Alone, "train" may well be a class, beside "bus" and "car". */
    char train[PATH_MAX], test[PATH_MAX];
    if (!find_folder(path, train_names, train) || !find_folder(path, test_names, test))
        return open_album(path, &out->train, err);
    RUMOR_TRY(open_album(train, &out->train, err));
    return open_album(test, &out->test, err);
}
