/* Nodes fit one linear model together, though each sees only half of its inputs.
 *
 *     cc regression.c $(pkg-config --cflags --libs rumor) -o regression
 *     ./regression 127.0.0.1:7600 0 & ./regression 127.0.0.1:7600 1
 */
#include <rumor.h>
#include <stdio.h>
#include <stdlib.h>

enum { INPUTS = 8, BATCH = 1024, STEPS = 4000 };

static void log_line(void *context, bool warning, const char *line) {
    fprintf(context, "%s%s\n", warning ? "warning: " : "", line);
}

/* The true weights are 1 to 8. Site 0 has the even inputs, and site 1 the odd ones. */
static void train_step(float *weights, long site) {
    float gradient[INPUTS] = {0};
    for (int row = 0; row < BATCH; row++) {
        float x[INPUTS], error = 0;
        for (int i = 0; i < INPUTS; i++) {
            x[i] = i % 2 == site ? (float)(rand() % 2001 - 1000) / 1000 : 0;
            error += (weights[i] - (float)(i + 1)) * x[i];
        }
        for (int i = 0; i < INPUTS; i++)
            gradient[i] += error * x[i] / BATCH;
    }
    for (int i = 0; i < INPUTS; i++)
        weights[i] -= 0.1f * gradient[i];
}

int main(int argc, char **argv) {
    if (argc != 3) {
        fprintf(stderr, "usage: %s SEED_ADDRESS SITE\n", argv[0]);
        return 2;
    }
    float weights[INPUTS] = {0};
    rumor *node = rumor_new();
    rumor_set(node, "seed", argv[1]);
    rumor_on_log(node, log_line, stderr);
    rumor_share(node, weights, INPUTS);

    rumor_code code = rumor_join(node);
    for (int step = 0; step < STEPS && code == RUMOR_SUCCESS; step++) {
        train_step(weights, strtol(argv[2], NULL, 10) % 2);
        code = rumor_step(node);
    }
    code = rumor_settle(node); /* It repeats an earlier failure. */
    if (code != RUMOR_SUCCESS)
        fprintf(stderr, "%s\n", rumor_error_message(node));
    for (int i = 0; i < INPUTS && code == RUMOR_SUCCESS; i++)
        printf("%.9g%c", weights[i], i + 1 < INPUTS ? ' ' : '\n');
    rumor_leave(node);
    return (int)code;
}
