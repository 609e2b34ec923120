/* Recursive descent, straight on the characters. After the first error the parser stands at an
 * empty text, so every loop ends and no caller needs to check. */
#include "model/data/text/jinja/syntax.h"

#include <ctype.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <utf8proc.h>

#include "base/util.h"

typedef rumor_jinja_node node;

typedef struct {
    const char *source, *at;
    rumor_jinja *template;
    rumor_error *err;
    bool failed;
    unsigned depth;
    node spare; /* Stands in when memory runs out. */
} parser;

static const char SPACES[] = " \t\r\n";

static void fail(parser *p, const char *what) {
    if (p->failed)
        return;
    size_t line = 1;
    for (const char *c = p->source; c < p->at; c++)
        line += *c == '\n';
    rumor_error_set(p->err, RUMOR_BAD_INPUT, "line %zu: %s at '%.*s'", line, what,
                    (int)rumor_min(strcspn(p->at, "\r\n"), 30), p->at);
    p->failed = true;
    p->at = "";
}

/* Takes `value`. */
static node *make(parser *p, rumor_jinja_kind kind, json_t *value) {
    node *made = malloc(sizeof *made);
    if (!made) {
        json_decref(value);
        fail(p, "out of memory");
        return &p->spare;
    }
    *made = (node){kind, value, .older = p->template->newest};
    return p->template->newest = made;
}

static node *adopt(node *parent, node *child) {
    *(parent->last ? &parent->last->next : &parent->first) = child;
    parent->last = child;
    return parent;
}

static size_t word_length(const char *text) {
    size_t length = 0;
    while (isalnum((unsigned char)text[length]) || text[length] == '_')
        length++;
    return length;
}

static bool sees(parser *p, const char *token) {
    p->at += strspn(p->at, SPACES);
    const char *end = p->at + (*p->at == '-' || *p->at == '+');
    if (!strncmp(end, "%}", 2) || (end > p->at && !strncmp(end, "}}", 2)))
        return false; /* The tag's end is no operator. */
    return !strncmp(p->at, token, strlen(token)) &&
           (!word_length(token) || word_length(p->at) == strlen(token));
}

static bool takes(parser *p, const char *token) {
    bool found = sees(p, token);
    p->at += found ? strlen(token) : 0;
    return found;
}

static void expect(parser *p, const char *token) {
    if (!takes(p, token))
        fail(p, "unexpected text");
}

static json_t *take_name(parser *p) {
    p->at += strspn(p->at, SPACES);
    size_t length = word_length(p->at);
    if (!length)
        fail(p, "expected a name");
    p->at += length;
    return json_stringn(p->at - length, length);
}

/* ---- Expressions ---- */

static node *expression(parser *p);

/* Stands after the backslash. */
static void take_escape(parser *p, FILE *out) {
    static const char letters[] = "ntr\\'\"", meanings[] = "\n\t\r\\'\"";
    size_t digits = *p->at == 'x' ? 2 : *p->at == 'u' ? 4 : *p->at == 'U' ? 8 : 0;
    if (*p->at && strchr(letters, *p->at)) {
        fputc(meanings[strchr(letters, *p->at++) - letters], out);
    } else if (digits && strspn(p->at + 1, "0123456789abcdefABCDEF") >= digits) {
        char hex[9] = "";
        utf8proc_uint8_t bytes[4];
        long code = strtol(memcpy(hex, p->at + 1, digits), NULL, 16);
        fwrite(bytes, 1, (size_t)utf8proc_encode_char((utf8proc_int32_t)code, bytes), out);
        p->at += 1 + digits;
    } else {
        fputc('\\', out);
    }
}

/* Strings that stand side by side are one. */
static node *string(parser *p) {
    char *text = NULL;
    size_t size = 0;
    FILE *out = open_memstream(&text, &size);
    while (out && (sees(p, "'") || sees(p, "\""))) {
        char quote = *p->at++;
        while (*p->at && *p->at != quote)
            if (*p->at++ == '\\')
                take_escape(p, out);
            else
                fputc(p->at[-1], out);
        p->at += *p->at != '\0';
    }
    json_t *value = out && !fclose(out) ? json_stringn(text, size) : NULL;
    free(text);
    if (!value)
        fail(p, "a string that is not text");
    return make(p, RUMOR_JINJA_LITERAL, value);
}

/* Reads up to and past `end`. A dictionary's keys and values both become children. */
static node *take_list(parser *p, node *list, const char *end) {
    while (!p->failed && !takes(p, end)) {
        const char *after = p->at + word_length(p->at);
        after += strspn(after, SPACES);
        node *keyword = NULL;
        if (after[0] == '=' && after[1] != '=') {
            keyword = make(p, RUMOR_JINJA_KEYWORD, take_name(p));
            expect(p, "=");
        }
        adopt(list, keyword ? adopt(keyword, expression(p)) : expression(p));
        if (list->kind == RUMOR_JINJA_DICT) {
            expect(p, ":");
            adopt(list, expression(p));
        }
        if (!sees(p, end))
            expect(p, ",");
    }
    return list;
}

static node *primary(parser *p) {
    if (sees(p, "'") || sees(p, "\""))
        return string(p);
    if (isdigit((unsigned char)*p->at))
        return make(p, RUMOR_JINJA_LITERAL, json_integer(strtoll(p->at, (char **)&p->at, 10)));
    if (takes(p, "true") || takes(p, "True"))
        return make(p, RUMOR_JINJA_LITERAL, json_true());
    if (takes(p, "false") || takes(p, "False"))
        return make(p, RUMOR_JINJA_LITERAL, json_false());
    if (takes(p, "none") || takes(p, "None"))
        return make(p, RUMOR_JINJA_LITERAL, json_null());
    if (takes(p, "["))
        return take_list(p, make(p, RUMOR_JINJA_LIST, NULL), "]");
    if (takes(p, "{"))
        return take_list(p, make(p, RUMOR_JINJA_DICT, NULL), "}");
    if (takes(p, "(")) {
        node *inner = sees(p, ")") ? NULL : expression(p), *tuple = make(p, RUMOR_JINJA_LIST, NULL);
        if (!inner || takes(p, ","))
            return take_list(p, inner ? adopt(tuple, inner) : tuple, ")");
        expect(p, ")");
        return inner;
    }
    node *name = make(p, RUMOR_JINJA_NAME, take_name(p));
    if (!takes(p, "("))
        return name;
    name->kind = RUMOR_JINJA_FUNCTION;
    return take_list(p, name, ")");
}

static node *subscript(parser *p, node *subject) {
    node *made = adopt(make(p, RUMOR_JINJA_ITEM, NULL), subject);
    for (int part = 0; part < 3; part++) {
        bool is_given = (part == 0 || takes(p, ":")) && !sees(p, ":") && !sees(p, "]");
        adopt(made, is_given ? expression(p) : make(p, RUMOR_JINJA_LITERAL, json_null()));
        if (part == 0 && !sees(p, ":"))
            break;
        made->kind = RUMOR_JINJA_SLICE;
    }
    expect(p, "]");
    return made;
}

static node *member(parser *p, node *subject) {
    node *name =
        make(p, RUMOR_JINJA_LITERAL,
             isdigit((unsigned char)*p->at) ? json_integer(strtoll(p->at, (char **)&p->at, 10))
                                            : take_name(p));
    if (!json_is_string(name->value) || !takes(p, "("))
        return adopt(adopt(make(p, RUMOR_JINJA_ITEM, NULL), subject), name);
    name->kind = RUMOR_JINJA_FILTER;
    return take_list(p, adopt(name, subject), ")");
}

static node *apply(parser *p, const char *symbol, node *operand) {
    return adopt(make(p, RUMOR_JINJA_OPERATOR, json_string(symbol)), operand);
}

static node *postfix(parser *p) {
    node *made = primary(p);
    for (;;)
        if (takes(p, "["))
            made = subscript(p, made);
        else if (takes(p, "."))
            made = member(p, made);
        else
            return made;
}

/* A test's one argument needs no parentheses. */
static node *test(parser *p, node *subject) {
    bool is_negated = takes(p, "not");
    node *made = adopt(make(p, RUMOR_JINJA_TEST, take_name(p)), subject);
    if (takes(p, "("))
        take_list(p, made, ")");
    else if ((word_length(p->at) || (*p->at && strchr("'\"[", *p->at))) && !sees(p, "and") &&
             !sees(p, "or") && !sees(p, "else") && !sees(p, "if"))
        adopt(made, postfix(p));
    return is_negated ? apply(p, "not", made) : made;
}

static node *filtered(parser *p) {
    node *made = takes(p, "-") ? apply(p, "-", postfix(p)) : postfix(p);
    for (;;) {
        if (takes(p, "is")) {
            made = test(p, made);
        } else if (takes(p, "|")) {
            made = adopt(make(p, RUMOR_JINJA_FILTER, take_name(p)), made);
            if (takes(p, "("))
                take_list(p, made, ")");
        } else {
            return made;
        }
    }
}

enum { NOT_LEVEL = 2 };
/* From the loosest to the tightest. Among the comparisons, "not" begins "not in". */
static const char *const LEVELS[][9] = {
    {"or"},     {"and"}, [NOT_LEVEL + 1] = {"==", "!=", "<=", ">=", "<", ">", "in", "not"},
    {"+", "-"}, {"~"},   {"*", "//", "%"},
};

static bool descend(parser *p) {
    if (++p->depth > RUMOR_JINJA_DEEPEST)
        fail(p, "too deep a nesting");
    return !p->failed;
}

static node *operation(parser *p, size_t level) {
    if (level == RUMOR_COUNT(LEVELS))
        return filtered(p);
    if (level == NOT_LEVEL && takes(p, "not") && descend(p)) {
        node *made = apply(p, "not", operation(p, level));
        p->depth--;
        return made;
    }
    node *made = operation(p, level + 1);
    for (size_t i = 0; LEVELS[level][i];) {
        const char *symbol = LEVELS[level][i++];
        if (!takes(p, symbol))
            continue;
        bool is_not_in = !strcmp(symbol, "not");
        if (is_not_in)
            expect(p, symbol = "in");
        made = adopt(apply(p, symbol, made), operation(p, level + 1));
        made = is_not_in ? apply(p, "not", made) : made;
        i = 0;
    }
    return made;
}

static node *expression(parser *p) {
    node *made = descend(p) ? operation(p, 0) : make(p, RUMOR_JINJA_LITERAL, NULL);
    if (takes(p, "if")) {
        made = adopt(adopt(make(p, RUMOR_JINJA_CHOICE, NULL), made), operation(p, 0));
        if (takes(p, "else"))
            adopt(made, expression(p));
    }
    p->depth--;
    return made;
}

/* ---- Statements ---- */

/* `end` is "}}", "%}" or "#}". */
static void close_tag(parser *p, const char *end) {
    p->at += strspn(p->at, SPACES);
    int sign = *p->at == '-' || *p->at == '+' ? *p->at++ : '\0';
    if (strncmp(p->at, end, 2) != 0) {
        fail(p, "unexpected text");
        return;
    }
    p->at += 2;
    if (sign == '-')
        p->at += strspn(p->at, SPACES);
    else if (!sign && *end != '}')
        p->at += *p->at == '\n';
}

/* Adds the text before the next tag, and returns that tag's second character, or 0 at the end. */
static char open_tag(parser *p, node *block) {
    const char *tag = p->at;
    while (*tag && !(tag[0] == '{' && tag[1] && strchr("{%#", tag[1])))
        tag++;
    const char *end = tag, *indent = tag;
    int kind = *tag ? tag[1] : '\0', sign = kind ? tag[2] : '\0';
    while (sign == '-' && end > p->at && strchr(SPACES, end[-1]))
        end--;
    while (indent > p->at && (indent[-1] == ' ' || indent[-1] == '\t'))
        indent--;
    if (kind && kind != '{' && sign != '-' && sign != '+' &&
        (indent == p->source || indent[-1] == '\n'))
        end = indent;
    if (!kind && end > p->at && end[-1] == '\n')
        end--; /* The template's last line end is dropped. */
    if (end > p->at)
        adopt(block, make(p, RUMOR_JINJA_LITERAL, json_stringn(p->at, (size_t)(end - p->at))));
    if (!p->failed)
        p->at = kind ? tag + 2 + (sign == '-' || sign == '+') : tag;
    return (char)kind;
}

static node *body(parser *p);

static node *last_body(parser *p, const char *end) {
    node *made = body(p);
    expect(p, end);
    return made;
}

static node *target(parser *p) {
    node *made = postfix(p);
    if (!sees(p, ","))
        return made;
    made = adopt(make(p, RUMOR_JINJA_LIST, NULL), made);
    while (takes(p, ","))
        adopt(made, postfix(p));
    return made;
}

static node *with_bodies(parser *p, node *made, const char *end) {
    adopt(made, body(p));
    while (made->kind == RUMOR_JINJA_IF && takes(p, "elif")) {
        adopt(made, expression(p));
        adopt(made, body(p));
    }
    if (takes(p, "else"))
        adopt(made, body(p));
    expect(p, end);
    return made;
}

/* Stops before the end of its last tag. */
static node *statement(parser *p) {
    if (takes(p, "if"))
        return with_bodies(p, adopt(make(p, RUMOR_JINJA_IF, NULL), expression(p)), "endif");
    if (takes(p, "for")) {
        node *made = adopt(make(p, RUMOR_JINJA_FOR, NULL), target(p));
        expect(p, "in");
        adopt(made, operation(p, 0));
        adopt(made, takes(p, "if") ? expression(p) : make(p, RUMOR_JINJA_LITERAL, json_true()));
        return with_bodies(p, made, "endfor");
    }
    if (takes(p, "set")) {
        node *made = adopt(make(p, RUMOR_JINJA_SET, NULL), target(p));
        return adopt(made, takes(p, "=") ? expression(p) : last_body(p, "endset"));
    }
    if (takes(p, "macro")) {
        node *made = make(p, RUMOR_JINJA_MACRO, take_name(p));
        expect(p, "(");
        adopt(made, take_list(p, make(p, RUMOR_JINJA_LIST, NULL), ")"));
        return adopt(made, last_body(p, "endmacro"));
    }
    if (takes(p, "generation")) /* It marks the assistant's text, and prints nothing more. */
        return last_body(p, "endgeneration");
    if (takes(p, "break"))
        return make(p, RUMOR_JINJA_BREAK, NULL);
    if (!takes(p, "continue"))
        fail(p, "a statement that rumor does not know");
    return make(p, RUMOR_JINJA_CONTINUE, NULL);
}

/* Reads to the end of the text, or into the tag that ends the block. */
static node *block(parser *p) {
    node *made = make(p, RUMOR_JINJA_BLOCK, NULL);
    descend(p);
    for (char kind; !p->failed && (kind = open_tag(p, made));) {
        if (kind == '{') {
            adopt(made, expression(p));
            close_tag(p, "}}");
        } else if (kind == '#') {
            const char *end = strstr(p->at, "#}");
            p->at = end ? end - (end > p->at && strchr("-+", end[-1])) : strchr(p->at, '\0');
            close_tag(p, "#}");
        } else if (sees(p, "else") || sees(p, "elif") || !strncmp(p->at, "end", 3)) {
            break;
        } else {
            adopt(made, statement(p));
            close_tag(p, "%}");
        }
    }
    p->depth--;
    return made;
}

static node *body(parser *p) {
    close_tag(p, "%}");
    return block(p);
}

rumor_status rumor_jinja_parse(const char *source, rumor_jinja *out, rumor_error *err) {
    *out = (rumor_jinja){0};
    if (strlen(source) > RUMOR_JINJA_LONGEST_SOURCE)
        return rumor_fail(err, RUMOR_BAD_INPUT, "it is longer than the limit of %d bytes",
                          RUMOR_JINJA_LONGEST_SOURCE);
    char *text = calloc(strlen(source) + 1, 1);
    if (!text)
        return rumor_out_of_memory(err);
    for (char *to = text; *source; source++) /* All line ends become LF. */
        if (*source != '\r' || source[1] != '\n')
            *to++ = (char)(*source == '\r' ? '\n' : *source);
    parser p = {.source = text, .at = text, .template = out, .err = err};
    node *root = block(&p);
    if (*p.at)
        fail(&p, "the end of a block that never began");
    out->root = p.failed ? NULL : root;
    free(text);
    return p.failed ? err->status : RUMOR_OK;
}

void rumor_jinja_free(rumor_jinja *template) {
    for (node *at = template->newest, *older; at; at = older) {
        older = at->older;
        json_decref(at->value);
        free(at);
    }
    *template = (rumor_jinja){0};
}
