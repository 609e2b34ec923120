/* The layers that tell a transformer which token stands where. */
#include <math.h>

#include "model/layers/layers.h"

static rumor_embedding for_stretch(const void *state, const rumor_pass *pass, rumor_stretch part) {
    rumor_embedding op = *(const rumor_embedding *)state;
    op.rows = part.samples * part.length;
    op.length = part.length;
    op.past = pass->past;
    op.tokens.offset += part.first_row;
    op.y.offset += part.first_row * op.width;
    op.d_y.offset += part.first_row * op.width;
    return op;
}

static void embed(const void *state, rumor_device *device, const rumor_pass *pass) {
    for (rumor_stretch part = {0}; rumor_pass_advance(pass, &part);) {
        rumor_embedding op = for_stretch(state, pass, part);
        device->ops->embedding(device, &op);
    }
}

static void embed_back(const void *state, rumor_device *device, const rumor_pass *pass) {
    for (rumor_stretch part = {0}; rumor_pass_advance(pass, &part);) {
        rumor_embedding op = for_stretch(state, pass, part);
        if (op.d_words.memory)
            device->ops->embedding_back(device, &op);
    }
}

rumor_activations rumor_add_embedding(rumor_graph *graph, const char *name, rumor_buffer tokens,
                                      rumor_weight words, rumor_weight places, size_t width) {
    static const rumor_layer_kind kind = {
        .name = "embedding", .forward = embed, .backward = embed_back};
    rumor_activations y = rumor_graph_activations(graph, 1, 1, width, NULL);
    rumor_embedding op = {.width = width,
                          .tokens = tokens,
                          .words = words.values,
                          .places = places.values,
                          .y = y.values,
                          .d_y = y.gradient,
                          .d_words = words.gradient,
                          .d_places = places.gradient};
    return rumor_graph_layer(graph, &kind, name, &op, sizeof op, y);
}

typedef struct {
    rumor_transformer shape;
    rumor_activations x;
    rumor_buffer angles;
    bool fills_angles;
} rotation;

/* Radians for each place. */
static double plain_frequency(const rumor_transformer *shape, size_t index) {
    return pow(shape->rope, -2 * (double)index / (double)shape->head_dim);
}

/* Llama 3 slows the slow waves further, to reach beyond the context that it was first trained on,
 * and blends in between. */
double rumor_rope_slowdown(const rumor_transformer *shape, size_t index) {
    if (shape->rope_context == 0)
        return shape->rope_linear;
    double turns = (double)shape->rope_context * plain_frequency(shape, index) / (2 * M_PI);
    double kept =
        fmin(fmax((turns - shape->rope_low) / (shape->rope_high - shape->rope_low), 0), 1);
    return 1 / (kept + (1 - kept) / shape->rope_factor);
}

static rumor_status fill_angles(const void *state, rumor_device *device, const rumor_pass *pass,
                                rumor_error *err) {
    (void)err;
    const rotation *layer = state;
    if (!layer->fills_angles)
        return RUMOR_OK;
    size_t places = pass->past + pass->length, half = layer->shape.head_dim / 2;
    float *angles = device->ops->map(device, layer->angles, places * 2 * half);
    for (size_t j = 0; j < half; j++) {
        double step = plain_frequency(&layer->shape, j) / rumor_rope_slowdown(&layer->shape, j);
        for (size_t place = 0; place < places; place++) {
            angles[place * 2 * half + j] = (float)cos(step * (double)place);
            angles[place * 2 * half + half + j] = (float)sin(step * (double)place);
        }
    }
    return RUMOR_OK;
}

static void turn(const rotation *layer, rumor_device *device, const rumor_pass *pass,
                 bool backwards) {
    rumor_buffer x = backwards ? layer->x.gradient : layer->x.values;
    for (rumor_stretch part = {0}; rumor_pass_advance(pass, &part);) {
        rumor_rotation op = {.rows = part.samples * part.length,
                             .heads = layer->x.channels / layer->shape.head_dim,
                             .head_size = layer->shape.head_dim,
                             .length = part.length,
                             .past = pass->past,
                             .backwards = backwards,
                             .x = rumor_buffer_at(x, part.first_row * layer->x.channels),
                             .angles = layer->angles};
        device->ops->rotate(device, &op);
    }
}

static void rotate(const void *state, rumor_device *device, const rumor_pass *pass) {
    turn(state, device, pass, false);
}

static void rotate_back(const void *state, rumor_device *device, const rumor_pass *pass) {
    turn(state, device, pass, true);
}

rumor_activations rumor_add_rotation(rumor_graph *graph, const char *name, rumor_activations x,
                                     rumor_angles *angles) {
    static const rumor_layer_kind kind = {
        .name = "RoPE", .prepare = fill_angles, .forward = rotate, .backward = rotate_back};
    if (!angles->is_used)
        angles->values = rumor_graph_keep(graph, graph->context * angles->shape.head_dim);
    rotation layer = {angles->shape, x, angles->values, .fills_angles = !angles->is_used};
    angles->is_used = true;
    return rumor_graph_layer(graph, &kind, name, &layer, sizeof layer, x);
}
