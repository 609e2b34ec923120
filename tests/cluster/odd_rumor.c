/* rumor itself, linked so that something is wrong after each step. RUMOR_ODDITY says what:
 *
 *   slow    steps take ten times as long
 *   noise   gossip sees random weights, as large as the real ones
 *   jitter  gossip sees the weights, and noise a quarter as large
 *   huge    gossip sees the weights times 1,000
 *   stale   gossip sees the weights of the first step
 *
 * It trains on weights of its own, which no delta reaches, so it never gets well. CPU only. */
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "base/random.h"
#include "model/learner.h"
#include "node/clock.h"

/* NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp): the linker's names. */
float __real_rumor_learner_step(rumor_learner *learner, const rumor_data *data,
                                rumor_cursor *cursor, size_t count, float lr);
float __wrap_rumor_learner_step(rumor_learner *learner, const rumor_data *data,
                                rumor_cursor *cursor, size_t count, float lr);

static bool is(const char *oddity) {
    const char *given = getenv("RUMOR_ODDITY");
    return given && !strcmp(given, oddity);
}

static void spoil(const float *own, size_t count, float *shown) {
    static rumor_random rng = {1};
    float squares = 0;
    for (size_t i = 0; i < count; i += 16)
        squares += 16 * own[i] * own[i];
    float kept = is("huge") ? 1000.0f : is("noise") ? 0.0f : 1.0f;
    float width = sqrtf(12 * squares / (float)count) * (is("noise") ? 1 : is("jitter") ? 0.25f : 0);
    uint32_t salt = (uint32_t)rumor_random_next(&rng) | 1;
    for (uint32_t i = 0; i < count; i++) /* Cheap, so as to take little from the other nodes. */
        shown[i] =
            kept * own[i] +
            width * 0x1p-32f * (float)(int32_t)(((i * salt) ^ (i * salt >> 15)) * 0x9e3779b1U);
}

float __wrap_rumor_learner_step(rumor_learner *learner, const rumor_data *data,
                                rumor_cursor *cursor, size_t count, float lr) {
    static float *own;
    float *shown = rumor_learner_weights(learner);
    size_t size = rumor_learner_parameters(learner) * sizeof *own;
    if (own)
        memcpy(shown, own, size);
    double began_s = rumor_seconds();
    float loss = __real_rumor_learner_step(learner, data, cursor, count, lr);
    if (is("slow")) {
        double rest_s = 9 * (rumor_seconds() - began_s);
        nanosleep(&(struct timespec){(time_t)rest_s, (long)(1e9 * fmod(rest_s, 1))}, NULL);
        return loss;
    }
    bool is_first = !own;
    if (is_first && !(own = malloc(size)))
        abort();
    if (is_first || !is("stale"))
        memcpy(own, shown, size);
    spoil(own, size / sizeof *own, shown);
    return loss;
}
/* NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */
