/* The models that give one answer for a sample. */
#include "model/families/architectures.h"

enum { CNN_HIDDEN = 128, RESNET_STAGES = 3, RESNET_CHANNELS = 16 };

static rumor_activations add_head(rumor_graph *graph, const char *name, rumor_activations x,
                                  size_t outputs) {
    return rumor_add_dense(
        graph, name, x, (rumor_dense_options){.outputs = outputs, .bias = true, .is_head = true});
}

static rumor_activations add_mlp(rumor_graph *graph, rumor_activations x, const size_t *widths,
                                 size_t count, size_t outputs) {
    RUMOR_SET_PREFIX(graph, "layers.");
    for (size_t i = 0;; i++) {
        char name[32];
        snprintf(name, sizeof name, "%zu", i);
        if (i == count)
            return add_head(graph, name, x, outputs);
        rumor_dense_options hidden = {.outputs = widths[i], .bias = true, .activation = RUMOR_RELU};
        x = rumor_add_dense(graph, name, x, hidden);
        snprintf(name, sizeof name, "%zu.dropout", i);
        x = rumor_add_dropout(graph, name, x, NULL);
    }
}

static rumor_activations add_cnn(rumor_graph *graph, const rumor_spec *spec, rumor_activations x,
                                 size_t outputs) {
    for (size_t i = 0; i < spec->count; i++) {
        char name[32];
        snprintf(name, sizeof name, "convs.%zu", i);
        rumor_convolution shape = {
            .outputs = spec->sizes[i], .size = 3, .stride = 1, .pooled = true};
        x = rumor_add_convolution(graph, name, x, shape);
    }
    x = rumor_add_dropout(graph, "dropout", x, NULL);
    return add_mlp(graph, x, (const size_t[]){CNN_HIDDEN}, 1, outputs);
}

static rumor_activations add_residual_block(rumor_graph *graph, rumor_activations x,
                                            size_t channels) {
    rumor_convolution shape = {.outputs = channels, .size = 1, .stride = channels / x.channels};
    rumor_activations shortcut = x;
    if (shape.stride > 1) {
        shortcut = rumor_add_convolution(graph, "downsample.0", rumor_activations_shared(x), shape);
        shortcut = rumor_add_batch_norm(graph, "downsample.1", shortcut, false, NULL);
    } else {
        x = rumor_activations_shared(x);
    }
    rumor_block block = rumor_graph_begin_block(graph);
    shape.size = 3;
    x = rumor_add_convolution(graph, "conv1", x, shape);
    x = rumor_add_batch_norm(graph, "bn1", x, true, NULL);
    shape.stride = 1;
    x = rumor_add_convolution(graph, "conv2", x, shape);
    x = rumor_add_batch_norm(graph, "bn2", x, true, &shortcut);
    rumor_graph_end_block(graph, block);
    return x;
}

/* The network for small images of He et al. (arXiv 1512.03385), under torchvision's names. */
static rumor_activations add_resnet(rumor_graph *graph, size_t depth, rumor_activations x,
                                    size_t outputs) {
    rumor_convolution stem = {.outputs = RESNET_CHANNELS, .size = 3, .stride = 1};
    x = rumor_add_convolution(graph, "conv1", x, stem);
    x = rumor_add_batch_norm(graph, "bn1", x, true, NULL);
    for (unsigned stage = 0; stage < RESNET_STAGES; stage++)
        for (unsigned i = 0; i < (depth - 2) / (2 * RESNET_STAGES); i++) {
            RUMOR_SET_PREFIX(graph, "layer%u.%u.", stage + 1, i);
            x = add_residual_block(graph, x, (size_t)RESNET_CHANNELS << stage);
        }
    graph->prefix[0] = '\0';
    x = rumor_add_average(graph, "avgpool", x);
    return add_head(graph, "fc", rumor_add_dropout(graph, "dropout", x, NULL), outputs);
}

rumor_activations rumor_add_classifier(rumor_graph *graph, const rumor_spec *spec,
                                       rumor_activations x, size_t outputs) {
    if (rumor_spec_is_pretrained_resnet(spec))
        return rumor_add_pretrained_resnet(graph, spec, x, outputs);
    if (spec->family == RUMOR_CNN)
        return add_cnn(graph, spec, x, outputs);
    if (spec->family == RUMOR_RESNET)
        return add_resnet(graph, spec->sizes[0], x, outputs);
    return add_mlp(graph, x, spec->sizes, spec->count, outputs);
}
