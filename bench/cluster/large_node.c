/* A librumor node with as many weights as GPT-2, whose steps only take time: a GPU's, as the host
 * sees them. Usage: large_node STEP_SECONDS SECONDS, with librumor's options in the environment.
 * It prints its log, and then a line of figures for the second half of its time. */
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>

#include "base/clock.h"
#include "base/random.h"
#include "gossip/rumor.h"

enum { COUNT = 124439808, MOVED_EACH_STEP = COUNT / 256 };

static double peak_bytes(void) {
    struct rusage usage;
    getrusage(RUSAGE_SELF, &usage);
    return 1024 * (double)usage.ru_maxrss;
}

static void print_line(void *context, bool warning, const char *line) {
    (void)context;
    printf("%s%s\n", warning ? "warning: " : "", line);
    fflush(stdout);
}

static float noise(rumor_random *rng) {
    return (float)rumor_random_uniform(rng) - 0.5F;
}

typedef struct {
    double seconds, steps, exchanges, bytes, in_gossip_s;
} totals;

static totals run_for(rumor *node, float *weights, double step_s, double seconds,
                      rumor_random *rng) {
    totals t = {.steps = -rumor_get(node, "steps"),
                .exchanges = -rumor_get(node, "exchanges"),
                .bytes = -rumor_get(node, "bytes_sent") - rumor_get(node, "bytes_received")};
    for (double began = rumor_seconds(); t.seconds < seconds; t.seconds = rumor_seconds() - began) {
        for (size_t i = rumor_random_below(rng, COUNT / MOVED_EACH_STEP); i < COUNT;
             i += COUNT / MOVED_EACH_STEP)
            weights[i] += 0.01F * noise(rng);
        nanosleep(&(struct timespec){(time_t)step_s, (long)(1e9 * step_s) % 1000000000}, NULL);
        t.in_gossip_s -= rumor_seconds();
        if (rumor_step(node) != RUMOR_SUCCESS)
            break;
        t.in_gossip_s += rumor_seconds();
    }
    t.steps += rumor_get(node, "steps");
    t.exchanges += rumor_get(node, "exchanges");
    t.bytes += rumor_get(node, "bytes_sent") + rumor_get(node, "bytes_received");
    return t;
}

int main(int argc, char **argv) {
    float *weights = argc == 3 ? malloc(COUNT * sizeof *weights) : NULL;
    if (!weights)
        return EXIT_FAILURE;
    rumor_random rng = {(uint64_t)(1e9 * rumor_seconds())};
    for (size_t i = 0; i < COUNT; i++)
        weights[i] = 0.1F * noise(&rng);
    double before = peak_bytes(), step_s = strtod(argv[1], NULL), seconds = strtod(argv[2], NULL);

    rumor *node = rumor_new();
    rumor_on_log(node, print_line, NULL);
    rumor_share(node, weights, COUNT);
    rumor_join(node);
    run_for(node, weights, step_s, seconds / 2, &rng);
    totals t = run_for(node, weights, step_s, seconds / 2, &rng);
    double settle_s = -rumor_seconds();
    rumor_code code = rumor_settle(node);
    settle_s += rumor_seconds();
    if (code == RUMOR_SUCCESS)
        printf("%.2f Gbit/s, an exchange in %.1f steps, %.1f%% of the time in rumor_step, settled "
               "in %.0f s, %.2f models of memory added\n",
               8e-9 * t.bytes / t.seconds, t.steps / t.exchanges, 100 * t.in_gossip_s / t.seconds,
               settle_s, (peak_bytes() - before) / (COUNT * sizeof *weights));
    else
        printf("%s\n", rumor_error_message(node));
    rumor_leave(node);
    free(weights);
    return (int)code;
}
