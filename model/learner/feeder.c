#include "model/learner/feeder.h"

#include <stdlib.h>
#include <string.h>

#include "base/random.h"
#include "base/util.h"
#include "model/learner/augment.h"

#define BAD(...) rumor_fail(err, RUMOR_BAD_INPUT, __VA_ARGS__)

/* As PyTorch's users save arrays. Of the two outer sides, the shorter is the channels. */
static bool has_channels_first(const rumor_shape *shape) {
    return shape->rank == 3 && shape->sizes[0] < shape->sizes[2] &&
           shape->sizes[0] < shape->sizes[1];
}

static rumor_status fit_images(rumor_design *design, const rumor_schema *schema, rumor_error *err) {
    const rumor_shape *shape = &schema->shape;
    if (shape->rank < 2)
        return BAD("the model takes images, but a sample is a row of %zu values; try mlp:256,128",
                   shape->sizes[0]);
    bool first = has_channels_first(shape);
    design->height = shape->sizes[first];
    design->width = shape->sizes[first + 1];
    design->channels = shape->rank == 2 ? 1 : shape->sizes[first ? 0 : 2];
    if (rumor_spec_is_pretrained_resnet(&design->spec) &&
        (design->channels != 3 || schema->input != RUMOR_INPUT_PIXELS))
        return BAD("a pretrained ResNet takes image files, or arrays of bytes with three channels");
    if (design->spec.family == RUMOR_CNN &&
        rumor_min(design->height, design->width) >> design->spec.count == 0)
        return BAD("images of %zux%zu are too small to be halved %zu times", design->height,
                   design->width, design->spec.count);
    return RUMOR_OK;
}

static rumor_status fit_tokens(rumor_design *design, const rumor_schema *schema, rumor_error *err) {
    const rumor_transformer *t = &design->spec.transformer;
    design->channels = 1;
    design->length = schema->shape.sizes[0];
    design->outputs = t->vocab ? t->vocab : schema->vocabulary;
    if (design->length > t->context)
        return BAD("sequences of %zu tokens are longer than the model's context of %zu",
                   design->length, t->context);
    if (schema->vocabulary > design->outputs)
        return BAD("the data needs a vocabulary of %zu, but the model has %zu", schema->vocabulary,
                   design->outputs);
    return RUMOR_OK;
}

rumor_status rumor_design_fit(rumor_design *design, const rumor_schema *schema, rumor_error *err) {
    design->input = schema->input;
    design->height = design->width = design->length = 1;
    design->channels = rumor_shape_features(&schema->shape);
    design->outputs = schema->classes.count;
    bool is_text = schema->input == RUMOR_INPUT_TOKENS;
    if (is_text != rumor_spec_is_language(&design->spec))
        return is_text ? BAD("the data is text, which needs a language model, such as gpt or llama")
                       : BAD("a language model needs text or tokens as its data");
    if (is_text)
        return fit_tokens(design, schema, err);
    return rumor_spec_is_visual(&design->spec) ? fit_images(design, schema, err) : RUMOR_OK;
}

static size_t image_values(const rumor_design *design) {
    return design->height * design->width * design->channels;
}

static size_t value_bytes(const rumor_design *design) {
    return design->input == RUMOR_INPUT_PIXELS ? 1 : sizeof(float);
}

rumor_status rumor_feeder_alloc(rumor_feeder *feeder, const rumor_design *design,
                                const rumor_schema *schema, unsigned augment, rumor_error *err) {
    bool is_visual = rumor_spec_is_visual(&design->spec);
    *feeder = (rumor_feeder){.design = design,
                             .channels_first = is_visual && has_channels_first(&schema->shape),
                             .augment = augment};
    if (augment && !is_visual)
        return BAD("--augment is for the models cnn and resnet");
    rumor_batch *batch = &feeder->batch;
    size_t rows = design->samples * design->length;
    if (!(feeder->lengths = calloc(rows, sizeof *feeder->lengths)))
        return rumor_out_of_memory(err);
    if (design->input == RUMOR_INPUT_TOKENS)
        batch->tokens = calloc(rows, sizeof *batch->tokens);
    else if (design->input == RUMOR_INPUT_PIXELS)
        batch->pixels = calloc(rows, sizeof *batch->pixels);
    else
        batch->values = calloc(rows * image_values(design), sizeof *batch->values);
    if (design->outputs == 0)
        batch->targets = calloc(rows, sizeof *batch->targets);
    else
        batch->classes = calloc(rows, sizeof *batch->classes);
    bool changes = augment || feeder->channels_first;
    if (changes)
        feeder->images = calloc(rows * image_values(design), value_bytes(design));
    bool whole = (batch->tokens || batch->pixels || batch->values) &&
                 (batch->targets || batch->classes) && (feeder->images || !changes);
    return whole ? RUMOR_OK : rumor_out_of_memory(err);
}

void rumor_feeder_release(rumor_feeder *feeder) {
    free(feeder->batch.tokens);
    free(feeder->batch.pixels);
    free(feeder->batch.values);
    free(feeder->batch.classes);
    free(feeder->batch.targets);
    free(feeder->lengths);
    free(feeder->images);
}

static const rumor_batch *arrange(rumor_feeder *feeder, unsigned augment, uint64_t random_seed) {
    rumor_batch *batch = &feeder->batch;
    size_t values = image_values(feeder->design), bytes = values * value_bytes(feeder->design);
    const rumor_design *d = feeder->design;
    rumor_image_form form = {d->height, d->width, d->channels, feeder->channels_first,
                             .has_bytes = d->input == RUMOR_INPUT_PIXELS};
    for (size_t i = 0; (augment || feeder->channels_first) && i < batch->count; i++) {
        uint8_t *image = (uint8_t *)feeder->images + i * bytes;
        const void *from =
            batch->pixels ? (const void *)batch->pixels[i] : batch->values + i * values;
        rumor_augment(&form, augment, rumor_mix(random_seed + i), from, image);
        if (batch->pixels)
            batch->pixels[i] = image;
        else
            memcpy(batch->values + i * values, image, bytes);
    }
    return batch;
}

/* Conversations lie end to end, so more than the design's samples may fit. */
static size_t count_fitting(const rumor_design *design, const rumor_data *data, rumor_cursor cursor,
                            size_t most) {
    if (!rumor_data_is_chat(data))
        return rumor_min(most, design->samples);
    size_t count = 0;
    for (size_t rows = 0; count < most; count++) {
        rows += rumor_data_train_extent(data, cursor.random_seed, cursor.position + count).tokens;
        if (rows > design->samples * design->length)
            break;
    }
    return count;
}

const rumor_batch *rumor_feeder_train(rumor_feeder *feeder, const rumor_data *data,
                                      rumor_cursor *cursor, size_t count) {
    uint64_t position = cursor->position;
    feeder->batch.count = count = count_fitting(feeder->design, data, *cursor, count);
    feeder->batch.lengths = rumor_data_is_chat(data) ? feeder->lengths : NULL;
    rumor_data_train_batch(data, cursor->random_seed, position, &feeder->batch);
    cursor->position += count;
    return arrange(feeder, feeder->augment, rumor_mix(~cursor->random_seed) + position);
}

const rumor_batch *rumor_feeder_eval(rumor_feeder *feeder, const rumor_data *data, size_t first,
                                     size_t count) {
    feeder->batch.count = count;
    feeder->batch.lengths = rumor_data_is_chat(data) ? feeder->lengths : NULL;
    rumor_data_eval_batch(data, first, &feeder->batch);
    return arrange(feeder, 0, 0);
}

const rumor_batch *rumor_feeder_rows(rumor_feeder *feeder, const rumor_data *data,
                                     const uint32_t *indices, size_t count) {
    feeder->batch.count = count;
    rumor_data_train_rows(data, indices, &feeder->batch);
    return arrange(feeder, 0, 0);
}

const rumor_batch *rumor_feeder_add_sequences(rumor_feeder *feeder, const rumor_data *data,
                                              size_t first, size_t count) {
    rumor_batch *batch = &feeder->batch;
    size_t filled = batch->count * feeder->design->length;
    rumor_batch more = {
        .count = count, .tokens = batch->tokens + filled, .classes = batch->classes + filled};
    rumor_data_eval_batch(data, first, &more);
    batch->count += count;
    return batch;
}
