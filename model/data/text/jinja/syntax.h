/* model/data/text/jinja/syntax.h: a Jinja template as a tree, read with transformers' settings
 * (trim_blocks, lstrip_blocks and loop controls). Any thread. */
#pragma once

#include <jansson.h>

#include "base/error.h"

enum { RUMOR_JINJA_LONGEST_SOURCE = 256 << 10, RUMOR_JINJA_DEEPEST = 200 };

/* The comments list each kind's children. A body is a BLOCK. */
typedef enum {
    RUMOR_JINJA_BLOCK, /* Statements, and expressions to print. */
    RUMOR_JINJA_IF,    /* Pairs of a condition and a body, and perhaps one more body. */
    RUMOR_JINJA_FOR,   /* A target, the items, a condition, the body, and perhaps one for none. */
    RUMOR_JINJA_SET,   /* A target, and a value or a body. */
    RUMOR_JINJA_MACRO, /* A LIST of its parameters, as NAMEs and KEYWORDs, and the body. */
    RUMOR_JINJA_BREAK,
    RUMOR_JINJA_CONTINUE,

    RUMOR_JINJA_LITERAL, /* Text between tags too. */
    RUMOR_JINJA_NAME,
    RUMOR_JINJA_LIST,
    RUMOR_JINJA_DICT,     /* Keys and values in turn. */
    RUMOR_JINJA_CHOICE,   /* a if b else c; c is optional. */
    RUMOR_JINJA_OPERATOR, /* One or two operands. */
    RUMOR_JINJA_ITEM,     /* a[b], or a.b. */
    RUMOR_JINJA_SLICE,    /* a[b:c:d], with none for those left out. */
    RUMOR_JINJA_FUNCTION, /* The arguments. */
    RUMOR_JINJA_FILTER,   /* The subject, and then the arguments. A method is one too. */
    RUMOR_JINJA_TEST,     /* Likewise. */
    RUMOR_JINJA_KEYWORD,  /* An argument's value. */
} rumor_jinja_kind;

typedef struct rumor_jinja_node {
    rumor_jinja_kind kind;
    json_t *value;                         /* A literal's, or else the name if it has one. */
    struct rumor_jinja_node *first, *next; /* Its first child, and its next sibling. */
    struct rumor_jinja_node *last;         /* Its last child. */
    struct rumor_jinja_node *older;        /* All of a template's nodes form one list. */
} rumor_jinja_node;

/* All zeros is empty. */
typedef struct {
    rumor_jinja_node *root, *newest;
} rumor_jinja;

/* `source` may come from a peer. Errors name the line. Free `out` even after a failure. */
rumor_status rumor_jinja_parse(const char *source, rumor_jinja *out, rumor_error *err);
void rumor_jinja_free(rumor_jinja *template);
