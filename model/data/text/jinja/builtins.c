#include "model/data/text/jinja/builtins.h"

#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <utf8proc.h>

#include "base/text.h"
#include "base/util.h"

typedef const rumor_jinja_call call;

static bool is(call *c, const char *name) {
    return !strcmp(c->name, name);
}

static json_t *argument(call *c, size_t index, const char *keyword) {
    return index < c->count ? c->arguments[index] : json_object_get(c->keywords, keyword);
}

static const char *text_of(call *c, json_t *value) {
    const char *text = json_string_value(rumor_jinja_text(c->pool, value));
    rumor_jinja_spend(c->pool, text ? strlen(text) : 0);
    return text && !c->pool->failed ? text : "";
}

static json_t *string(call *c, const char *text, size_t size) {
    return rumor_jinja_keep(c->pool, json_stringn_nocheck(text, size));
}

static json_t *new_list(call *c) {
    return rumor_jinja_keep(c->pool, json_array());
}

/* ---- Strings ---- */

/* Without `among`, what Python takes for white space. */
static bool is_stripped(const char *among, const char *at, size_t length, uint32_t character) {
    if (among)
        return memmem(among, strlen(among), at, length);
    utf8proc_category_t kind = utf8proc_category((utf8proc_int32_t)character);
    return (character >= '\t' && character <= '\r') || (character >= 0x1c && character <= 0x1f) ||
           character == 0x85 || (kind >= UTF8PROC_CATEGORY_ZS && kind <= UTF8PROC_CATEGORY_ZP);
}

static json_t *strip(call *c) {
    const char *text = text_of(c, c->arguments[0]), *among = json_string_value(c->arguments[1]);
    size_t size = strlen(text), first = size, end = 0;
    rumor_jinja_spend(c->pool, among ? size * (strlen(among) / 8) : 0);
    for (size_t at = 0, length; at < size && !c->pool->failed; at += length) {
        uint32_t character = 0;
        length = rumor_max(rumor_utf8_next(text + at, size - at, &character), 1);
        if (!is_stripped(among, text + at, length, character))
            first = rumor_min(first, at), end = at + length;
    }
    first = is(c, "rstrip") ? 0 : first;
    return string(c, text + first, rumor_excess(is(c, "lstrip") ? size : end, first));
}

static json_t *change_case(call *c) {
    json_t *characters = rumor_jinja_items(c->pool, rumor_jinja_text(c->pool, c->arguments[0]));
    json_t *changed = new_list(c);
    bool begins = true;
    for (size_t i = 0; i < json_array_size(characters); i++) {
        const char *from = json_string_value(json_array_get(characters, i));
        utf8proc_int32_t code = 0;
        utf8proc_uint8_t to[4];
        utf8proc_iterate((const utf8proc_uint8_t *)from, -1, &code);
        code = is(c, "upper") || (begins && !is(c, "lower")) ? utf8proc_toupper(code)
                                                             : utf8proc_tolower(code);
        size_t length = (size_t)utf8proc_encode_char(code, to);
        rumor_jinja_append(c->pool, changed, string(c, (const char *)to, length));
        begins = is(c, "title") && *from == ' ';
    }
    return rumor_jinja_join(c->pool, changed, "");
}

static json_t *split_at(call *c, json_t *most) {
    const char *text = text_of(c, c->arguments[0]), *mark = json_string_value(c->arguments[1]);
    if (!mark || !*mark)
        return rumor_jinja_fail(c->pool, "it calls '%s' without a separator", c->name);
    json_t *parts = new_list(c);
    json_int_t left = json_is_integer(most) ? json_integer_value(most) : -1;
    for (const char *found; left-- && !c->pool->failed && (found = strstr(text, mark));
         text = found + strlen(mark))
        rumor_jinja_append(c->pool, parts, string(c, text, (size_t)(found - text)));
    rumor_jinja_append(c->pool, parts, string(c, text, strlen(text)));
    return parts;
}

static json_t *split(call *c) {
    return split_at(c, argument(c, 2, "maxsplit"));
}

static json_t *replace(call *c) {
    return rumor_jinja_join(c->pool, split_at(c, argument(c, 3, "count")),
                            text_of(c, c->arguments[2]));
}

static json_t *has_end(call *c) {
    const char *text = text_of(c, c->arguments[0]), *part = text_of(c, c->arguments[1]);
    size_t skipped = is(c, "endswith") ? rumor_excess(strlen(text), strlen(part)) : 0;
    return json_boolean(!strncmp(text + skipped, part, strlen(part)));
}

static int take_json(const char *bytes, size_t size, void *context) {
    call *c = context;
    rumor_jinja_append(c->pool, c->arguments[1], string(c, bytes, size));
    return c->pool->failed ? -1 : 0;
}

static json_t *to_json(call *c) {
    rumor_jinja_call writing = {c->pool, .arguments = {[1] = new_list(c)}};
    size_t indent = (size_t)json_integer_value(json_object_get(c->keywords, "indent"));
    if (json_dump_callback(c->arguments[0], take_json, &writing,
                           JSON_ENCODE_ANY | JSON_INDENT(indent)))
        return rumor_jinja_fail(c->pool, "it writes something undefined as JSON");
    return rumor_jinja_join(c->pool, writing.arguments[1], "");
}

/* ---- Lists and mappings ---- */

static json_t *survey(call *c) {
    json_t *items = rumor_jinja_items(c->pool, c->arguments[0]);
    size_t count = json_array_size(items);
    if (is(c, "first") || is(c, "last"))
        return json_array_get(items, is(c, "last") ? count - 1 : 0);
    if (is(c, "length") || is(c, "count"))
        return rumor_jinja_keep(c->pool, json_integer((json_int_t)count));
    return items;
}

static json_t *join(call *c) {
    bool is_method = json_is_string(c->arguments[0]) && json_is_array(c->arguments[1]);
    return rumor_jinja_join(c->pool, rumor_jinja_items(c->pool, c->arguments[is_method]),
                            text_of(c, c->arguments[!is_method]));
}

static json_t *reverse(call *c) {
    return rumor_jinja_slice(c->pool, c->arguments[0], NULL, NULL,
                             rumor_jinja_keep(c->pool, json_integer(-1)));
}

static json_t *entries(call *c) {
    json_t *keys = rumor_jinja_items(c->pool, c->arguments[0]), *made = new_list(c);
    for (size_t i = 0; i < json_array_size(keys); i++) {
        json_t *key = json_array_get(keys, i), *pair = new_list(c);
        json_t *value = rumor_jinja_item(c->pool, c->arguments[0], key);
        rumor_jinja_append(c->pool, pair, key);
        rumor_jinja_append(c->pool, pair, value);
        rumor_jinja_append(c->pool, made, is(c, "values") ? value : pair);
    }
    return made;
}

static json_t *get(call *c) {
    json_t *found = rumor_jinja_item(c->pool, c->arguments[0], c->arguments[1]);
    return found ? found : c->count > 2 ? c->arguments[2] : json_null();
}

/* select, reject, selectattr and rejectattr. */
static json_t *choose(call *c) {
    size_t first = strstr(c->name, "attr") ? 2 : 1;
    json_t *items = rumor_jinja_items(c->pool, c->arguments[0]), *chosen = new_list(c);
    for (size_t i = 0; i < json_array_size(items); i++) {
        json_t *item = json_array_get(items, i);
        json_t *subject = first == 2 ? rumor_jinja_item(c->pool, item, c->arguments[1]) : item;
        if (c->count > first)
            subject = rumor_jinja_test(&(rumor_jinja_call){c->pool,
                                                           text_of(c, c->arguments[first]),
                                                           {subject, c->arguments[first + 1]},
                                                           .count = 2});
        if (rumor_jinja_is_true(subject) == (*c->name == 's'))
            rumor_jinja_append(c->pool, chosen, item);
    }
    return chosen;
}

static json_t *map(call *c) {
    json_t *items = rumor_jinja_items(c->pool, c->arguments[0]), *made = new_list(c);
    json_t *attribute = json_object_get(c->keywords, "attribute");
    if (!attribute)
        return rumor_jinja_fail(c->pool, "it calls 'map' without an attribute");
    for (size_t i = 0; i < json_array_size(items); i++)
        rumor_jinja_append(c->pool, made,
                           rumor_jinja_item(c->pool, json_array_get(items, i), attribute));
    return made;
}

static json_t *or_default(call *c) {
    bool is_lacking = rumor_jinja_is_true(argument(c, 2, "boolean"))
                          ? !rumor_jinja_is_true(c->arguments[0])
                          : !c->arguments[0];
    return !is_lacking ? c->arguments[0] : c->count > 1 ? c->arguments[1] : string(c, "", 0);
}

static json_t *to_text(call *c) {
    return rumor_jinja_text(c->pool, c->arguments[0]);
}

json_t *rumor_jinja_filter(call *c) {
    static const struct {
        const char *name;
        json_t *(*apply)(call *c);
    } filters[] = {
        {"trim", strip},
        {"strip", strip},
        {"lstrip", strip},
        {"rstrip", strip},
        {"lower", change_case},
        {"upper", change_case},
        {"capitalize", change_case},
        {"title", change_case},
        {"split", split},
        {"replace", replace},
        {"startswith", has_end},
        {"endswith", has_end},
        {"tojson", to_json},
        {"string", to_text},
        {"safe", to_text},
        {"default", or_default},
        {"length", survey},
        {"count", survey},
        {"first", survey},
        {"last", survey},
        {"list", survey},
        {"keys", survey},
        {"items", entries},
        {"values", entries},
        {"join", join},
        {"reverse", reverse},
        {"get", get},
        {"map", map},
        {"select", choose},
        {"reject", choose},
        {"selectattr", choose},
        {"rejectattr", choose},
    };
    for (size_t i = 0; i < RUMOR_COUNT(filters); i++)
        if (is(c, filters[i].name))
            return filters[i].apply(c);
    return rumor_jinja_fail(c->pool, "it uses '%.40s', which rumor does not have", c->name);
}

json_t *rumor_jinja_test(call *c) {
    json_t *value = c->arguments[0];
    bool has_items =
        !value || json_is_array(value) || json_is_object(value) || json_is_string(value);
    const struct {
        const char *name;
        bool holds;
    } tests[] = {
        {"defined", value},
        {"undefined", !value},
        {"none", json_is_null(value)},
        {"string", json_is_string(value)},
        {"mapping", json_is_object(value)},
        {"iterable", has_items},
        {"sequence", has_items},
        {"number", json_is_number(value) || json_is_boolean(value)},
        {"integer", json_is_integer(value)},
        {"boolean", json_is_boolean(value)},
        {"true", json_is_true(value)},
        {"false", json_is_false(value)},
    };
    for (size_t i = 0; i < RUMOR_COUNT(tests); i++)
        if (is(c, tests[i].name))
            return json_boolean(tests[i].holds);
    const char *symbol = is(c, "equalto") || is(c, "eq") || is(c, "==") ? "=="
                         : is(c, "ne") || is(c, "!=")                   ? "!="
                         : is(c, "in")                                  ? "in"
                                                                        : NULL;
    if (!symbol)
        return rumor_jinja_fail(c->pool, "it uses the test '%.40s', which rumor does not have",
                                c->name);
    return rumor_jinja_operate(c->pool, symbol, value, c->arguments[1]);
}

static json_t *range(call *c) {
    enum { LONGEST = 100000 }; /* As in Jinja's sandbox. */
    json_int_t at = c->count > 1 ? json_integer_value(c->arguments[0]) : 0;
    json_int_t end = json_integer_value(c->arguments[c->count > 1]);
    json_int_t step = c->count > 2 ? json_integer_value(c->arguments[2]) : 1;
    json_t *numbers = new_list(c);
    while (!c->pool->failed && (step > 0 ? at < end : at > end)) {
        rumor_jinja_append(c->pool, numbers, rumor_jinja_keep(c->pool, json_integer(at)));
        if (json_array_size(numbers) > LONGEST || __builtin_add_overflow(at, step, &at))
            rumor_jinja_fail(c->pool, "a range is longer than the limit of %d", LONGEST);
    }
    return numbers;
}

static json_t *format_now(call *c) {
    char text[256];
    struct tm now;
    localtime_r(&(time_t){time(NULL)}, &now);
    return string(c, text, strftime(text, sizeof text, text_of(c, c->arguments[0]), &now));
}

json_t *rumor_jinja_function(call *c) {
    if (is(c, "namespace") && json_object_set(c->keywords, RUMOR_JINJA_NAMESPACE, json_true()))
        return rumor_jinja_fail(c->pool, "out of memory");
    if (is(c, "namespace") || is(c, "dict"))
        return c->keywords;
    if (is(c, "range"))
        return range(c);
    if (is(c, "strftime_now"))
        return format_now(c);
    if (is(c, "raise_exception"))
        return rumor_jinja_fail(c->pool, "it says: %.300s", text_of(c, c->arguments[0]));
    return rumor_jinja_fail(c->pool, "it calls '%.40s', which rumor does not have", c->name);
}
