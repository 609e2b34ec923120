/* ImageNet's ResNet-18, 34 and 50 (He et al., arXiv 1512.03385), under timm's names or those of
 * transformers. A bottleneck strides in its 3x3 convolution, as in both.
 *
 * Batch norm keeps the pretrained statistics. A batch's own would depend on the classes that its
 * site has, and the shared model would then fit none of the sites' gradients. */
#include "model/families/architectures.h"

enum { STAGES = 4, STEM_CHANNELS = 64, EXPANSION = 4, SHORTCUT = 3, STEM = 4 };

/* A head that starts near zero sends no noise into the pretrained layers. */
static const float HEAD_SPREAD = 1e-3F;

typedef struct {
    const char *head;
    const char *units[STEM + 1][2]; /* Each a convolution and its batch norm. */
} naming;

static const naming TIMM = {"fc",
                            {{"conv1", "bn1"},
                             {"conv2", "bn2"},
                             {"conv3", "bn3"},
                             {"downsample.0", "downsample.1"},
                             {"conv1", "bn1"}}};

static const naming TRANSFORMERS = {
    "classifier.1",
    {{"layer.0.convolution", "layer.0.normalization"},
     {"layer.1.convolution", "layer.1.normalization"},
     {"layer.2.convolution", "layer.2.normalization"},
     {"shortcut.convolution", "shortcut.normalization"},
     {"resnet.embedder.embedder.convolution", "resnet.embedder.embedder.normalization"}}};

static rumor_activations add_unit(rumor_graph *graph, const naming *names, size_t unit,
                                  rumor_activations x, rumor_convolution shape,
                                  const rumor_activations *residual) {
    shape.is_large = true;
    x = rumor_add_convolution(graph, names->units[unit][0], x, shape);
    return rumor_add_batch_norm(graph, names->units[unit][1], x, unit != SHORTCUT, residual);
}

static rumor_convolution filters(size_t outputs, size_t size, size_t stride) {
    return (rumor_convolution){.outputs = outputs, .size = size, .stride = stride};
}

static rumor_activations add_block(rumor_graph *graph, const naming *names, rumor_activations x,
                                   size_t width, size_t stride, bool is_bottleneck) {
    size_t outputs = is_bottleneck ? EXPANSION * width : width;
    rumor_activations shortcut = x;
    if (outputs != x.channels)
        shortcut = add_unit(graph, names, SHORTCUT, rumor_activations_shared(x),
                            filters(outputs, 1, stride), NULL);
    else
        x = rumor_activations_shared(x);
    rumor_block block = rumor_graph_begin_block(graph);
    size_t unit = 0;
    if (is_bottleneck)
        x = add_unit(graph, names, unit++, x, filters(width, 1, 1), NULL);
    x = add_unit(graph, names, unit++, x, filters(width, 3, stride), NULL);
    x = add_unit(graph, names, unit, x, filters(outputs, is_bottleneck ? 1 : 3, 1), &shortcut);
    rumor_graph_end_block(graph, block);
    return x;
}

static rumor_activations add_backbone(rumor_graph *graph, const rumor_spec *spec,
                                      const naming *names, rumor_activations x) {
    static const unsigned shallow[STAGES] = {2, 2, 2, 2}, deep[STAGES] = {3, 4, 6, 3};
    size_t depth = spec->sizes[0];
    x = rumor_add_standardization(graph, "normalize", x, spec->mean, spec->std);
    x = add_unit(graph, names, STEM, x, filters(STEM_CHANNELS, 7, 2), NULL);
    x = rumor_add_max_pool(graph, "maxpool", x);
    for (unsigned stage = 0; stage < STAGES; stage++)
        for (unsigned i = 0; i < (depth == 18 ? shallow : deep)[stage]; i++) {
            if (names == &TIMM)
                RUMOR_SET_PREFIX(graph, "layer%u.%u.", stage + 1, i);
            else
                RUMOR_SET_PREFIX(graph, "resnet.encoder.stages.%u.layers.%u.", stage, i);
            x = add_block(graph, names, x, (size_t)STEM_CHANNELS << stage, stage && !i ? 2 : 1,
                          depth == 50);
        }
    graph->prefix[0] = '\0';
    return rumor_add_average(graph, "avgpool", x);
}

rumor_activations rumor_add_pretrained_resnet(rumor_graph *graph, const rumor_spec *spec,
                                              rumor_activations x, size_t outputs) {
    const naming *names = spec->family == RUMOR_TIMM_RESNET ? &TIMM : &TRANSFORMERS;
    bool training = graph->training;
    graph->keeps_statistics = true;
    graph->training &= !graph->freezes; /* No gradient goes back into a frozen backbone. */
    x = add_backbone(graph, spec, names, x);
    graph->training = training;
    graph->freezes = false;
    graph->is_new = true;
    rumor_dense_options head = {
        .outputs = outputs, .bias = true, .spread = HEAD_SPREAD, .is_head = true};
    return rumor_add_dense(graph, names->head, rumor_add_dropout(graph, "dropout", x, NULL), head);
}
