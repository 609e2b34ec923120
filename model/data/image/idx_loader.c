/* Reads a pair of IDX files. The images are streamed, and only those that the site keeps are held.
 * Memory grows with what has really been read, never with what a header claims. */
#include "model/data/image/idx_loader.h"

#include <stdlib.h>

#include "base/util.h"
#include "model/data/image/idx.h"
#include "model/data/image/idx_folder.h"

/* Large enough that realloc moves pages instead of copying. */
enum { FIRST_BLOCK_BYTES = 1 << 20 };

typedef struct {
    rumor_loader loader;
    rumor_idx images;
    uint8_t *labels; /* [rows] */
    uint8_t *pixels; /* [loaded, images.item_bytes] */
} idx_pair;

static bool resize(uint8_t **bytes, size_t size) {
    uint8_t *resized = realloc(*bytes, size);
    if (resized)
        *bytes = resized;
    return resized != NULL;
}

static rumor_status idx_describe(rumor_loader *loader, const rumor_data_config *config,
                                 rumor_schema *out, rumor_error *err) {
    (void)config, (void)err;
    out->input = RUMOR_INPUT_PIXELS;
    out->shape = ((idx_pair *)loader)->images.shape;
    return RUMOR_OK;
}

static rumor_status idx_fit(rumor_loader *loader, const rumor_data_config *config,
                            const rumor_schema *job, rumor_warnings *warnings, rumor_error *err) {
    (void)config, (void)warnings;
    return rumor_loader_expect(loader, job, RUMOR_INPUT_PIXELS, &((idx_pair *)loader)->images.shape,
                               err);
}

static rumor_label idx_label(rumor_loader *loader, size_t row) {
    return (rumor_label){.number = ((idx_pair *)loader)->labels[row]};
}

static rumor_status idx_load(rumor_loader *loader, const uint32_t *rows, size_t count,
                             rumor_warnings *warnings, rumor_error *err) {
    (void)warnings;
    idx_pair *pair = (idx_pair *)loader;
    size_t bytes = pair->images.item_bytes, kept = 0, capacity = 0;
    /* Every row is read into the next free place, and stays there if it is wanted. */
    for (size_t row = 0; row < loader->rows; row++) {
        if (kept == capacity) {
            capacity = rumor_min(rumor_max(2 * capacity, FIRST_BLOCK_BYTES / bytes + 1), count + 1);
            RUMOR_TRY(rumor_loader_check_size(loader, capacity - 1, bytes, err));
            if (!resize(&pair->pixels, capacity * bytes))
                return rumor_out_of_memory(err);
        }
        RUMOR_TRY(rumor_idx_read(&pair->images, pair->pixels + kept * bytes, 1, err));
        kept += kept < count && rows[kept] == row;
    }
    rumor_idx_close(&pair->images);
    return RUMOR_OK;
}

static const uint8_t *idx_pixels(const rumor_loader *loader, size_t sample) {
    const idx_pair *pair = (const idx_pair *)loader;
    return pair->pixels + sample * pair->images.item_bytes;
}

static void idx_close(rumor_loader *loader) {
    idx_pair *pair = (idx_pair *)loader;
    rumor_idx_close(&pair->images);
    free(pair->labels);
    free(pair->pixels);
    free(pair);
}

static const rumor_format IDX = {
    .streamed = true,
    .describe = idx_describe,
    .fit = idx_fit,
    .label = idx_label,
    .load = idx_load,
    .pixels = idx_pixels,
    .close = idx_close,
};

static rumor_status read_labels(idx_pair *pair, rumor_idx *file, rumor_error *err) {
    if (pair->images.count != file->count)
        return rumor_fail(err, RUMOR_BAD_INPUT, "%s has %zu images, but %s has %zu labels",
                          pair->images.path, pair->images.count, file->path, file->count);
    do {
        size_t done = file->items_read;
        size_t next = rumor_min(rumor_max(2 * done, FIRST_BLOCK_BYTES), file->count);
        if (!resize(&pair->labels, next))
            return rumor_out_of_memory(err);
        RUMOR_TRY(rumor_idx_read(file, pair->labels + done, next - done, err));
    } while (file->items_read < file->count);
    return RUMOR_OK;
}

static rumor_status open_pair(const rumor_file_pair *files, rumor_loader **out, rumor_error *err) {
    if (!files->found)
        return RUMOR_OK;
    idx_pair *pair = rumor_loader_new(&IDX, sizeof *pair, files->images);
    if (!pair)
        return rumor_out_of_memory(err);
    *out = &pair->loader;
    RUMOR_TRY(rumor_idx_open(&pair->images, pair->loader.path, RUMOR_IDX_IMAGES, err));
    pair->loader.rows = pair->images.count;
    rumor_idx labels;
    rumor_status status = rumor_idx_open(&labels, files->labels, RUMOR_IDX_LABELS, err);
    if (status == RUMOR_OK)
        status = read_labels(pair, &labels, err);
    rumor_idx_close(&labels);
    return status;
}

rumor_status rumor_idx_folder_open(const char *path, rumor_loaders *out, rumor_error *err) {
    rumor_folder folder;
    RUMOR_TRY(rumor_folder_scan(path, &folder, err));
    RUMOR_TRY(open_pair(&folder.train, &out->train, err));
    return open_pair(&folder.test, &out->test, err);
}
