#include "model/hub/families/reader.h"

#include <stdlib.h>
#include <string.h>

const json_t *rumor_setting(const json_t *object, const char *key) {
    const json_t *value = json_object_get(object, key);
    return json_is_null(value) ? NULL : value;
}

void rumor_setting_refuse(rumor_config_reader *r, const char *key, const json_t *value,
                          const char *expected) {
    if (r->failed)
        return;
    char *text = json_dumps(value, JSON_ENCODE_ANY | JSON_ENSURE_ASCII);
    rumor_error_set(r->err, RUMOR_BAD_INPUT, "%s is %.80s, and rumor needs %s", key,
                    text ? text : "missing", expected);
    free(text);
    r->failed = true;
}

size_t rumor_setting_whole_in(rumor_config_reader *r, const json_t *object, const char *key,
                              size_t usual) {
    const json_t *value = rumor_setting(object, key);
    json_int_t number = value ? json_integer_value(value) : (json_int_t)usual;
    if (number >= 1 && number <= INT32_MAX)
        return (size_t)number;
    rumor_setting_refuse(r, key, value, "a whole number above 0");
    return 1;
}

size_t rumor_setting_whole(rumor_config_reader *r, const char *key, size_t usual) {
    return rumor_setting_whole_in(r, r->json, key, usual);
}

double rumor_setting_real(rumor_config_reader *r, const json_t *object, const char *key,
                          double usual) {
    const json_t *value = rumor_setting(object, key);
    double number = value ? json_number_value(value) : usual;
    if (!(number > 0))
        rumor_setting_refuse(r, key, value, "a number above 0");
    return number;
}

bool rumor_setting_is_on(rumor_config_reader *r, const char *key, bool usual) {
    const json_t *value = rumor_setting(r->json, key);
    if (value && !json_is_boolean(value))
        rumor_setting_refuse(r, key, value, "true or false");
    return value ? json_is_true(value) : usual;
}

void rumor_setting_require(rumor_config_reader *r, const char *key, bool wanted) {
    if (rumor_setting_is_on(r, key, wanted) != wanted)
        rumor_setting_refuse(r, key, rumor_setting(r->json, key), wanted ? "true" : "false");
}

bool rumor_setting_is_word(const json_t *value, const char *word) {
    return json_is_string(value) && !strcmp(json_string_value(value), word);
}

size_t rumor_setting_period(rumor_config_reader *r, const char *list, json_t *rare,
                            const char *interval, size_t usual) {
    const json_t *entries = rumor_setting(r->json, list);
    size_t period = 1;
    while (period <= json_array_size(entries) &&
           !json_equal(json_array_get(entries, period - 1), rare))
        period++;
    for (size_t i = 0; i < json_array_size(entries); i++)
        if (json_equal(json_array_get(entries, i), rare) != ((i + 1) % period == 0))
            rumor_setting_refuse(r, list, entries, "a pattern that repeats");
    json_decref(rare);
    return entries ? period : rumor_setting_whole(r, interval, usual);
}
