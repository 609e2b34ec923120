#include "model/data/text/jinja/render.h"

#include <string.h>

#include "model/data/text/jinja/builtins.h"

enum { MOST_MACROS = 64, DEEPEST_VALUE = 16 };

typedef const rumor_jinja_node node;

/* Each variable is a list, which is empty if the variable is undefined. */
typedef struct scope {
    json_t *variables;
    const struct scope *outer;
} scope;

typedef struct {
    rumor_jinja_pool pool;
    json_t *given;
    scope top;
    json_t *printed; /* A list of strings. */
    node *macros[MOST_MACROS];
    size_t macro_count;
    unsigned depth;
} renderer;

typedef enum { GO_ON, CONTINUE, BREAK } flow;

static json_t *evaluate(renderer *r, const scope *in, node *n);
static flow run(renderer *r, const scope *in, node *n);

static const char *name_of(node *n) {
    return json_is_string(n->value) ? json_string_value(n->value) : "";
}

static json_t *new_list(renderer *r) {
    return rumor_jinja_keep(&r->pool, json_array());
}

static json_t *new_object(renderer *r) {
    return rumor_jinja_keep(&r->pool, json_object());
}

static json_t *look_up(const renderer *r, const scope *in, const char *name) {
    for (; in; in = in->outer)
        if (json_object_get(in->variables, name))
            return json_array_get(json_object_get(in->variables, name), 0);
    /* Templates ask whether this function is defined. */
    return strcmp(name, "strftime_now") ? json_object_get(r->given, name) : json_true();
}

static void put(renderer *r, json_t *object, const char *key, json_t *value) {
    rumor_jinja_spend(&r->pool, strlen(key));
    if (!value)
        json_object_del(object, key);
    else if (json_object_set(object, key, value) != 0)
        rumor_jinja_fail(&r->pool, "it sets something that cannot be set");
}

/* Only a namespace can change, and none can be put into another afterwards. So no value holds
 * itself, which could never be freed, or grows so deep that it would overflow the stack. */
static void check_nesting(renderer *r, json_t *value, bool may_change, unsigned depth) {
    rumor_jinja_spend(&r->pool, 0);
    if ((!may_change && json_object_get(value, RUMOR_JINJA_NAMESPACE)) || depth > DEEPEST_VALUE)
        rumor_jinja_fail(&r->pool, "it nests values too deeply");
    for (size_t i = 0; !r->pool.failed && i < json_array_size(value); i++)
        check_nesting(r, json_array_get(value, i), may_change, depth + 1);
    for (void *at = json_object_iter(value); at && !r->pool.failed;
         at = json_object_iter_next(value, at))
        check_nesting(r, json_object_iter_value(at), may_change, depth + 1);
}

static void define(renderer *r, const scope *in, const char *name, json_t *value) {
    json_t *box = new_list(r);
    if (value)
        rumor_jinja_append(&r->pool, box, value);
    put(r, in->variables, name, box);
}

static void assign(renderer *r, const scope *in, node *target, json_t *value) {
    json_t *holder = target->kind == RUMOR_JINJA_ITEM ? evaluate(r, in, target->first) : NULL;
    if (holder && !json_object_get(holder, RUMOR_JINJA_NAMESPACE))
        rumor_jinja_fail(&r->pool, "it sets an attribute of something that is no namespace");
    check_nesting(r, value, !holder, 0);
    if (r->pool.failed)
        return;
    if (target->kind == RUMOR_JINJA_ITEM) {
        put(r, holder, name_of(target->last), value);
    } else if (target->kind == RUMOR_JINJA_LIST) {
        size_t i = 0;
        for (node *part = target->first; part; part = part->next)
            define(r, in, name_of(part), json_array_get(value, i++));
    } else {
        define(r, in, name_of(target), value);
    }
}

/* ---- Expressions ---- */

static json_t *capture(renderer *r, const scope *in, node *body) {
    json_t *outer = r->printed, *own = r->printed = new_list(r);
    run(r, in, body);
    r->printed = outer;
    return rumor_jinja_join(&r->pool, own, "");
}

static json_t *expand(renderer *r, node *macro, const rumor_jinja_call *call) {
    scope own = {new_object(r), &r->top};
    size_t i = 0;
    for (node *parameter = macro->first->first; parameter; parameter = parameter->next, i++) {
        json_t *given = i < call->count ? call->arguments[i]
                                        : json_object_get(call->keywords, name_of(parameter));
        if (!given && i >= call->count && parameter->kind == RUMOR_JINJA_KEYWORD)
            given = evaluate(r, &own, parameter->first);
        check_nesting(r, given, true, 0);
        define(r, &own, name_of(parameter), given);
    }
    return capture(r, &own, macro->last);
}

static json_t *evaluate_call(renderer *r, const scope *in, node *n) {
    rumor_jinja_call call = {&r->pool, name_of(n), .keywords = new_object(r)};
    for (node *part = n->first; part; part = part->next)
        if (part->kind == RUMOR_JINJA_KEYWORD)
            put(r, call.keywords, name_of(part), evaluate(r, in, part->first));
        else if (call.count < RUMOR_JINJA_MOST_ARGUMENTS)
            call.arguments[call.count++] = evaluate(r, in, part);
        else
            rumor_jinja_fail(&r->pool, "'%.40s' has too many arguments", call.name);
    if (n->kind != RUMOR_JINJA_FUNCTION)
        return n->kind == RUMOR_JINJA_TEST ? rumor_jinja_test(&call) : rumor_jinja_filter(&call);
    for (size_t i = r->macro_count; i-- > 0;)
        if (!strcmp(call.name, name_of(r->macros[i])))
            return expand(r, r->macros[i], &call);
    return rumor_jinja_function(&call);
}

static json_t *evaluate_operator(renderer *r, const scope *in, node *n) {
    const char *symbol = name_of(n);
    json_t *a = evaluate(r, in, n->first);
    if (!strcmp(symbol, "not"))
        return json_boolean(!rumor_jinja_is_true(a));
    if (n->first == n->last)
        return rumor_jinja_operate(&r->pool, symbol, json_false(), a); /* 0 - a */
    if (!strcmp(symbol, "and") || !strcmp(symbol, "or"))
        return rumor_jinja_is_true(a) == (*symbol == 'o') ? a : evaluate(r, in, n->last);
    return rumor_jinja_operate(&r->pool, symbol, a, evaluate(r, in, n->last));
}

static json_t *evaluate_collection(renderer *r, const scope *in, node *n) {
    json_t *made = n->kind == RUMOR_JINJA_LIST ? new_list(r) : new_object(r);
    for (node *part = n->first; part; part = part->next) {
        json_t *value = evaluate(r, in, part);
        if (n->kind == RUMOR_JINJA_LIST) {
            rumor_jinja_append(&r->pool, made, value);
            continue;
        }
        part = part->next;
        const char *key = json_string_value(rumor_jinja_text(&r->pool, value));
        put(r, made, key ? key : "", evaluate(r, in, part));
    }
    return made;
}

static json_t *evaluate_kind(renderer *r, const scope *in, node *n) {
    json_t *parts[4] = {0};
    switch (n->kind) {
    case RUMOR_JINJA_LITERAL:
        return n->value;
    case RUMOR_JINJA_NAME:
        return look_up(r, in, name_of(n));
    case RUMOR_JINJA_BLOCK:
        return capture(r, in, n);
    case RUMOR_JINJA_LIST:
    case RUMOR_JINJA_DICT:
        return evaluate_collection(r, in, n);
    case RUMOR_JINJA_CHOICE:
        if (rumor_jinja_is_true(evaluate(r, in, n->first->next)))
            return evaluate(r, in, n->first);
        return n->first->next->next ? evaluate(r, in, n->last) : NULL;
    case RUMOR_JINJA_OPERATOR:
        return evaluate_operator(r, in, n);
    case RUMOR_JINJA_ITEM:
    case RUMOR_JINJA_SLICE: {
        size_t i = 0;
        for (node *part = n->first; part; part = part->next)
            parts[i++] = evaluate(r, in, part);
        return n->kind == RUMOR_JINJA_ITEM
                   ? rumor_jinja_item(&r->pool, parts[0], parts[1])
                   : rumor_jinja_slice(&r->pool, parts[0], parts[1], parts[2], parts[3]);
    }
    case RUMOR_JINJA_KEYWORD:
        return rumor_jinja_fail(&r->pool, "'%.40s =' stands outside a call", name_of(n));
    default:
        return evaluate_call(r, in, n);
    }
}

/* Every call needs one of `ascend`. */
static bool descend(renderer *r) {
    rumor_jinja_spend(&r->pool, 0);
    if (++r->depth > RUMOR_JINJA_DEEPEST)
        rumor_jinja_fail(&r->pool, "it nests or recurses too deeply");
    return !r->pool.failed;
}

static void ascend(renderer *r) {
    r->depth--;
}

static json_t *evaluate(renderer *r, const scope *in, node *n) {
    json_t *value = descend(r) ? evaluate_kind(r, in, n) : NULL;
    /* For whoever goes through the value, and for the search for a name. */
    rumor_jinja_spend(&r->pool, json_string_length(value) + json_string_length(n->value));
    ascend(r);
    return r->pool.failed ? NULL : value;
}

/* ---- Statements ---- */

static json_t *describe_loop(renderer *r, json_t *items, json_int_t i) {
    json_int_t count = (json_int_t)json_array_size(items);
    // clang-format off
    return rumor_jinja_keep(&r->pool, json_pack("{sI sI sI sI sI sb sb sO* sO*}",
        "index", i + 1, "index0", i, "revindex", count - i, "revindex0", count - i - 1,
        "length", count, "first", i == 0, "last", i + 1 == count,
        "previtem", json_array_get(items, (size_t)i - 1),
        "nextitem", json_array_get(items, (size_t)i + 1)));
    // clang-format on
}

/* What one turn of a loop sets is gone in the next. */
static void run_loop(renderer *r, const scope *in, node *n) {
    node *target = n->first, *condition = target->next->next, *body = condition->next;
    json_t *all = rumor_jinja_items(&r->pool, evaluate(r, in, target->next)), *items = new_list(r);
    for (size_t i = 0; !r->pool.failed && i < json_array_size(all); i++) {
        scope own = {new_object(r), in};
        assign(r, &own, target, json_array_get(all, i));
        if (rumor_jinja_is_true(evaluate(r, &own, condition)))
            rumor_jinja_append(&r->pool, items, json_array_get(all, i));
    }
    for (size_t i = 0; !r->pool.failed && i < json_array_size(items); i++) {
        enum { LOOP_WORK = 1024 };
        rumor_jinja_spend(&r->pool, LOOP_WORK);
        scope own = {new_object(r), in};
        assign(r, &own, target, json_array_get(items, i));
        define(r, &own, "loop", describe_loop(r, items, (json_int_t)i));
        if (run(r, &own, body) == BREAK)
            break;
    }
    if (!json_array_size(items) && body->next)
        run(r, in, body->next);
}

static flow run_kind(renderer *r, const scope *in, node *n) {
    flow next = GO_ON;
    node *part = n->first;
    switch (n->kind) {
    case RUMOR_JINJA_BLOCK:
        for (; part && next == GO_ON; part = part->next)
            next = run(r, in, part);
        return next;
    case RUMOR_JINJA_IF:
        while (part && part->next && !rumor_jinja_is_true(evaluate(r, in, part)))
            part = part->next->next;
        return part ? run(r, in, part->next ? part->next : part) : GO_ON;
    case RUMOR_JINJA_FOR:
        run_loop(r, in, n);
        return GO_ON;
    case RUMOR_JINJA_SET:
        assign(r, in, part, evaluate(r, in, n->last));
        return GO_ON;
    case RUMOR_JINJA_MACRO:
        if (r->macro_count < MOST_MACROS)
            r->macros[r->macro_count++] = n;
        else
            rumor_jinja_fail(&r->pool, "it has more than the limit of %d macros", MOST_MACROS);
        return GO_ON;
    case RUMOR_JINJA_BREAK:
        return BREAK;
    case RUMOR_JINJA_CONTINUE:
        return CONTINUE;
    default:
        rumor_jinja_append(&r->pool, r->printed, rumor_jinja_text(&r->pool, evaluate(r, in, n)));
        return GO_ON;
    }
}

static flow run(renderer *r, const scope *in, node *n) {
    flow next = descend(r) ? run_kind(r, in, n) : BREAK;
    ascend(r);
    return next;
}

rumor_status rumor_jinja_render(const rumor_jinja *template, json_t *variables, json_t **text,
                                rumor_error *err) {
    renderer r = {.pool = {.all = json_array(), .err = err}, .given = variables};
    r.top.variables = new_object(&r);
    *text = json_incref(capture(&r, &r.top, template->root));
    json_decref(r.pool.all);
    return r.pool.failed ? err->status : RUMOR_OK;
}
