/* A language model's logits would be by far its largest array, and in a conversation most have no
 * target. So its head takes only the rows that have one, some at a time, and goes forward and back
 * over each lot before the next. */
#include "model/families/loss.h"

#include "base/util.h"

const float *rumor_network_outputs(rumor_network *network, size_t rows) {
    return rumor_device_view(network->device, network->y.values, rows * network->y.channels);
}

static void copy(const rumor_network *network, size_t rows, rumor_buffer from, size_t from_row,
                 rumor_buffer to, size_t to_row) {
    size_t width = network->graph.head.hidden.channels;
    rumor_row_copy op = {1, rows * width, rows * width, rumor_buffer_at(from, from_row * width),
                         rumor_buffer_at(to, to_row * width)};
    network->device->ops->copy_rows(network->device, &op);
}

static const rumor_layer *head_of(const rumor_network *network) {
    return &network->graph.layers[network->graph.layer_count - 1];
}

const float *rumor_network_logits(rumor_network *network, size_t row) {
    const rumor_layer *head = head_of(network);
    copy(network, 1, network->graph.head.hidden.values, row, network->graph.head.picked.values, 0);
    head->kind->forward(head->state, network->device, &(rumor_pass){.samples = 1, .length = 1});
    return rumor_network_outputs(network, 1);
}

/* Of `rows` of the scored rows, from `first` on, whose logits are in y. */
static void cross_entropy(rumor_network *network, size_t first, size_t rows, bool training,
                          double share) {
    rumor_cross_entropy op = {.rows = rows,
                              .classes = network->y.channels,
                              .padding = network->y.padding,
                              .share = (float)(share / (double)network->scored),
                              .logits = network->y.values,
                              .targets = rumor_buffer_at(network->targets, first),
                              .losses = rumor_buffer_at(network->losses, first),
                              .hits = rumor_buffer_at(network->hits, first),
                              .d_logits = training ? network->y.gradient : (rumor_buffer){0}};
    network->device->ops->cross_entropy(network->device, &op);
}

/* Gathers the next `count` rows with a target, from `row` on, or scatters their gradients back.
 * Returns the row after the last. */
static size_t move_rows(const rumor_network *network, const uint32_t *targets, size_t row,
                        size_t count, bool backwards) {
    const rumor_activations *hidden = &network->graph.head.hidden;
    const rumor_activations *picked = &network->graph.head.picked;
    for (size_t done = 0, run; done < count; done += run, row += run) {
        while (targets[row] == RUMOR_NO_TARGET)
            row++;
        for (run = 1; done + run < count && targets[row + run] != RUMOR_NO_TARGET;)
            run++;
        if (backwards)
            copy(network, run, picked->gradient, done, hidden->gradient, row);
        else
            copy(network, run, hidden->values, row, picked->values, done);
    }
    return row;
}

static void language_loss(rumor_network *network, const uint32_t *targets, const rumor_pass *pass,
                          double share) {
    rumor_device *device = network->device;
    const rumor_graph *graph = &network->graph;
    const rumor_layer *head = head_of(network);
    size_t rows = rumor_pass_rows(pass), scored = 0;
    for (size_t i = 0; i < rows; i++)
        if (targets[i] != RUMOR_NO_TARGET)
            network->picked_targets[scored++] = targets[i];
    network->scored = scored;
    device->ops->load_indices(device, scored, network->picked_targets, network->targets);
    if (pass->training && scored < rows)
        device->ops->zero(device, rows * graph->head.hidden.channels, graph->head.hidden.gradient);

    rumor_pass lot = {.samples = 1,
                      .training = pass->training,
                      .fits_fp16 = pass->fits_fp16,
                      .approximate = pass->approximate};
    for (size_t done = 0, row = 0; done < scored; done += lot.length) {
        size_t left = scored - done, first_row = row;
        lot.length = rumor_divide_up(left, rumor_divide_up(left, graph->head.rows));
        row = move_rows(network, targets, first_row, lot.length, false);
        head->kind->forward(head->state, device, &lot);
        cross_entropy(network, done, lot.length, pass->training, share);
        if (!pass->training)
            continue;
        head->kind->backward(head->state, device, &lot);
        move_rows(network, targets, first_row, lot.length, true);
    }
}

static void squared_error(rumor_network *network, const float *targets, bool training,
                          double share) {
    rumor_device *device = network->device;
    rumor_squared_error op = {.rows = network->scored,
                              .share = (float)(share / (double)network->scored),
                              .outputs = network->y.values,
                              .targets = network->targets,
                              .losses = network->losses,
                              .d_outputs = training ? network->y.gradient : (rumor_buffer){0}};
    device->ops->load_values(device, op.rows, targets, network->targets);
    device->ops->squared_error(device, &op);
}

void rumor_network_loss(rumor_network *network, const rumor_batch *batch, const rumor_pass *pass,
                        double share) {
    rumor_device *device = network->device;
    if (pass->training && !pass->accumulates && network->counts[RUMOR_PLAIN] > 0)
        device->ops->zero(device, network->counts[RUMOR_PLAIN],
                          rumor_buffer_at(network->graph.gradients, network->counts[RUMOR_MATRIX]));
    network->scored = pass->samples;
    if (network->design.input == RUMOR_INPUT_TOKENS) {
        language_loss(network, batch->classes, pass, share);
    } else if (network->design.outputs == 0) {
        squared_error(network, batch->targets, pass->training, share);
    } else {
        device->ops->load_indices(device, pass->samples, batch->classes, network->targets);
        cross_entropy(network, 0, pass->samples, pass->training, share);
    }
}

rumor_score rumor_network_score(rumor_network *network, const rumor_pass *pass) {
    rumor_device *device = network->device;
    rumor_score score = {.rows = network->scored};
    const float *losses = rumor_device_view(device, network->losses, score.rows);
    for (size_t i = 0; i < score.rows; i++)
        score.loss += losses[i];
    const float *hits =
        pass->training ? NULL : rumor_device_view(device, network->hits, score.rows);
    for (size_t i = 0; hits && i < score.rows; i++)
        score.hits += hits[i] != 0;
    return score;
}

static void add_up(rumor_network *network, rumor_buffer x, size_t place) {
    rumor_row_sum sum = {network->scored, 1, x, rumor_buffer_at(network->total, place)};
    network->device->ops->sum_rows(network->device, &sum);
}

void rumor_network_fetch_score(rumor_network *network, float out[2]) {
    rumor_device *device = network->device;
    device->ops->zero(device, 2, network->total);
    add_up(network, network->losses, 0);
    add_up(network, network->hits, 1);
    device->ops->fetch(device, network->total, 2, out);
}

void rumor_network_add_losses(rumor_network *network, const rumor_pass *pass) {
    if (!pass->accumulates)
        network->device->ops->zero(network->device, 1, network->total);
    add_up(network, network->losses, 0);
}
