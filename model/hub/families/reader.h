/* model/hub/families/reader.h: reading a config.json's settings, and spelling a spec from them. A
 * setting that is missing or null has the default that transformers gives it. Reals are spelt to
 * the ten digits that a canonical spec keeps, so that what is checked is what is kept. Any thread.
 */
#pragma once

#include <jansson.h>

#include "base/text.h"
#include "model/families/spec.h"

/* Keeps the first error, so that a run of settings can be read without a check after each. */
typedef struct {
    const json_t *json;
    rumor_error *err;
    bool failed;
    char spec[2 * RUMOR_MODEL_SPEC_SIZE];
    size_t vocabulary, context;
} rumor_config_reader;

#define RUMOR_SPELL(r, ...) rumor_text_append((r)->spec, sizeof(r)->spec, __VA_ARGS__)

const json_t *rumor_setting(const json_t *object, const char *key); /* NULL for null too. */
void rumor_setting_refuse(rumor_config_reader *r, const char *key, const json_t *value,
                          const char *expected);
/* With a `usual` of 0 the setting must be there. Both give 1 after a failure. */
size_t rumor_setting_whole_in(rumor_config_reader *r, const json_t *object, const char *key,
                              size_t usual);
size_t rumor_setting_whole(rumor_config_reader *r, const char *key, size_t usual);
double rumor_setting_real(rumor_config_reader *r, const json_t *object, const char *key,
                          double usual);
bool rumor_setting_is_on(rumor_config_reader *r, const char *key, bool usual);
void rumor_setting_require(rumor_config_reader *r, const char *key, bool wanted);
bool rumor_setting_is_word(const json_t *value, const char *word);
/* For a list with an entry for each layer: N, if every Nth entry is `rare` and no other is. Without
 * the list it is the setting `interval`, or `usual`. Takes `rare`. */
size_t rumor_setting_period(rumor_config_reader *r, const char *list, json_t *rare,
                            const char *interval, size_t usual);
