/* The fully connected layer, y = activation(x W + x A B + bias + residual), where A and B are
 * LoRA's optional adapter.
 *
 * Matrices lie as [inputs, outputs], the transpose of PyTorch's. That way the forward matmul and
 * the gradient of W both run along the rows of their right operand, which is the fastest case. A
 * frozen matrix lies as in its file, so that it can be mapped from there. */
#include "model/layers/dense.h"

#include <math.h>

#include "base/text.h"
#include "base/util.h"
#include "model/layers/layers.h"

/* One matmul, y = x W, and both its gradients. */
typedef struct {
    rumor_activations x, y;
    rumor_weight weight;
    bool transposed; /* W lies as [outputs, inputs]. */
} matmul;

typedef struct {
    matmul main, down, up; /* The last two are the adapter. */
    bool adapted;
    rumor_weight bias;
    rumor_buffer residual, memo;
} dense;

static rumor_matmul matmul_forward(const matmul *p, const rumor_pass *pass, rumor_buffer addend) {
    return (rumor_matmul){.m = rumor_pass_rows(pass),
                          .n = p->y.channels,
                          .k = rumor_activations_size(p->x),
                          .a = p->x.values,
                          .b = p->weight.operand,
                          .b_transposed = p->transposed,
                          .c = p->y.values,
                          .addend = addend,
                          .fits_fp16 = pass->fits_fp16,
                          .approximate = pass->approximate};
}

static void forward(const void *state, rumor_device *device, const rumor_pass *pass) {
    const dense *layer = state;
    rumor_matmul main = matmul_forward(&layer->main, pass, layer->residual);
    if (layer->adapted) {
        rumor_matmul down = matmul_forward(&layer->down, pass, (rumor_buffer){0});
        rumor_matmul up = matmul_forward(&layer->up, pass, layer->residual);
        device->ops->matmul(device, &down);
        device->ops->matmul(device, &up);
        main.addend = main.c;
    }
    main.bias = layer->bias.operand;
    main.activation = layer->main.y.activation;
    main.memo = pass->training ? layer->memo : (rumor_buffer){0};
    device->ops->matmul(device, &main);
}

static void back_to_matrix(const matmul *p, rumor_device *device, const rumor_pass *pass) {
    size_t rows = rumor_pass_rows(pass), inputs = rumor_activations_size(p->x),
           outputs = p->y.channels;
    rumor_matmul d_weight = {.m = p->transposed ? outputs : inputs,
                             .n = p->transposed ? inputs : outputs,
                             .k = rows,
                             .a = p->transposed ? p->y.gradient : p->x.values,
                             .a_transposed = true,
                             .b = p->transposed ? p->x.values : p->y.gradient,
                             .c = p->weight.gradient,
                             .fits_fp16 = pass->fits_fp16,
                             .approximate = pass->approximate};
    if (pass->accumulates || !p->weight.replaced)
        d_weight.addend = d_weight.c;
    if (d_weight.c.memory)
        device->ops->matmul(device, &d_weight);
}

static void back_to_input(const matmul *p, rumor_device *device, const rumor_pass *pass) {
    rumor_matmul d_x = {.m = rumor_pass_rows(pass),
                        .n = rumor_activations_size(p->x),
                        .k = p->y.channels,
                        .a = p->y.gradient,
                        .b = p->weight.operand,
                        .b_transposed = !p->transposed,
                        .c = p->x.gradient,
                        .addend = p->x.adds ? p->x.gradient : (rumor_buffer){0},
                        .activation = p->x.activation,
                        .gate = p->x.gate,
                        .fits_fp16 = pass->fits_fp16,
                        .approximate = pass->approximate};
    if (d_x.c.memory)
        device->ops->matmul(device, &d_x);
}

static void matmul_backward(const matmul *p, rumor_device *device, const rumor_pass *pass) {
    back_to_matrix(p, device, pass);
    back_to_input(p, device, pass);
}

static void back_to_bias(const dense *layer, rumor_device *device, const rumor_pass *pass) {
    rumor_row_sum d_bias = {.rows = rumor_pass_rows(pass),
                            .columns = layer->main.y.channels,
                            .x = layer->main.y.gradient,
                            .sums = layer->bias.gradient};
    if (d_bias.sums.memory)
        device->ops->sum_rows(device, &d_bias);
}

static void backward(const void *state, rumor_device *device, const rumor_pass *pass) {
    const dense *layer = state;
    back_to_bias(layer, device, pass);
    if (layer->adapted) {
        matmul_backward(&layer->up, device, pass);
        matmul_backward(&layer->down, device, pass);
    }
    matmul_backward(&layer->main, device, pass);
}

static const rumor_layer_kind KIND = {.name = "dense", .forward = forward, .backward = backward};

bool rumor_dense_is_trained(const rumor_layer *layer, rumor_dense_sides *out) {
    const dense *state = layer->state;
    if (layer->kind != &KIND || !state->main.weight.gradient.memory)
        return false;
    *out = (rumor_dense_sides){state->main.x, state->main.y, state->bias.gradient.memory != NULL};
    return true;
}

void rumor_dense_back_to_input(const rumor_layer *layer, rumor_device *device,
                               const rumor_pass *pass) {
    back_to_input(&((const dense *)layer->state)->main, device, pass);
}

void rumor_dense_back_to_weights(const rumor_layer *layer, rumor_device *device,
                                 const rumor_pass *pass) {
    const dense *state = layer->state;
    back_to_bias(state, device, pass);
    back_to_matrix(&state->main, device, pass);
}

static rumor_parameter describe(const char *name, rumor_activations x, size_t outputs,
                                float spread) {
    size_t inputs = rumor_activations_size(x), pixels = x.height * x.width;
    rumor_parameter matrix = {.rank = 2,
                              .shape = {outputs, inputs},
                              .sizes = {outputs, x.channels, pixels},
                              .strides = {1, outputs, x.channels * outputs},
                              .spread = spread,
                              .role = RUMOR_MATRIX,
                              .rows = inputs,
                              .columns = outputs,
                              .outputs = outputs};
    rumor_text_append(matrix.name, sizeof matrix.name, "%s", name);
    return matrix;
}

/* B starts at zero, so the model starts as its base. */
static void adapt(rumor_graph *graph, const char *name, dense *layer, float spread) {
    rumor_activations x = layer->main.x,
                      low = rumor_graph_activations(graph, 1, 1, graph->lora, NULL);
    rumor_parameter a = describe("lora_A.weight", x, graph->lora, spread);
    rumor_parameter b = describe("lora_B.weight", low, layer->main.y.channels, 0);
    a.is_adapter = b.is_adapter = true;
    layer->adapted = true;
    layer->down = (matmul){.x = x, .y = low, .weight = rumor_graph_weight(graph, name, a)};
    layer->up =
        (matmul){.x = low, .y = layer->main.y, .weight = rumor_graph_weight(graph, name, b)};
    /* The main matmul adds its share of x's gradient last, and gates the sum. */
    layer->down.x.activation = RUMOR_IDENTITY;
    layer->down.x.gate = (rumor_buffer){0};
    layer->main.x.adds = true;
}

/* The loss turns a head's result into its gradient, which spares the largest array of all. */
static rumor_activations add_scores(rumor_graph *graph, size_t count) {
    rumor_buffer scores = rumor_graph_values(graph, count);
    return (rumor_activations){
        .height = 1, .width = 1, .channels = count, .values = scores, .gradient = scores};
}

rumor_activations rumor_add_dense(rumor_graph *graph, const char *name, rumor_activations x,
                                  rumor_dense_options options) {
    size_t inputs = rumor_activations_size(x), outputs = options.outputs;
    float usual = (float)(1 / sqrt((double)inputs));
    rumor_parameter matrix =
        describe("weight", x, outputs, options.spread > 0 ? options.spread : usual);
    if (options.saved_transposed)
        matrix.shape[0] = inputs, matrix.shape[1] = outputs, matrix.sizes[0] = 0;
    matrix.role = options.is_head ? RUMOR_PLAIN : RUMOR_MATRIX;
    bool as_saved = graph->freezes && x.height * x.width == 1;
    if (as_saved)
        matrix.sizes[0] = 0, matrix.use = RUMOR_AS_MATRIX;
    dense layer = {.main = {.x = x,
                            .weight = rumor_graph_weight(graph, name, matrix),
                            .transposed = as_saved && !options.saved_transposed}};
    if (options.bias)
        layer.bias = rumor_graph_weight(graph, name,
                                        (rumor_parameter){.name = "bias",
                                                          .rank = 1,
                                                          .shape = {outputs},
                                                          .spread = options.spread > 0 ? 0 : usual,
                                                          .role = RUMOR_PLAIN});

    rumor_activations y = options.is_head
                              ? add_scores(graph, outputs)
                              : rumor_graph_activations(graph, 1, 1, outputs, options.residual);
    y.activation = options.activation;
    if (y.activation == RUMOR_RELU)
        y.gate = y.values;
    if (y.activation == RUMOR_GELU && graph->training)
        y.gate = layer.memo = rumor_graph_values(graph, outputs);
    layer.main.y = y;
    if (options.residual)
        layer.residual = options.residual->values;
    if (graph->lora && !options.is_head)
        adapt(graph, name, &layer, usual);
    graph->row_flops += 2 * inputs * outputs;
    return rumor_graph_layer(graph, &KIND, name, &layer, sizeof layer, y);
}

/* Matmuls are far slower with an odd side, such as GPT-2's 50,257 words. So a head's table is taken
 * to be a few rows longer, and those are zeros or whatever weights follow it. The loss ignores
 * their logits and gives them a gradient of 0, so they add at most a rounding error to another. */
static size_t padded_vocabulary(size_t vocabulary) {
    return rumor_round_up(vocabulary, 64);
}

rumor_weight rumor_graph_words(rumor_graph *graph, const char *name, size_t vocabulary,
                               size_t width, bool is_head) {
    rumor_parameter table = {
        .name = "weight",
        .rank = 2,
        .shape = {vocabulary, width},
        .spread = RUMOR_TRANSFORMER_SPREAD,
        .role = RUMOR_PLAIN,
        .use = is_head ? RUMOR_AS_HEAD : RUMOR_AS_LOOKUP,
        .padding = is_head ? (padded_vocabulary(vocabulary) - vocabulary) * width : 0};
    return rumor_graph_weight(graph, name, table);
}

rumor_activations rumor_add_word_head(rumor_graph *graph, const char *name, rumor_activations x,
                                      rumor_weight words, size_t vocabulary) {
    size_t padded = padded_vocabulary(vocabulary), rows = graph->rows;
    graph->head.hidden = x;
    graph->rows = graph->head.rows = rumor_clamp(graph->most_logits / padded, 1, rows);
    graph->head.picked = rumor_graph_activations(graph, 1, 1, x.channels, NULL);
    dense layer = {.main = {.x = graph->head.picked,
                            .y = add_scores(graph, padded),
                            .weight = words,
                            .transposed = true}};
    graph->rows = rows;
    rumor_activations y = layer.main.y;
    y.channels = vocabulary;
    y.padding = padded - vocabulary;
    graph->row_flops += 2 * x.channels * vocabulary;
    return rumor_graph_layer(graph, &KIND, name, &layer, sizeof layer, y);
}
