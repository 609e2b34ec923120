/* librumor as its users see it: the shared library, through its one header. */
#include <criterion/criterion.h>
#include <math.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "gossip/rumor.h"

#define KEY(digit)                                                                                 \
    "rumor-key-1-" digit "000000000000000000000000000000000000000000000000000000000000000"

TestSuite(library, .timeout = 120);

enum { COUNT = 40000, FIXED = 30000 }; /* The second of three fragments has some of each. */

typedef struct {
    rumor *node;
    pthread_t thread;
    atomic_bool stop;
    atomic_int accesses;
    rumor_code code;
    float values[COUNT + FIXED];
} member;

static bool access_values(void *context, size_t offset, size_t count, float *values, bool writing) {
    member *m = context;
    cr_assert(offset % 32768 == 0 && count <= 32768 && offset + count <= COUNT + FIXED);
    memcpy(writing ? m->values + offset : values, writing ? values : m->values + offset,
           count * sizeof *values);
    m->accesses++;
    return true;
}

/* With no `seed`, it founds alone. Its fixed values are NaNs, which `mark` tells apart. */
static member *prepare(const member *seed, unsigned char mark) {
    member *m = calloc(1, sizeof *m);
    for (size_t i = 0; i < COUNT + FIXED; i++)
        memcpy(&m->values[i], &(uint32_t){i < COUNT ? 0x3f800000U : 0xffffff00U + mark}, 4);
    m->node = rumor_new();
    rumor_set(m->node, "listen", "127.0.0.1:0");
    rumor_set(m->node, "key", KEY("1"));
    rumor_set(m->node, "wait-for", "1");
    rumor_set(m->node, "exchange-every", "2");
    rumor_set(m->node, "seed", seed ? rumor_node_address(seed->node) : "");
    rumor_share_through(m->node, COUNT, FIXED, access_values, m);
    return m;
}

static void *loop(void *context) {
    member *m = context;
    while (!m->stop && rumor_step(m->node) == RUMOR_SUCCESS)
        usleep(1000);
    m->code = rumor_settle(m->node);
    return NULL;
}

static void join(member *m) {
    cr_assert_eq(rumor_join(m->node), RUMOR_SUCCESS, "%s", rumor_error_message(m->node));
}

static member *run(member *m) {
    join(m);
    cr_assert_eq(pthread_create(&m->thread, NULL, loop, m), 0);
    return m;
}

static void finish(member *m) {
    m->stop = true;
    pthread_join(m->thread, NULL);
    cr_assert_eq(m->code, RUMOR_SUCCESS, "%s", rumor_error_message(m->node));
}

static void release(member *m) {
    rumor_leave(m->node);
    free(m);
}

static void expect_failure(member *m, rumor_code code, const char *words) {
    cr_assert_eq(rumor_join(m->node), code, "%s", rumor_error_message(m->node));
    cr_assert(strstr(rumor_error_message(m->node), words), "%s", rumor_error_message(m->node));
    cr_assert(rumor_step(m->node) == code && rumor_settle(m->node) == code);
    release(m);
}

Test(library, weights_are_averaged_and_fixed_values_are_copied_bit_for_bit) {
    member *a = run(prepare(NULL, 1)), *b = prepare(a, 2);
    b->values[0] = 9;
    join(b);
    cr_assert(b->values[0] == 1 && *(unsigned char *)&b->values[COUNT + FIXED - 1] == 1);
    for (size_t i = 0; i < COUNT; i++)
        b->values[i] = 3;
    *(unsigned char *)&b->values[COUNT] = 7;
    while (rumor_get(b->node, "exchanges") < 3 && rumor_step(b->node) == RUMOR_SUCCESS)
        usleep(1000);
    cr_assert_eq(*(unsigned char *)&b->values[COUNT], 7);

    a->stop = true;
    cr_assert_eq(rumor_settle(b->node), RUMOR_SUCCESS);
    finish(a);
    cr_assert_arr_eq(a->values, b->values, sizeof a->values);
    cr_assert_float_eq(b->values[COUNT - 1], 2, 0.01);
    release(a);
    release(b);
}

Test(library, a_node_that_diverges_takes_sound_weights_and_goes_on) {
    member *a = run(prepare(NULL, 1)), *b = prepare(a, 1);
    join(b);
    b->values[5] = INFINITY;
    while (rumor_get(b->node, "copies") < 2) {
        cr_assert_eq(rumor_step(b->node), RUMOR_SUCCESS, "%s", rumor_error_message(b->node));
        usleep(1000);
    }
    cr_assert_float_eq(b->values[5], 1, 0.01);
    release(b);
    finish(a);
    release(a);
}

Test(library, a_lone_node_never_touches_its_weights_or_the_signals) {
    struct sigaction before[NSIG] = {0}, after = {0};
    for (int number = 1; number < NSIG; number++)
        sigaction(number, NULL, &before[number]);
    member *m = prepare(NULL, 1);
    join(m);
    for (int step = 0; step < 1000; step++)
        cr_assert_eq(rumor_step(m->node), RUMOR_SUCCESS);
    cr_assert(m->accesses == 0 && rumor_get(m->node, "cluster_steps") == 1000);
    for (int number = 1; number < NSIG; number++)
        cr_assert(sigaction(number, NULL, &after) || after.sa_handler == before[number].sa_handler);
    m->values[0] = NAN;
    cr_assert_eq(rumor_settle(m->node), RUMOR_ERROR_FAILED);
    cr_assert(strstr(rumor_error_message(m->node), "not finite"));
    release(m);
}

Test(library, a_program_may_have_closed_its_standard_input) {
    close(STDIN_FILENO);
    member *m = prepare(NULL, 1);
    join(m);
    cr_assert_eq(rumor_settle(m->node), RUMOR_SUCCESS);
    release(m);
}

static member *describe_experts(member *m, int odd_one) {
    for (int i = 0; i < 30000; i++) {
        char line[96];
        snprintf(line, sizeof line, "model.layers.%d.mlp.experts.%d.up_proj.weight [2048, %d]",
                 i / 500, i % 500, i == odd_one ? 7000 : 7168);
        rumor_describe(m->node, line);
    }
    return m;
}

Test(library, another_model_or_key_is_refused_with_the_cause) {
    member *a = run(describe_experts(prepare(NULL, 1), -1));
    expect_failure(describe_experts(prepare(a, 1), 29001), RUMOR_ERROR_REFUSED,
                   "entry 29002: this node has 'model.layers.58.mlp.experts.1.up_proj.weight "
                   "[2048, 7000]', and the cluster has "
                   "'model.layers.58.mlp.experts.1.up_proj.weight [2048, 7168]'");
    member *stranger = prepare(a, 1);
    rumor_set(stranger->node, "key", KEY("2"));
    expect_failure(stranger, RUMOR_ERROR_REFUSED, "wrong key");
    finish(a);
    release(a);
}

Test(library, bad_options_are_named_and_a_key_is_never_quoted) {
    static const char *const cases[][3] = {
        {"sead", "a", "unknown option 'sead'; there are seed, key,"},
        {"seed", "42", "seed: expected a member's HOST:PORT, not '42'"},
        {"wait-for", "-1", "wait-for: expected a whole number from 1 to 8192, not '-1'"},
        {"exchange-every", "0", "exchange-every: expected a whole number"},
        {"rows", "0", "rows: expected a whole number"},
        {"no-listen", "maybe", "no-listen: expected 1 or 0"},
        {"no-listen", "1", "no-listen needs a seed"},
        {"insecure", "1", "no use for a key"},
        {"key", "hunter2", "not a rumor key"},
        {"key-file", KEY("1"), "cannot open the key file rumor-key-1-****"},
        {"seed", NULL, "rumor_set was given NULL"},
    };
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        member *m = prepare(NULL, 1);
        rumor_set(m->node, cases[i][0], cases[i][1]);
        expect_failure(m, RUMOR_ERROR_USAGE, cases[i][2]);
    }
    member *early = prepare(NULL, 1);
    rumor_step(early->node);
    expect_failure(early, RUMOR_ERROR_USAGE, "rumor_step was called before joining");
    cr_assert_eq(rumor_join(NULL), RUMOR_ERROR_FAILED);
}

static bool give_up(void *context) {
    return --*(int *)context > 0;
}

Test(library, a_wait_can_be_limited_or_interrupted) {
    member *m = prepare(NULL, 1);
    rumor_set(m->node, "wait-for", "2");
    setenv("RUMOR_TIMEOUT", "1", true);
    expect_failure(m, RUMOR_ERROR_FAILED, "gave up waiting for more members after 1 s");

    m = prepare(NULL, 1);
    rumor_set(m->node, "wait-for", "");
    rumor_set(m->node, "timeout", "100");
    rumor_on_wait(m->node, give_up, &(int){3});
    expect_failure(m, RUMOR_ERROR_FAILED, "interrupted while waiting for more members");
}
