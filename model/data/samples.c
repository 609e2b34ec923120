#include "model/data/samples.h"

#include <stdlib.h>
#include <string.h>

#include "base/random.h"
#include "base/util.h"
#include "model/data/idx.h"

enum {
    MAX_SET_GIB = 16,
    FIRST_BLOCK_BYTES = 1 << 20, /* Large enough that realloc moves pages instead of copying. */
};

/* The state of one rumor_samples_load. */
typedef struct {
    rumor_idx images, labels;
    uint8_t *all_labels;
    uint8_t *row;
} loader;

static bool resize(uint8_t **bytes, size_t size) {
    uint8_t *resized = realloc(*bytes, size);
    if (resized)
        *bytes = resized;
    return resized != NULL;
}

static rumor_status append(rumor_samples *set, const uint8_t *pixels, uint8_t label,
                           rumor_error *err) {
    size_t features = rumor_shape_features(&set->shape);
    if (set->count == set->capacity) {
        size_t most = rumor_min((uint64_t)MAX_SET_GIB << 30, SIZE_MAX) / features;
        if (set->count == most)
            return rumor_fail(err, RUMOR_BAD_INPUT,
                              "more than the limit of %d GiB of samples; keep a part with --shard",
                              MAX_SET_GIB);
        size_t capacity = rumor_clamp(2 * set->capacity, FIRST_BLOCK_BYTES / features + 1, most);
        if (!resize(&set->pixels, capacity * features) || !resize(&set->labels, capacity))
            return rumor_out_of_memory(err);
        set->capacity = capacity;
    }
    memcpy(set->pixels + set->count * features, pixels, features);
    set->labels[set->count++] = label;
    return RUMOR_OK;
}

static rumor_status read_labels(loader *from, rumor_error *err) {
    rumor_idx *file = &from->labels;
    do {
        size_t done = file->items_read;
        size_t next = rumor_min(rumor_max(2 * done, FIRST_BLOCK_BYTES), file->count);
        if (!resize(&from->all_labels, next))
            return rumor_out_of_memory(err);
        RUMOR_TRY(rumor_idx_read(file, from->all_labels + done, next - done, err));
    } while (file->items_read < file->count);
    return RUMOR_OK;
}

static rumor_status read_images(loader *from, const rumor_load *load, rumor_error *err) {
    size_t rows = from->images.count;
    rumor_shard shard;
    if (load->shard) {
        size_t held_out =
            load->hold_out ? rumor_min(rows / RUMOR_HOLD_OUT_ONE_IN, RUMOR_MOST_HELD_OUT) : 0;
        rumor_shard_plan(&shard, load->shard, from->all_labels, rows, held_out);
        load->train->shape = from->images.shape;
    }
    load->eval->shape = from->images.shape;
    if (!resize(&from->row, from->images.item_bytes))
        return rumor_out_of_memory(err);

    for (size_t i = 0; i < rows; i++) {
        RUMOR_TRY(rumor_idx_read(&from->images, from->row, 1, err));
        uint8_t label = from->all_labels[i];
        load->label_seen[label] = true;
        rumor_row_use use = load->shard ? rumor_shard_use(&shard, i, label) : RUMOR_ROW_EVAL;
        rumor_samples *set = use == RUMOR_ROW_TRAIN ? load->train : load->eval;
        if (use != RUMOR_ROW_SKIP && append(set, from->row, label, err) != RUMOR_OK)
            return rumor_wrap(err, "%s", from->images.path);
    }
    return RUMOR_OK;
}

static rumor_status read_pair(loader *from, const rumor_file_pair *files, const rumor_load *load,
                              rumor_error *err) {
    RUMOR_TRY(rumor_idx_open(&from->images, files->images, RUMOR_IDX_IMAGES, err));
    RUMOR_TRY(rumor_idx_open(&from->labels, files->labels, RUMOR_IDX_LABELS, err));
    if (from->images.count != from->labels.count)
        return rumor_fail(err, RUMOR_BAD_INPUT, "%s has %zu images, but %s has %zu labels",
                          files->images, from->images.count, files->labels, from->labels.count);
    RUMOR_TRY(read_labels(from, err));
    return read_images(from, load, err);
}

rumor_status rumor_samples_load(const rumor_file_pair *files, const rumor_load *load,
                                rumor_error *err) {
    loader from = {0};
    rumor_status status = read_pair(&from, files, load, err);
    rumor_idx_close(&from.images);
    rumor_idx_close(&from.labels);
    free(from.all_labels);
    free(from.row);
    return status;
}

void rumor_samples_free(rumor_samples *samples) {
    free(samples->pixels);
    free(samples->labels);
    *samples = (rumor_samples){0};
}

static uint64_t absorb(uint64_t digest, const uint8_t *bytes, size_t size) {
    uint64_t word;
    for (; size >= sizeof word; bytes += sizeof word, size -= sizeof word) {
        memcpy(&word, bytes, sizeof word);
        digest = rumor_mix(digest ^ word);
    }
    for (size_t i = 0; i < size; i++)
        digest = rumor_mix(digest ^ bytes[i]);
    return digest;
}

uint64_t rumor_samples_digest(const rumor_samples *samples) {
    size_t pixels = samples->count * rumor_shape_features(&samples->shape);
    uint64_t digest = absorb(rumor_mix(pixels), samples->pixels, pixels);
    return absorb(digest, samples->labels, samples->count);
}
