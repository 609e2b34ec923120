#include "model/data/text/bpe/normalizer.h"

#include <stdlib.h>
#include <utf8proc.h>

#include "model/data/text/bpe/json.h"

enum { MOST_STEPS = 4, LONGEST_INSERT = 8 };

static size_t count_steps(const json_t *json) {
    return rumor_json_has_type(json, "Sequence")
               ? json_array_size(json_object_get(json, "normalizers"))
               : json_is_object(json);
}

static const json_t *step_at(const json_t *json, size_t index) {
    return rumor_json_has_type(json, "Sequence")
               ? json_array_get(json_object_get(json, "normalizers"), index)
               : json;
}

static const char *replaced_by(const json_t *step) {
    return rumor_json_string(json_object_get(step, "pattern"), "String");
}

rumor_status rumor_normalizer_check(const json_t *json, rumor_error *err) {
    if (count_steps(json) > MOST_STEPS)
        return rumor_fail(err, RUMOR_BAD_INPUT, "more than the limit of %d normalizers",
                          MOST_STEPS);
    for (size_t i = 0; i < count_steps(json); i++) {
        const json_t *step = step_at(json, i);
        if (!rumor_json_has_type(step, "NFC") && !rumor_json_has_type(step, "Prepend") &&
            !(rumor_json_has_type(step, "Replace") && *replaced_by(step)))
            return rumor_unsupported(err, "the normalizer '%s'", rumor_json_string(step, "type"));
        if (strlen(rumor_json_string(step, "content")) > LONGEST_INSERT ||
            strlen(rumor_json_string(step, "prepend")) > LONGEST_INSERT)
            return rumor_fail(err, RUMOR_BAD_INPUT, "a normalizer may insert at most %d bytes",
                              LONGEST_INSERT);
    }
    return RUMOR_OK;
}

rumor_status rumor_rewrite(const char *text, size_t size, const char *prefix, const char *from,
                           const char *to, rumor_word_sink *sink, void *context, rumor_error *err) {
    char *made = NULL;
    size_t made_size = 0;
    FILE *out = open_memstream(&made, &made_size);
    if (!out)
        return rumor_out_of_memory(err);
    const char *end = text + size;
    fputs(prefix, out);
    for (const char *found;
         *from && (found = memmem(text, (size_t)(end - text), from, strlen(from)));
         text = found + strlen(from)) {
        fwrite(text, 1, (size_t)(found - text), out);
        fputs(to, out);
    }
    fwrite(text, 1, (size_t)(end - text), out);
    rumor_status status =
        fclose(out) ? rumor_out_of_memory(err) : sink(context, made, made_size, err);
    free(made);
    return status;
}

static rumor_status compose(const char *text, size_t size, rumor_word_sink *sink, void *context,
                            rumor_error *err) {
    utf8proc_uint8_t *composed;
    utf8proc_ssize_t length = utf8proc_map((const utf8proc_uint8_t *)text, (utf8proc_ssize_t)size,
                                           &composed, UTF8PROC_STABLE | UTF8PROC_COMPOSE);
    if (length < 0)
        return rumor_out_of_memory(err);
    rumor_status status = sink(context, (const char *)composed, (size_t)length, err);
    free(composed);
    return status;
}

/* The steps from `index` on. */
typedef struct {
    const json_t *json;
    size_t index;
    rumor_word_sink *sink;
    void *context;
} steps;

static rumor_status run(void *context, const char *text, size_t size, rumor_error *err) {
    steps rest = *(const steps *)context;
    if (rest.index == count_steps(rest.json) || size == 0)
        return rest.sink(rest.context, text, size, err);
    const json_t *step = step_at(rest.json, rest.index++);
    if (rumor_json_has_type(step, "NFC"))
        return compose(text, size, run, &rest, err);
    return rumor_rewrite(text, size, rumor_json_string(step, "prepend"), replaced_by(step),
                         rumor_json_string(step, "content"), run, &rest, err);
}

rumor_status rumor_normalize(const json_t *json, const char *text, size_t size,
                             rumor_word_sink *sink, void *context, rumor_error *err) {
    return run(&(steps){json, 0, sink, context}, text, size, err);
}
