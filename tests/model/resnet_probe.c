/* resnet_probe DEVICE DIR HEIGHT WIDTH SAMPLES OUT
 *
 * Runs the ResNet in DIR, with the head that it came with, on images whose bytes are on standard
 * input. Writes the logits as raw floats, and to OUT the gradients of half their squares' sum. */
#include <stdlib.h>

#include "model/hub/config.h"
#include "model/hub/weights.h"
#include "model/learner/base.h"
#include "model/learner/state.h"

enum { MOST_SAMPLES = 16 };

static rumor_error err;

static void require(rumor_status status) {
    if (status == RUMOR_OK)
        return;
    fprintf(stderr, "resnet_probe: %s\n", err.message);
    exit((int)status);
}

static rumor_design design_of(const char *model, rumor_hub_weights *weights, char **sizes) {
    rumor_design design = {.input = RUMOR_INPUT_PIXELS,
                           .height = strtoul(sizes[0], NULL, 10),
                           .width = strtoul(sizes[1], NULL, 10),
                           .channels = 3,
                           .samples = strtoul(sizes[2], NULL, 10),
                           .length = 1,
                           .training = true};
    require(rumor_spec_parse(model, &design.spec, &err));
    const char *bias = design.spec.family == RUMOR_TIMM_RESNET ? "fc.bias" : "classifier.1.bias";
    design.outputs = rumor_hub_weights_find(weights, bias)->shape[0];
    return design;
}

static void load_images(rumor_network *network, const rumor_pass *pass) {
    size_t size = rumor_activations_size(network->x);
    uint8_t *bytes = malloc(pass->samples * size);
    const uint8_t *images[MOST_SAMPLES];
    if (!bytes || pass->samples > MOST_SAMPLES ||
        fread(bytes, size, pass->samples, stdin) != pass->samples)
        require(rumor_fail(&err, RUMOR_BAD_INPUT, "cannot read the images"));
    for (size_t i = 0; i < pass->samples; i++)
        images[i] = bytes + i * size;
    rumor_network_load(network, &(rumor_batch){.count = pass->samples, .pixels = images}, pass);
    free(bytes);
}

/* In place of the weights, so that they get PyTorch's names and layouts. */
static void save_gradients(rumor_network *network, const char *path) {
    size_t count = network->trainable;
    const float *gradients = rumor_device_view(network->device, network->graph.gradients, count);
    memcpy(rumor_network_weights(network), gradients, count * sizeof *gradients);
    rumor_snapshot *snapshot = rumor_state_snapshot((rumor_state){.network = network});
    json_t *metadata = json_object();
    FILE *file = fopen(path, "wbe");
    if (!snapshot || !file)
        require(rumor_fail(&err, RUMOR_FAILED, "cannot write %s", path));
    require(rumor_safetensors_write(file, snapshot->tensors, snapshot->count, metadata, &err));
    fclose(file);
    json_decref(metadata);
    free(snapshot);
}

int main(int argc, char **argv) {
    if (argc != 7)
        require(rumor_fail(&err, RUMOR_BAD_INPUT, "see the usage at the top of resnet_probe.c"));
    static rumor_hub_files files;
    rumor_hub_config config;
    rumor_hub_weights *weights;
    require(rumor_hub_list(argv[2], &files, &err));
    require(rumor_hub_config_read(argv[2], &files, &config, &err));
    require(rumor_hub_weights_open(argv[2], &files, &weights, &err));
    rumor_design design = design_of(config.model, weights, argv + 3);

    rumor_device *device;
    rumor_device_choice choice;
    rumor_network network;
    require(
        rumor_device_open(argv[1], &(rumor_device_config){.threads = 2}, &device, &choice, &err));
    require(rumor_network_graph(&network, &design, &err));
    require(rumor_network_alloc(&network, device, &err));
    for (size_t i = 0; i < network.graph.parameter_count; i++)
        network.graph.parameters[i].is_new = false;
    require(rumor_load_base(&network, rumor_hub_weights_find, weights, &err));

    rumor_pass pass = {.samples = design.samples, .length = 1, .training = true};
    size_t logits = design.samples * design.outputs;
    load_images(&network, &pass);
    rumor_network_forward(&network, &pass);
    fwrite(rumor_device_view(device, network.y.values, logits), sizeof(float), logits, stdout);
    rumor_network_backward(&network, &pass); /* The logits lie where their gradient is read. */
    save_gradients(&network, argv[6]);
    require(device->ops->check ? device->ops->check(device, &err) : RUMOR_OK);

    rumor_network_release(&network);
    device->ops->close(device);
    rumor_hub_weights_close(weights);
    return EXIT_SUCCESS;
}
