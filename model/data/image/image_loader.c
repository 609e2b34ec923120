/* Reads a folder of images with one folder in it for each class, or a single image. Opening only
 * lists the files; those that the site keeps are decoded once the job gives their size. */
#include "model/data/image/image_loader.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/path.h"
#include "base/util.h"
#include "model/data/common/listing.h"
#include "model/data/common/number.h"
#include "model/data/image/image.h"

enum {
    MOST_MEASURED = 256,
    LARGEST_KEPT_SIDE = 64, /* A dense layer gains little from more pixels, and grows with each. */
    COMMON_SIDE = 32,
};

typedef struct {
    rumor_loader loader;
    rumor_listing files;
    size_t root_length; /* Of the part of each path before its class. */
    size_t strays;
    char first_stray[PATH_MAX];
    size_t outsiders; /* Images of a divided folder that are in neither part. */
    char first_outsider[PATH_MAX];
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
    const char *start = loader->files[row] + a->root_length, *slash = strchr(start, '/');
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
    if (a->outsiders > 0)
        rumor_warn(warnings,
                   "skipped %zu image%s outside the one folder for training and the one for "
                   "evaluation, such as %s",
                   a->outsiders, rumor_plural(a->outsiders), a->first_outsider);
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
        RUMOR_TRY(
            rumor_image_read(loader->files[rows[i]], &a->job->shape, a->pixels + i * bytes, err));
    return RUMOR_OK;
}

static const uint8_t *album_pixels(const rumor_loader *loader, size_t sample) {
    const album *a = (const album *)loader;
    return a->pixels + sample * rumor_shape_features(&a->job->shape);
}

static void album_close(rumor_loader *loader) {
    album *a = (album *)loader;
    rumor_listing_free(&a->files);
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

/* Takes the files whose paths start with the `root_length` bytes at `root`. */
static rumor_status open_album(const rumor_listing *all, const char *path, const char *root,
                               size_t root_length, rumor_loader **out, rumor_error *err) {
    album *a = rumor_loader_new(&ALBUM, sizeof *a, path);
    if (!a)
        return rumor_out_of_memory(err);
    *out = &a->loader;
    a->root_length = root_length;
    if (root_length > strlen(path) + 1)
        snprintf(a->loader.path, sizeof a->loader.path, "%.*s", (int)root_length - 1, root);
    for (size_t i = 0; i < all->count; i++) {
        const char *file = all->paths[i];
        if (strncmp(file, root, root_length) != 0)
            continue;
        if (rumor_image_is_named(file))
            RUMOR_TRY(rumor_listing_add(&a->files, file, err));
        else if (a->strays++ == 0)
            snprintf(a->first_stray, sizeof a->first_stray, "%s", file);
    }
    a->loader.rows = a->files.count;
    a->loader.files = (const char *const *)a->files.paths;
    return RUMOR_OK;
}

static rumor_status open_part(const rumor_listing *all, const char *path, const char *member,
                              size_t root_length, rumor_loader **out, rumor_error *err) {
    size_t length = root_length + strcspn(member + root_length, "/") + 1;
    return open_album(all, path, member, length, out, err);
}

static bool is_in(const rumor_loader *part, const char *file) {
    return part && !strncmp(file, part->files[0], ((const album *)part)->root_length);
}

static void count_outsiders(const rumor_listing *all, const rumor_loaders *parts, album *out) {
    for (size_t i = 0; i < all->count; i++) {
        const char *file = all->paths[i];
        if (rumor_image_is_named(file) && !is_in(parts->train, file) && !is_in(parts->test, file) &&
            out->outsiders++ == 0)
            snprintf(out->first_outsider, sizeof out->first_outsider, "%s", file);
    }
}

static rumor_status open_albums(const rumor_listing *all, const char *path, rumor_loaders *out,
                                rumor_error *err) {
    size_t root_length =
        strlen(path) + (rumor_path_is_folder(path) && !rumor_path_ends_with(path, "/"));
    const char *first[RUMOR_ROLES] = {0}; /* An image in a top folder of each role. */
    bool train_has_classes = false;
    for (size_t i = 0; i < all->count; i++) {
        const char *file = all->paths[i], *slash = strchr(file + root_length, '/');
        if (!rumor_image_is_named(file))
            continue;
        rumor_file_role role =
            rumor_role_of(file + root_length, slash ? (size_t)(slash - file) - root_length : 0);
        first[role] = first[role] ? first[role] : file;
        train_has_classes |= slash && role == RUMOR_TRAINING && strchr(slash + 1, '/');
    }
    const char *train = first[RUMOR_TRAINING];
    const char *test = first[RUMOR_VALIDATION] ? first[RUMOR_VALIDATION] : first[RUMOR_TESTING];
    const char *any = train ? train : test ? test : first[RUMOR_NO_ROLE];
    if (!any)
        return RUMOR_OK;
    /* Beside "bus" and "car", "train" is a class. So it is at a site that has only trains. */
    bool divided = first[RUMOR_NO_ROLE] ? test && train_has_classes : test || train_has_classes;
    if (!train || !divided)
        return open_album(all, path, any, root_length, &out->train, err);
    RUMOR_TRY(open_part(all, path, train, root_length, &out->train, err));
    if (test) {
        RUMOR_TRY(open_part(all, path, test, root_length, &out->test, err));
        count_outsiders(all, out, (album *)out->test); /* Either part may be used alone. */
    }
    count_outsiders(all, out, (album *)out->train);
    return RUMOR_OK;
}

rumor_status rumor_images_open(const char *path, rumor_loaders *out, rumor_error *err) {
    rumor_listing all;
    rumor_status status = rumor_listing_take(path, &all, err);
    if (status == RUMOR_OK)
        status = open_albums(&all, path, out, err);
    rumor_listing_free(&all);
    return status;
}
