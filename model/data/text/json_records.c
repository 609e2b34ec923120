#include "model/data/text/json_records.h"

#include <stdbool.h>
#include <string.h>

#include "base/text.h"
#include "base/util.h"
#include "model/data/text/chat/records.h"

static const char SPACES[] = " \t\r\n";

/* 0xd800 or 0xdc00 if `at` is the escape of the first or second half of a surrogate pair. */
static unsigned surrogate_at(const char *at) {
    if (strncasecmp(at, "\\ud", 3) != 0 || strnlen(at + 3, 3) < 3)
        return 0;
    return strchr("89abAB", at[3]) ? 0xd800 : strchr("cdefCDEF", at[3]) ? 0xdc00 : 0;
}

/* Python's json module writes two things that are not JSON. NaN and Infinity become empty strings,
 * and half of a surrogate pair, as in a text that was cut within an emoji, becomes U+FFFD. */
static void mend_python(char *line) {
    enum { ESCAPE = sizeof "\\ufffd" - 1 };
    static const char *const words[] = {"NaN", "Infinity", "-Infinity"};
    bool quoted = false;
    for (char *at = line; *at; at++) {
        if (surrogate_at(at) == 0xd800 && surrogate_at(at + ESCAPE) == 0xdc00)
            at += ESCAPE;
        else if (surrogate_at(at))
            memcpy(at, "\\ufffd", ESCAPE); // NOLINT(bugprone-not-null-terminated-result)
        for (size_t i = 0; i < RUMOR_COUNT(words) && !quoted; i++) {
            if (strncmp(at, words[i], strlen(words[i])) == 0) {
                memset(at, ' ', strlen(words[i]));
                at[0] = at[1] = '"';
            }
        }
        quoted ^= *at == '"';
        at += *at == '\\' && at[1];
    }
}

static json_t *parse(char *text, json_error_t *cause) {
    /* As reals, since a field may hold a hash that overflows an integer. */
    size_t flags = JSON_ALLOW_NUL | JSON_DECODE_INT_AS_REAL;
    json_t *json = json_loads(text, flags, cause);
    if (json)
        return json;
    mend_python(text);
    return json_loads(text, flags, cause);
}

typedef struct {
    const char *path;
    rumor_record_sink *sink;
    void *context;
} reader;

static rumor_status hand_over(const reader *r, json_t *record, const char *separator, size_t number,
                              rumor_error *err) {
    char place[300] = "";
    rumor_text_append(place, sizeof place, "%.256s%s%zu", r->path, separator, number);
    rumor_text_clean(place);
    return r->sink(r->context, record, place, err) == RUMOR_OK ? RUMOR_OK
                                                               : rumor_wrap(err, "%s", place);
}

/* An array is a list of records, unless it is the messages of one. It takes `json`. */
static rumor_status hand_over_each(const reader *r, json_t *json, size_t line, rumor_error *err) {
    bool is_list = json_is_array(json) && !rumor_record_is_conversation(json);
    rumor_status status = is_list ? RUMOR_OK : hand_over(r, json, ":", line, err);
    for (size_t i = 0; is_list && status == RUMOR_OK && i < json_array_size(json); i++)
        status = hand_over(r, json_array_get(json, i), ", record ", i + 1, err);
    json_decref(json);
    return status;
}

static rumor_status read_array(const reader *r, char *text, rumor_error *err) {
    json_error_t cause;
    json_t *array = parse(text, &cause);
    if (!array)
        return rumor_fail(err, RUMOR_BAD_INPUT,
                          "%s:%d: neither one JSON array nor an object on each line: %s", r->path,
                          cause.line, cause.text);
    return hand_over_each(r, array, 1, err);
}

static rumor_status read_line(const reader *r, char *text, size_t line, rumor_error *err) {
    json_error_t cause;
    json_t *record = parse(text, &cause);
    if (!record)
        return rumor_fail(
            err, RUMOR_BAD_INPUT,
            "%s:%zu: each line must be one JSON object, unless the whole file is one array: %s",
            r->path, line, cause.text);
    return hand_over_each(r, record, line, err);
}

/* Not so if the first line is an array of its own, and another record follows. */
static bool is_one_array(const char *text) {
    text += strspn(text, SPACES);
    size_t end = strcspn(text, "\r\n");
    char next = text[end + strspn(text + end, SPACES)];
    bool has_more = next == '[' || next == '{';
    while (end > 0 && strchr(SPACES, text[end - 1]))
        end--;
    return *text == '[' && !(has_more && text[end - 1] == ']');
}

rumor_status rumor_json_records_read(char *text, const char *path, rumor_record_sink *sink,
                                     void *context, rumor_error *err) {
    const reader r = {path, sink, context};
    if (is_one_array(text))
        return read_array(&r, text, err);
    for (size_t line = 1; *text; line++) {
        size_t size = strcspn(text, "\r\n");
        char *next = text + size;
        next += *next == '\r';
        next += *next == '\n';
        text[size] = '\0';
        if (text[strspn(text, SPACES)])
            RUMOR_TRY(read_line(&r, text, line, err));
        text = next;
    }
    return RUMOR_OK;
}
