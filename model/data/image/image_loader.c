/* Reads a folder of images with one folder in it for each class, or a single image. Opening only
 * lists the files; those that the site keeps are decoded once the job gives their size. */
#include "model/data/image/image_loader.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/path.h"
#include "base/util.h"
#include "model/data/common/listing.h"
#include "model/data/common/name.h"
#include "model/data/common/number.h"
#include "model/data/image/image_set.h"

enum {
    MOST_MEASURED = 256,
    LARGEST_KEPT_SIDE = 64, /* A dense layer gains little from more pixels, and grows with each. */
    COMMON_SIDE = 32,
};

typedef struct {
    rumor_loader loader;
    rumor_listing files;
    /* Lengths of the start that all paths share: the album's folder, that with any folders that
     * only wrap the classes, and the part before the class, which is from one to the other. */
    size_t root_length, wrapped_length, class_start;
    char unlabelled_test[PATH_MAX]; /* Such a folder beside this one, or "". */
    size_t strays;
    char first_stray[PATH_MAX];
    size_t outsiders; /* Images of a divided folder that are in neither part. */
    char first_outsider[PATH_MAX];
    char class_name[NAME_MAX + 1];
    const rumor_schema *job;
    rumor_image_set *images;
} album;

/* Of a sample of the images: the largest sides and peak, and whether any has colour. */
static rumor_status measure(const rumor_loader *loader, rumor_image_facts *most, bool *alike,
                            rumor_error *err) {
    size_t count = rumor_min(loader->rows, MOST_MEASURED), measured = 0;
    *most = (rumor_image_facts){0};
    *alike = true;
    for (size_t i = 0; i < count; i++) {
        const char *file = loader->files[i * loader->rows / count];
        rumor_image_facts facts;
        rumor_error fault; /* Loading names the bad files. */
        if (rumor_image_measure(file, &facts, &fault) != RUMOR_OK) {
            if (measured == 0 && i + 1 == count)
                return rumor_fail(err, fault.status, "%s: %s", file, fault.message);
            continue;
        }
        *alike &= measured++ == 0 || (facts.height == most->height && facts.width == most->width);
        *most = (rumor_image_facts){
            rumor_max(facts.height, most->height), rumor_max(facts.width, most->width),
            facts.colour || most->colour, (uint16_t)rumor_max(facts.peak, most->peak)};
    }
    return RUMOR_OK;
}

/* Scanners put 10 or 12 bits in a 16-bit file. White is the most that the bits in use can hold. */
static uint16_t white_level(uint16_t peak) {
    unsigned white = UINT8_MAX;
    while (white < peak)
        white = 2 * white + 1;
    return peak == 0 || white == UINT16_MAX ? 0 : (uint16_t)white;
}

static rumor_status album_describe(rumor_loader *loader, const rumor_data_config *config,
                                   rumor_schema *out, rumor_error *err) {
    const rumor_image_preference *model = &config->images;
    rumor_image_facts most;
    bool alike;
    out->input = RUMOR_INPUT_PIXELS;
    RUMOR_TRY(measure(loader, &most, &alike, err));
    size_t width = config->image_width ? config->image_width : model->width;
    size_t height = config->image_width ? config->image_height : model->height;
    if (width == 0) {
        size_t side = rumor_max(most.height, most.width);
        size_t shrink_to = model->shrink_to ? model->shrink_to : COMMON_SIDE;
        bool keeps = alike && side <= rumor_max(LARGEST_KEPT_SIDE, shrink_to);
        size_t square = rumor_min(shrink_to, rumor_max(side, COMMON_SIDE));
        width = keeps ? most.width : square;
        height = keeps ? most.height : square;
    }
    out->resizing = (rumor_resizing){model->filter, model->crop, white_level(most.peak)};
    if (model->channels ? model->channels > 1 : most.colour)
        out->shape = (rumor_shape){1, {3}};
    if (rumor_shape_append(&out->shape, (long long)height, err) != RUMOR_OK ||
        rumor_shape_append(&out->shape, (long long)width, err) != RUMOR_OK)
        return rumor_wrap(err, "--image-size %zux%zu", width, height);
    return RUMOR_OK;
}

static rumor_label album_label(rumor_loader *loader, size_t row) {
    album *a = (album *)loader;
    const char *start = loader->files[row] + a->class_start, *slash = strchr(start, '/');
    if (!slash)
        return (rumor_label){.number = NAN};
    snprintf(a->class_name, sizeof a->class_name, "%.*s", (int)(slash - start), start);
    return (rumor_label){.text = a->class_name, .number = rumor_number_parse(a->class_name, '.')};
}

/* A lone folder with others in it only wraps the classes, unless the job has it as a class: a site
 * may hold one class, sorted into folders of its own. */
static void find_class_level(album *a, const rumor_classes *classes) {
    a->class_start = a->wrapped_length;
    if (rumor_classes_find(classes, album_label(&a->loader, 0).text ? a->class_name : "") >= 0)
        return;
    a->class_start = a->root_length;
    while (a->class_start < a->wrapped_length &&
           rumor_classes_find(classes, album_label(&a->loader, 0).text) < 0)
        a->class_start += strlen(a->class_name) + 1;
}

static rumor_status album_fit(rumor_loader *loader, const rumor_data_config *config,
                              const rumor_schema *job, rumor_warnings *warnings, rumor_error *err) {
    album *a = (album *)loader;
    RUMOR_TRY(rumor_loader_expect(loader, job, RUMOR_INPUT_PIXELS, NULL, err));
    if (rumor_layout_of(&job->shape).channels == 0)
        return rumor_fail(err, RUMOR_REFUSED, "%s: the job's shape, %s, is not that of an image",
                          loader->path, rumor_shape_phrase(&job->shape).text);
    a->job = job;
    rumor_image_set_close(a->images); /* Its threads read rows that are about to be replaced. */
    a->images = NULL;
    find_class_level(a, &job->classes);
    if (*a->unlabelled_test)
        rumor_warn(warnings,
                   "%s is left out, as its images are not in folders of the training classes",
                   a->unlabelled_test);
    if (a->strays > 0)
        rumor_warn(warnings,
                   "skipped %zu file%s not named as JPEG, PNG, WebP, TIFF or BMP, such as %s",
                   a->strays, rumor_plural(a->strays), a->first_stray);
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
    album *a = (album *)loader;
    rumor_image_source source = {loader->files, rows, count, rumor_layout_of(&a->job->shape),
                                 a->job->resizing};
    return rumor_image_set_open(&source, loader->path, &a->images, warnings, err);
}

static bool album_is_readable(const rumor_loader *loader, size_t sample) {
    return rumor_image_set_is_readable(((const album *)loader)->images, sample);
}

static void album_fetch(const rumor_loader *loader, const rumor_fetch *fetch) {
    rumor_image_set_fetch(((const album *)loader)->images, fetch);
}

static const rumor_error *album_fault(const rumor_loader *loader) {
    const album *a = (const album *)loader;
    return a->images ? rumor_image_set_fault(a->images) : NULL;
}

static const uint8_t *album_pixels(const rumor_loader *loader, size_t sample) {
    return rumor_image_set_pixels(((const album *)loader)->images, sample);
}

static void album_close(rumor_loader *loader) {
    album *a = (album *)loader;
    rumor_image_set_close(a->images);
    rumor_listing_free(&a->files);
    free(a);
}

static const rumor_format ALBUM = {
    .describe = album_describe,
    .fit = album_fit,
    .label = album_label,
    .load = album_load,
    .is_readable = album_is_readable,
    .fetch = album_fetch,
    .fault = album_fault,
    .pixels = album_pixels,
    .close = album_close,
};

/* The length of the name, with its slash, of a folder at `start` that has all the images, each in
 * a further folder. 0 if there is none. `*first` is then one of them. */
static size_t wrapper_at(const rumor_listing *files, size_t start, const char **first) {
    size_t length = 0;
    *first = NULL;
    for (size_t i = 0; i < files->count; i++) {
        const char *file = files->paths[i];
        if (!rumor_image_is_named(file))
            continue;
        if (!*first) {
            *first = file;
            length = strcspn(file + start, "/") + 1;
        }
        if (!strchr(file + start, '/') || strncmp(file + start, *first + start, length) != 0 ||
            !strchr(file + start + length, '/'))
            return 0;
    }
    return length;
}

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
    a->wrapped_length = root_length;
    const char *first;
    for (size_t length; (length = wrapper_at(&a->files, a->wrapped_length, &first));)
        a->wrapped_length += length;
    a->class_start = a->wrapped_length;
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

/* As in a competition: the images lie loose, or in one folder such as "unknown". */
static bool is_unlabelled(rumor_loader *test, rumor_loader *train) {
    char only[NAME_MAX + 1] = "";
    for (size_t row = 0; row < test->rows; row++) {
        const char *name = album_label(test, row).text;
        if (name && *only && strcmp(name, only) != 0)
            return false;
        if (name)
            snprintf(only, sizeof only, "%s", name);
    }
    for (size_t row = 0; *only && row < train->rows; row++) {
        const char *name = album_label(train, row).text;
        if (name && rumor_name_equal(name, only))
            return false;
    }
    /* A site with one class may have sorted it into folders, which were taken for classes. */
    const album *a = (const album *)test, *b = (const album *)train;
    const char *mine = test->files[0] + a->root_length, *theirs = train->files[0] + b->root_length;
    return strncmp(mine, theirs, strcspn(mine, "/") + 1) != 0 || !*only;
}

static rumor_status open_albums(const rumor_listing *all, const char *path,
                                const rumor_data_config *config, rumor_loaders *out,
                                rumor_error *err) {
    size_t top_length =
        strlen(path) + (rumor_path_is_folder(path) && !rumor_path_ends_with(path, "/"));
    size_t root_length = top_length;
    const char *wrapped;
    for (size_t length; (length = wrapper_at(all, root_length, &wrapped)) &&
                        rumor_role_of(wrapped + root_length, length) != RUMOR_TRAINING;)
        root_length += length;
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
        return open_album(all, path, any, top_length, &out->train, err);
    RUMOR_TRY(open_part(all, path, train, root_length, &out->train, err));
    if (test) {
        RUMOR_TRY(open_part(all, path, test, root_length, &out->test, err));
        count_outsiders(all, out, (album *)out->test); /* Either part may be used alone. */
    }
    count_outsiders(all, out, (album *)out->train);
    if (test && !config->eval_only && is_unlabelled(out->test, out->train)) {
        memcpy(((album *)out->train)->unlabelled_test, out->test->path, PATH_MAX);
        rumor_loader_close(out->test);
        out->test = NULL;
    }
    return RUMOR_OK;
}

rumor_status rumor_images_open(const char *path, const rumor_data_config *config,
                               rumor_loaders *out, rumor_error *err) {
    rumor_listing all;
    rumor_status status = rumor_listing_take(path, &all, err);
    if (status == RUMOR_OK)
        status = open_albums(&all, path, config, out, err);
    rumor_listing_free(&all);
    return status;
}
