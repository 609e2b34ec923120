/* Drives a device for the Python tests, which judge what it prints.
 *     gpu_probe accepts OFFSET
 *     gpu_probe access DEVICE DATA MODEL OPTIMIZER PIECE
 *     gpu_probe check DEVICE [full-size]
 *     gpu_probe compile CAPABILITY FILE
 *     gpu_probe evaluate DEVICE TEXT MODEL CONTEXT
 *     gpu_probe memory DEVICE
 *     gpu_probe train DEVICE DATA MODEL OPTIMIZER STEPS LORA */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "model/compute/gpu/cuda/cuda.h"
#include "model/data/data.h"
#include "tests/model/fixtures.h"

/* Ends the process with the error's message and code, as `rumor` would. */
static void must(rumor_status status, const rumor_error *err) {
    if (status != RUMOR_OK) {
        fprintf(stderr, "%s\n", err->message);
        exit((int)status);
    }
}

static void print_comparison(void *context, const rumor_comparison *c) {
    (void)context;
    printf("%s\t%s\t%s\t%.2e\t%.0e\n", c->passed ? "ok" : "FAILED", c->operation, c->shape,
           c->error, c->limit);
}

/* Whether CLBlast is given a matmul of 4 x 4 matrices, with each in turn that far into a buffer.
 */
static int accepts(uint64_t offset) {
    for (size_t far = RUMOR_A; far <= RUMOR_C; far++) {
        rumor_command command = {RUMOR_LIBRARY_MATMUL, .matmul = {.m = 4, .n = 4, .k = 4}};
        command.arrays[far].place = 2 * offset;
        puts(rumor_opencl_driver.accepts(NULL, &command) ? "yes" : "no");
    }
    return 0;
}

static int compile(int capability, const char *path) {
    rumor_error err;
    rumor_cuda_image image;
    must(rumor_cuda_compile((rumor_cuda_versions){13000, capability}, &image, &err), &err);
    FILE *file = fopen(path, "we");
    REQUIRE(file && fwrite(image.bytes, image.size, 1, file) == 1);
    free(image.bytes);
    return fclose(file);
}

/* Transfers that take more submissions than there are slots, maps that overlap, and a convolution
 * whose patches are made in slices. */
static int memory(const char *name) {
    enum { COUNT = 10 << 20, SIDE = 1400, PIXELS = SIDE * SIDE };
    rumor_error err;
    rumor_device *device;
    rumor_device_choice choice;
    rumor_buffer x, y, filter;
    must(rumor_device_open(name, &(rumor_device_config){0}, &device, &choice, &err), &err);
    const rumor_backend *ops = device->ops;
    must(ops->alloc(device, COUNT, &x, &err), &err);
    must(ops->alloc(device, COUNT, &y, &err), &err);
    must(ops->alloc(device, 9, &filter, &err), &err);

    float *middle = ops->map(device, rumor_buffer_at(x, 100), 10);
    middle[0] = -7;
    float *all = ops->map(device, x, COUNT);
    REQUIRE(all[100] == -7 && all[COUNT - 1] == 0);
    for (size_t i = 0; i < COUNT; i++)
        all[i] = (float)i;
    middle[1] = -1;
    ops->blend(device, &(rumor_blend){COUNT, 1, 1, x, x, y});
    const float *doubled = ops->view(device, y, COUNT);
    for (size_t i = 0; i < COUNT; i++)
        REQUIRE(doubled[i] == (i == 101 ? -2 : 2 * (float)i));

    ops->map(device, filter, 9)[4] = 3;
    ops->convolution(device,
                     &(rumor_convolution){2, SIDE, SIDE, 1, 1, 3, 1, x, y, .weight = filter});
    const float *tripled = ops->view(device, y, 2 * PIXELS + 1);
    for (size_t i = 102; i <= 2 * PIXELS; i++)
        REQUIRE(fabsf(tripled[i] / (float)i - (i < 2 * PIXELS ? 3.0F : 2.0F)) < 0.01F); /* TF32. */

    must(ops->check(device, &err), &err);
    ops->release(device, x);
    ops->release(device, y);
    ops->release(device, filter);
    ops->close(device);
    return 0;
}

static const rumor_tensor *find(void *snapshot, const char *name) {
    const rumor_snapshot *all = snapshot;
    for (size_t i = 0; i < all->count; i++)
        if (strcmp(all->tensors[i].name, name) == 0)
            return &all->tensors[i];
    return NULL;
}

/* Its base is the random start of the whole model. */
static rumor_learner *make(const rumor_data *data, rumor_learner_config config) {
    rumor_error err;
    rumor_learner *learner,
        *base = new_learner(data, (rumor_learner_config){.model = config.model, .device = "cpu"});
    json_t *schema = rumor_data_schema(data);
    config.schema = schema;
    must(rumor_learner_new(&config, &learner, &err), &err);
    json_decref(schema);
    rumor_learner_initialize(learner, 2);
    rumor_snapshot *weights = rumor_learner_snapshot(base, RUMOR_STATE_WEIGHTS);
    must(rumor_learner_load_base(learner, find, weights, &err), &err);
    free(weights);
    rumor_learner_free(base);
    return learner;
}

static void print_logits(const rumor_data *data, rumor_learner_config config) {
    config.optimizer = NULL;
    config.generating = true;
    rumor_learner *learner = make(data, config);
    const uint32_t tokens[] = {'r', 'u', 'm', 'o', 'r'};
    rumor_learner_next(learner, tokens, 4, 0);
    const float *logits = rumor_learner_next(learner, tokens + 4, 1, 4);
    for (size_t i = 0; i < rumor_data_job(data)->vocabulary; i++)
        printf("logit\t%.9g\n", (double)logits[i]);
    rumor_learner_free(learner);
}

static rumor_data *open_with_context(const char *path, size_t context) {
    rumor_error err;
    rumor_data *data;
    must(rumor_data_open(&(rumor_data_config){.path = path}, &data, &err), &err);
    rumor_data_set_language(data, &(rumor_language){.context = context, .end_of_text = -1});
    json_t *schema = rumor_data_schema(data);
    must(rumor_data_bind(data, schema, &err), &err);
    json_decref(schema);
    return data;
}

/* The rate changes at each step, and some steps are short, or take two passes. */
static int train_on(char **argv) {
    enum { BATCH = 4 };
    rumor_data *data = open_with_context(argv[1], 20);
    bool text = rumor_data_is_text(data);
    rumor_learner_config config = {
        .device = argv[0],
        .model = argv[2],
        .optimizer = argv[3],
        .batch = BATCH,
        .threads = 1,
        .recipe = {.lora = (unsigned)strtoul(argv[5], NULL, 10), .dropout = 0.1, .clip = 1}};
    rumor_learner *learner = make(data, config);
    printf("details\t%s\nreason\t%s\nwarning\t%s\n", rumor_learner_details(learner),
           rumor_learner_choice(learner)->reason, rumor_learner_choice(learner)->warning);
    rumor_cursor cursor = {0};
    long steps = strtol(argv[4], NULL, 10);
    for (long step = 0; step < steps; step++) {
        size_t count = step == 2 ? BATCH - 1 : step == 4 ? 2 * BATCH : BATCH;
        float lr = 0.01F * (float)(steps - step) / (float)steps;
        printf("loss\t%.9g\n", (double)rumor_learner_step(learner, data, &cursor, count, lr));
    }
    rumor_error err;
    must(rumor_learner_check(learner, &err), &err);
    if (steps > 0)
        printf("eval\t%.9g\n", rumor_learner_evaluate_some(learner, data, 1).loss);
    rumor_learner_free(learner);
    if (text && !config.recipe.lora)
        print_logits(data, config);
    rumor_data_close(data);
    return 0;
}

static int evaluate(char **argv) {
    rumor_data *data = open_with_context(argv[1], strtoul(argv[3], NULL, 10));
    rumor_learner *learner =
        make(data, (rumor_learner_config){
                       .device = argv[0], .model = argv[2], .optimizer = "sgd", .batch = 4});
    printf("%.9g\n", rumor_learner_evaluate(learner, data).loss);
    rumor_learner_free(learner);
    rumor_data_close(data);
    return 0;
}

/* Prints |a - b| / |b|. */
static void print_difference(const char *name, rumor_learner *a, rumor_learner *b,
                             rumor_learner_array array, size_t piece) {
    float *ours = read_array(a, array, piece), *theirs = read_array(b, array, piece);
    double distance = 0, norm = 0;
    for (size_t i = 0; i < array_size(a, array); i++) {
        distance = hypot(distance, (double)ours[i] - theirs[i]);
        norm = hypot(norm, theirs[i]);
    }
    printf("%s\t%.3g\n", name, distance / norm);
    free(theirs);
    free(ours);
}

static void copy_state(rumor_learner *from, rumor_learner *to, size_t piece) {
    copy_array(from, to, RUMOR_LEARNER_WEIGHTS, piece);
    copy_array(from, to, RUMOR_LEARNER_OPTIMIZER, piece);
}

/* The device takes over from a CPU in mid-training, and then they swap gradients. */
static int access_arrays(char **argv) {
    enum { BATCH = 4 };
    size_t piece = strtoul(argv[4], NULL, 10);
    rumor_data *data = open_with_context(argv[1], 20);
    rumor_learner_config config = {.device = "cpu",
                                   .model = argv[2],
                                   .optimizer = argv[3],
                                   .batch = BATCH,
                                   .threads = 1,
                                   .recipe = {.clip = 1}};
    rumor_learner *cpu = make(data, config), *stepped = make(data, config);
    config.device = argv[0];
    rumor_learner *gpu = make(data, config);
    rumor_cursor cursor = {0};
    train(cpu, data, &cursor, 3, BATCH);
    rumor_cursor second = cursor, third = cursor;
    copy_state(cpu, gpu, piece);
    float loss = rumor_learner_step(gpu, data, &third, BATCH + 2, 0.01F);
    copy_state(gpu, stepped, piece);

    copy_state(cpu, gpu, piece);
    REQUIRE(rumor_learner_gradient(gpu, data, &second, BATCH + 2) == loss);
    rumor_learner_gradient(cpu, data, &cursor, BATCH + 2);
    print_difference("gradients", gpu, cpu, RUMOR_LEARNER_GRADIENTS, piece);
    copy_array(gpu, cpu, RUMOR_LEARNER_GRADIENTS, piece);
    rumor_learner_update(gpu, 0.01F);
    rumor_learner_update(cpu, 0.01F);
    REQUIRE(same_array(gpu, stepped, RUMOR_LEARNER_WEIGHTS));
    REQUIRE(same_array(gpu, stepped, RUMOR_LEARNER_OPTIMIZER));

    rumor_learner_gradient(cpu, data, &cursor, BATCH);
    rumor_learner_gradient(gpu, data, &second, BATCH);
    copy_array(cpu, gpu, RUMOR_LEARNER_GRADIENTS, piece);
    rumor_learner_update(gpu, 0.01F);
    rumor_learner_update(cpu, 0.01F);
    print_difference("weights", gpu, cpu, RUMOR_LEARNER_WEIGHTS, piece);
    print_difference("optimizer", gpu, cpu, RUMOR_LEARNER_OPTIMIZER, piece);
    rumor_learner_free(gpu);
    rumor_learner_free(stepped);
    rumor_learner_free(cpu);
    rumor_data_close(data);
    return 0;
}

int main(int argc, char **argv) {
    REQUIRE(argc >= 3);
    setlinebuf(stdout); /* So that a hang shows where it was. */
    rumor_error err;
    if (strcmp(argv[1], "accepts") == 0)
        return accepts(strtoull(argv[2], NULL, 10));
    if (strcmp(argv[1], "compile") == 0 && argc == 4)
        return compile((int)strtol(argv[2], NULL, 10), argv[3]);
    if (strcmp(argv[1], "access") == 0 && argc == 7)
        return access_arrays(argv + 2);
    if (strcmp(argv[1], "evaluate") == 0 && argc == 6)
        return evaluate(argv + 2);
    if (strcmp(argv[1], "memory") == 0)
        return memory(argv[2]);
    if (strcmp(argv[1], "train") == 0 && argc == 8)
        return train_on(argv + 2);
    REQUIRE(strcmp(argv[1], "check") == 0);
    must(rumor_device_check(argv[2], argc > 3, print_comparison, NULL, &err), &err);
    return 0;
}
