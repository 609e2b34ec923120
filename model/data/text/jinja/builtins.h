/* model/data/text/jinja/builtins.h: the filters, methods, tests and functions that chat templates
 * use on plain conversations. Any other fails by its name. */
#pragma once

#include "model/data/text/jinja/values.h"

enum { RUMOR_JINJA_MOST_ARGUMENTS = 16 };

typedef struct {
    rumor_jinja_pool *pool;
    const char *name;
    json_t *arguments[RUMOR_JINJA_MOST_ARGUMENTS]; /* A filter's or test's subject is the first. */
    size_t count;
    json_t *keywords;
} rumor_jinja_call;

json_t *rumor_jinja_filter(const rumor_jinja_call *call); /* Or a method. */
json_t *rumor_jinja_test(const rumor_jinja_call *call);
json_t *rumor_jinja_function(const rumor_jinja_call *call);
