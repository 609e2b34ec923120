/* rumor itself, linked so that something is wrong after each gradient. RUMOR_ODDITY says what:
 *
 *   slow    steps take ten times as long
 *   noise   the weights become random, as large as the first ones
 *   jitter  the weights get noise a quarter as large as they are
 *   huge    the weights become the first ones times 1,000
 *   stale   the weights become the first ones
 *
 * With no-locks the gradients are sound, but the file system has no flock. CPU only. */
#include <errno.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "base/clock.h"
#include "base/random.h"
#include "model/learner/learner.h"

/* NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp): the linker's names. */
float __real_rumor_learner_gradient(rumor_learner *learner, const rumor_data *data,
                                    rumor_cursor *cursor, size_t count);
float __wrap_rumor_learner_gradient(rumor_learner *learner, const rumor_data *data,
                                    rumor_cursor *cursor, size_t count);

static bool is(const char *oddity) {
    const char *given = getenv("RUMOR_ODDITY");
    return given && !strcmp(given, oddity);
}

int __real_flock(int descriptor, int operation);
int __wrap_flock(int descriptor, int operation);

int __wrap_flock(int descriptor, int operation) {
    errno = ENOLCK;
    return is("no-locks") ? -1 : __real_flock(descriptor, operation);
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

float __wrap_rumor_learner_gradient(rumor_learner *learner, const rumor_data *data,
                                    rumor_cursor *cursor, size_t count) {
    static float *first;
    float *weights = rumor_learner_weights(learner);
    size_t size = rumor_learner_parameters(learner) * sizeof *first;
    if (!first && !(first = malloc(size)))
        abort();
    static bool has_begun;
    if (!has_begun)
        memcpy(first, weights, size);
    has_begun = true;
    double began_s = rumor_seconds();
    float loss = __real_rumor_learner_gradient(learner, data, cursor, count);
    if (is("slow")) {
        double rest_s = 9 * (rumor_seconds() - began_s);
        nanosleep(&(struct timespec){(time_t)rest_s, (long)(1e9 * fmod(rest_s, 1))}, NULL);
    } else if (!is("no-locks")) {
        spoil(is("jitter") ? weights : first, size / sizeof *first, weights);
    }
    return loss;
}
/* NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */
