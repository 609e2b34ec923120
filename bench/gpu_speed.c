/* Our side of bench/gpu: `gpu_speed DEVICE DATA MODEL BATCH STEPS CONTEXT`. For each line on
 * standard input it takes STEPS more steps with AdamW, and prints their seconds and the last loss.
 * If the line is "gossip", each step also bears more trades than a node's network thread can carry.
 */
#include <stdlib.h>
#include <string.h>

#include "base/util.h"
#include "bench/speed_timing.h"
#include "gossip/task.h"
#include "model/learner.h"

/* At 50 KB an exchange each way, this is 0.5 GB/s for a step of 30 ms. */
enum { WINDOW = 300, ROLES = 3 };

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

/* A full window of fragments is offered, one answered and one applied, in the order of
 * rumor_peer_poll. The peer is the node's own recent past, so that training goes on. */
static void gossip(const rumor_far_weights *far, rumor_task *tasks[WINDOW][ROLES]) {
    far->finish(far->context);
    for (size_t i = 0; i < WINDOW && tasks[i][0]; i++) {
        memcpy(tasks[i][RUMOR_TASK_APPLY]->payload, tasks[i][RUMOR_TASK_ANSWER]->payload,
               tasks[i][RUMOR_TASK_APPLY]->size);
        memcpy(tasks[i][RUMOR_TASK_ANSWER]->payload, tasks[i][RUMOR_TASK_OFFER]->payload,
               tasks[i][0]->size);
        for (size_t role = 0; role < ROLES; role++)
            rumor_task_start(tasks[i][role], far);
    }
}

static void make_tasks(rumor_learner *learner, rumor_task *tasks[WINDOW][ROLES]) {
    const rumor_far_weights *far = rumor_learner_far_weights(learner);
    size_t count = rumor_learner_trainable(learner);
    rumor_deal deal = {
        .offer_bits = 8, .delta_bits = 4, .part = 0.5F, .limit_norms = 1, .share = 1};
    for (size_t i = 0; i < WINDOW && i * RUMOR_FRAGMENT < count; i++) {
        size_t first = i * RUMOR_FRAGMENT, length = rumor_min(RUMOR_FRAGMENT, count - first);
        for (rumor_task_kind role = 0; role <= RUMOR_TASK_APPLY; role++) {
            if (!(tasks[i][role] = rumor_task_new(role, first, length, deal)))
                require(rumor_out_of_memory(&err));
            memset(tasks[i][role]->payload, 0, tasks[i][role]->size);
        }
        rumor_task_start(tasks[i][RUMOR_TASK_OFFER], far);
    }
}

int main(int argc, char **argv) {
    if (argc != 7)
        require(rumor_fail(&err, RUMOR_BAD_INPUT, "see the usage at the top of gpu_speed.c"));
    rumor_data *data;
    require(rumor_data_open(&(rumor_data_config){.path = argv[2]}, &data, &err));
    rumor_data_set_language(data, &(rumor_language){.context = number(argv[6])});
    json_t *schema = rumor_data_schema(data);
    require(rumor_data_bind(data, schema, &err));
    rumor_learner_config config = {.device = argv[1],
                                   .model = argv[3],
                                   .schema = schema,
                                   .optimizer = "adamw",
                                   .batch = number(argv[4])};
    rumor_learner *learner;
    require(rumor_learner_new(&config, &learner, &err));
    rumor_learner_initialize(learner, 1);
    const rumor_far_weights *far = rumor_learner_far_weights(learner);
    if (!far)
        require(rumor_fail(&err, RUMOR_BAD_INPUT, "%s is not a GPU", argv[1]));
    static rumor_task *tasks[WINDOW][ROLES];
    make_tasks(learner, tasks);

    rumor_cursor cursor = {.random_seed = 1};
    for (char line[16]; fgets(line, sizeof line, stdin);) {
        bool gossips = strcmp(line, "gossip\n") == 0;
        double start = seconds_now(), loss = 0;
        for (size_t i = number(argv[5]); i > 0; i--) {
            loss = rumor_learner_step(learner, data, &cursor, config.batch, 3e-4F);
            if (gossips)
                gossip(far, tasks);
        }
        require(rumor_learner_check(learner, &err));
        printf("%.6f %.4f\n", seconds_now() - start, loss);
        fflush(stdout);
    }
    rumor_learner_free(learner);
    for (size_t i = 0; i < WINDOW * ROLES; i++)
        free(tasks[i / ROLES][i % ROLES]);
    rumor_data_close(data);
    json_decref(schema);
    return EXIT_SUCCESS;
}
