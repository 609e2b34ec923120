/* Our side of bench/gpu: `gpu_speed DEVICE DATA MODEL OPTIMIZER LORA BATCH STEPS CONTEXT`. It names
 * the device and its fast paths. Then for each line on standard input it takes STEPS more steps,
 * and prints their seconds and the last loss. LoRA is for a Llama, whose base is random. */
#include <stdlib.h>
#include <string.h>

#include "base/clock.h"
#include "base/random.h"
#include "base/util.h"
#include "model/families/spec.h"
#include "model/learner/learner.h"

static rumor_error err;

static void require(rumor_status status) {
    if (status == RUMOR_OK)
        return;
    fprintf(stderr, "gpu_speed: %s\n", err.message);
    exit((int)status);
}

static size_t number(const char *text) {
    return strtoul(text, NULL, 10);
}

typedef struct {
    const rumor_transformer *sizes;
    float *noise, *ones;
    rumor_tensor tensor;
} random_base;

static const rumor_tensor *find(void *context, const char *name) {
    random_base *base = context;
    const rumor_transformer *t = base->sizes;
    bool is_norm = strstr(name, "norm");
    size_t rows = t->dim, columns = strstr(name, "down_proj") ? t->mlp : t->dim;
    if (strstr(name, "embed_tokens") || strstr(name, "lm_head"))
        rows = t->vocab;
    else if (strstr(name, "k_proj") || strstr(name, "v_proj"))
        rows = t->kv_heads * t->head_dim;
    else if (strstr(name, "gate_proj") || strstr(name, "up_proj"))
        rows = t->mlp;
    base->tensor = (rumor_tensor){.dtype = RUMOR_DTYPE_F32,
                                  .rank = is_norm ? 1 : 2,
                                  .shape = {rows, columns},
                                  .data = is_norm ? base->ones : base->noise};
    return &base->tensor;
}

static void load_random_base(rumor_learner *learner, const rumor_transformer *t) {
    random_base base = {.sizes = t};
    size_t largest = rumor_max(t->vocab, t->mlp) * t->dim;
    if (!(base.ones = malloc((t->dim + largest) * sizeof(float))))
        require(rumor_out_of_memory(&err));
    base.noise = base.ones + t->dim;
    rumor_random rng = {1};
    for (size_t i = 0; i < t->dim + largest; i++)
        base.ones[i] = i < t->dim ? 1 : (float)(0.07 * (rumor_random_uniform(&rng) - 0.5));
    require(rumor_learner_load_base(learner, find, &base, &err));
    free(base.ones);
}

int main(int argc, char **argv) {
    if (argc != 9)
        require(rumor_fail(&err, RUMOR_BAD_INPUT, "see the usage at the top of speed.c"));
    rumor_data *data;
    require(rumor_data_open(&(rumor_data_config){.path = argv[2]}, &data, &err));
    rumor_spec spec;
    require(rumor_spec_parse(argv[3], &spec, &err));
    rumor_data_set_language(
        data, &(rumor_language){.context = number(argv[8]), .vocabulary = spec.transformer.vocab});
    json_t *schema = rumor_data_schema(data);
    require(rumor_data_bind(data, schema, &err));
    rumor_learner_config config = {.device = argv[1],
                                   .model = argv[3],
                                   .schema = schema,
                                   .optimizer = argv[4],
                                   .batch = number(argv[6]),
                                   .recipe.lora = (unsigned)number(argv[5])};
    rumor_learner *learner;
    require(rumor_learner_new(&config, &learner, &err));
    rumor_learner_initialize(learner, 1);
    if (config.recipe.lora)
        load_random_base(learner, &spec.transformer);
    puts(rumor_learner_details(learner));
    fflush(stdout);

    rumor_cursor cursor = {.random_seed = 1};
    for (char line[16]; fgets(line, sizeof line, stdin);) {
        double start = rumor_seconds(), loss = 0;
        for (size_t i = number(argv[7]); i > 0; i--) { /* In two halves, as a node does. */
            loss = rumor_learner_gradient(learner, data, &cursor, config.batch);
            rumor_learner_update(learner, 3e-4F);
        }
        require(rumor_learner_check(learner, &err));
        printf("%.6f %.9g\n", rumor_seconds() - start, loss);
        fflush(stdout);
    }
    rumor_learner_free(learner);
    rumor_data_close(data);
    json_decref(schema);
    return EXIT_SUCCESS;
}
