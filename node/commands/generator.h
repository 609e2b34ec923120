/* node/commands/generator.h: a language model that writes to standard output, for `generate` and
 * `chat`. All zeros is empty: close it even after a failure. */
#pragma once

#include "node/commands/printer.h"
#include "node/commands/sampler.h"
#include "node/commands/trained.h"

typedef struct {
    rumor_settings settings;
    rumor_trained trained;
    rumor_sampler sampler;
    uint64_t wanted; /* The most tokens to add at a time. */
    size_t vocabulary;
    size_t window; /* The most that the model sees; once it is loaded, that the cache holds. */
    rumor_tokens tokens; /* The text so far, which the caller may change. */
    rumor_printer printer;
    bool trims; /* The white space at the start of what is written. */

    rumor_tokens cached;
    float *scratch;
} rumor_generator;

/* Reads the flags, the job and the tokenizer. */
rumor_status rumor_generator_open(rumor_generator *g, const rumor_flags *flags,
                                  uint64_t usual_tokens, rumor_error *err);
/* With a cache of up to `window` tokens, since a model's context may be far more than is needed. */
rumor_status rumor_generator_load(rumor_generator *g, size_t window, rumor_error *err);
/* Adds to the tokens, and prints what it adds. `*has_ended` unless it stopped at the limit. */
rumor_status rumor_generator_write(rumor_generator *g, bool *has_ended, rumor_error *err);
void rumor_generator_close(rumor_generator *g);
