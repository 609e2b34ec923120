#include "model/data/text/jinja/values.h"

#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

#include "base/text.h"
#include "base/util.h"

enum { MOST_WORK = 1 << 29, VALUE_WORK = 64 };

json_t *rumor_jinja_fail(rumor_jinja_pool *pool, const char *format, ...) {
    if (pool->failed)
        return NULL;
    va_list args;
    va_start(args, format);
    vsnprintf(pool->err->message, sizeof pool->err->message, format, args);
    va_end(args);
    pool->err->status = RUMOR_BAD_INPUT;
    pool->failed = true;
    return NULL;
}

json_t *rumor_jinja_spend(rumor_jinja_pool *pool, uint64_t work) {
    pool->work += work + VALUE_WORK;
    return pool->work > MOST_WORK ? rumor_jinja_fail(pool, "it takes more work than the limit")
                                  : NULL;
}

json_t *rumor_jinja_keep(rumor_jinja_pool *pool, json_t *made) {
    rumor_jinja_spend(pool, json_string_length(made));
    if (json_array_append_new(pool->all, made) != 0)
        rumor_jinja_fail(pool, "out of memory");
    return pool->failed ? NULL : made;
}

bool rumor_jinja_is_true(const json_t *value) {
    return json_is_true(value) || json_number_value(value) != 0 || json_string_length(value) ||
           json_array_size(value) || json_object_size(value);
}

json_t *rumor_jinja_text(rumor_jinja_pool *pool, json_t *value) {
    if (json_is_string(value))
        return value;
    if (json_is_integer(value))
        return rumor_jinja_keep(pool, json_sprintf("%lld", (long long)json_integer_value(value)));
    if (value && !json_is_boolean(value) && !json_is_null(value))
        return rumor_jinja_fail(pool, "it prints a list or a mapping as Python would");
    return rumor_jinja_keep(pool, json_string(!value                ? ""
                                              : json_is_null(value) ? "None"
                                              : json_is_true(value) ? "True"
                                                                    : "False"));
}

void rumor_jinja_append(rumor_jinja_pool *pool, json_t *list, json_t *item) {
    rumor_jinja_spend(pool, 0);
    if (json_array_append(list, item ? item : json_null()) != 0)
        rumor_jinja_fail(pool, "out of memory");
}

json_t *rumor_jinja_items(rumor_jinja_pool *pool, json_t *value) {
    if (json_is_array(value))
        return value;
    if (value && !json_is_object(value) && !json_is_string(value))
        return rumor_jinja_fail(pool, "it goes through a value that has no items");
    json_t *items = rumor_jinja_keep(pool, json_array());
    for (void *at = json_object_iter(value); at; at = json_object_iter_next(value, at))
        rumor_jinja_append(pool, items,
                           rumor_jinja_keep(pool, json_string(json_object_iter_key(at))));
    const char *text = json_string_value(value);
    for (size_t at = 0, size = json_string_length(value), length; at < size && !pool->failed;
         at += length) {
        length = rumor_max(rumor_utf8_next(text + at, size - at, &(uint32_t){0}), 1);
        rumor_jinja_append(pool, items, rumor_jinja_keep(pool, json_stringn(text + at, length)));
    }
    return items;
}

json_t *rumor_jinja_join(rumor_jinja_pool *pool, json_t *list, const char *separator) {
    char *text = NULL;
    size_t size = 0;
    FILE *out = open_memstream(&text, &size);
    for (size_t i = 0; out && i < json_array_size(list); i++) {
        const json_t *part = rumor_jinja_text(pool, json_array_get(list, i));
        rumor_jinja_spend(pool, json_string_length(part) + strlen(separator));
        if (pool->failed)
            break;
        fputs(i ? separator : "", out);
        fwrite(json_string_value(part), 1, json_string_length(part), out);
    }
    json_t *joined = out && !fclose(out) ? json_stringn_nocheck(text, size) : NULL;
    free(text);
    return rumor_jinja_keep(pool, joined);
}

json_t *rumor_jinja_item(rumor_jinja_pool *pool, json_t *subject, json_t *key) {
    if (!subject)
        return rumor_jinja_fail(pool, "it looks into something undefined");
    rumor_jinja_spend(pool, json_string_length(key));
    if (json_is_string(key) && !pool->failed)
        return json_object_get(subject, json_string_value(key));
    if (!json_is_integer(key))
        return NULL;
    json_t *items = json_is_string(subject) ? rumor_jinja_items(pool, subject) : subject;
    json_int_t index = json_integer_value(key);
    return json_array_get(items, (size_t)index + (index < 0 ? json_array_size(items) : 0));
}

/* As Python clips it. */
static json_int_t bound(const json_t *given, json_int_t otherwise, json_int_t count, bool down) {
    if (!json_is_integer(given))
        return otherwise;
    json_int_t at = json_integer_value(given);
    at += at < 0 ? count : 0;
    return at < 0 ? -down : at >= count ? count - down : at;
}

json_t *rumor_jinja_slice(rumor_jinja_pool *pool, json_t *subject, json_t *start, json_t *stop,
                          json_t *step) {
    json_t *items = rumor_jinja_items(pool, subject), *part = rumor_jinja_keep(pool, json_array());
    json_int_t count = (json_int_t)json_array_size(items);
    json_int_t by = json_is_integer(step) ? json_integer_value(step) : 1;
    if (by == 0 || by > INT32_MAX || by < INT32_MIN)
        return rumor_jinja_fail(pool, "a slice has a step of %lld", (long long)by);
    bool down = by < 0;
    json_int_t end = bound(stop, down ? -1 : count, count, down);
    for (json_int_t i = bound(start, down ? count - 1 : 0, count, down); down ? i > end : i < end;
         i += by)
        rumor_jinja_append(pool, part, json_array_get(items, (size_t)i));
    return json_is_string(subject) ? rumor_jinja_join(pool, part, "") : part;
}

/* In Python, True is 1. */
static bool is_whole(const json_t *value) {
    return json_is_integer(value) || json_is_boolean(value);
}

static json_int_t whole_of(const json_t *value) {
    return json_is_true(value) ? 1 : json_integer_value(value);
}

static bool are_equal(rumor_jinja_pool *pool, json_t *a, json_t *b) {
    rumor_jinja_spend(pool, rumor_min(json_string_length(a), json_string_length(b)));
    if ((json_is_array(a) && json_is_array(b)) || (json_is_object(a) && json_is_object(b))) {
        json_t *keys = rumor_jinja_items(pool, a);
        bool same = json_array_size(keys) == json_array_size(b) + json_object_size(b);
        for (size_t i = 0; same && !pool->failed && i < json_array_size(keys); i++) {
            const char *key = json_string_value(json_array_get(keys, i));
            same = json_is_array(a)
                       ? are_equal(pool, json_array_get(a, i), json_array_get(b, i))
                       : are_equal(pool, json_object_get(a, key), json_object_get(b, key));
        }
        return same;
    }
    return a == b || (is_whole(a) && is_whole(b) ? whole_of(a) == whole_of(b) : json_equal(a, b));
}

static json_t *contains(rumor_jinja_pool *pool, json_t *whole, json_t *part) {
    if (json_is_string(whole) && json_is_string(part)) {
        rumor_jinja_spend(pool, json_string_length(whole));
        return json_boolean(strstr(json_string_value(whole), json_string_value(part)));
    }
    json_t *items = rumor_jinja_items(pool, whole);
    for (size_t i = 0; !pool->failed && i < json_array_size(items); i++)
        if (are_equal(pool, json_array_get(items, i), part))
            return json_true();
    return json_false();
}

static json_t *calculate(rumor_jinja_pool *pool, const char *symbol, json_int_t a, json_int_t b) {
    if (*symbol == '<' || *symbol == '>')
        return json_boolean(a == b ? symbol[1] == '=' : (a < b) == (*symbol == '<'));
    bool divides = *symbol == '/' || *symbol == '%';
    if (a > INT32_MAX || a < INT32_MIN || b > INT32_MAX || b < INT32_MIN || (divides && !b))
        return rumor_jinja_fail(pool, "it cannot compute %lld %s %lld", a, symbol, b);
    json_int_t floor = divides ? a / b - (a % b && (a < 0) != (b < 0)) : 0;
    return rumor_jinja_keep(pool, json_integer(*symbol == '+'   ? a + b
                                               : *symbol == '-' ? a - b
                                               : *symbol == '*' ? a * b
                                               : *symbol == '/' ? floor
                                                                : a - floor * b));
}

json_t *rumor_jinja_operate(rumor_jinja_pool *pool, const char *symbol, json_t *a, json_t *b) {
    if (*symbol == '=' || *symbol == '!')
        return json_boolean(are_equal(pool, a, b) == (*symbol == '='));
    if (!strcmp(symbol, "in"))
        return contains(pool, b, a);
    if (*symbol != '~' && is_whole(a) && is_whole(b))
        return calculate(pool, symbol, whole_of(a), whole_of(b));
    json_t *both = rumor_jinja_keep(pool, json_array());
    if (*symbol == '~' || (*symbol == '+' && json_is_string(a) && json_is_string(b))) {
        rumor_jinja_append(pool, both, rumor_jinja_text(pool, a));
        rumor_jinja_append(pool, both, rumor_jinja_text(pool, b));
        return rumor_jinja_join(pool, both, "");
    }
    if (*symbol != '+' || !json_is_array(a) || !json_is_array(b))
        return rumor_jinja_fail(pool, "it applies '%s' to values that do not take it", symbol);
    for (size_t i = 0, count = json_array_size(a); i < count + json_array_size(b); i++)
        rumor_jinja_append(pool, both,
                           i < count ? json_array_get(a, i) : json_array_get(b, i - count));
    return both;
}
