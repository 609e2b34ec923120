/* model/data/text/jinja/values.h: what a template computes with. A value is JSON, and NULL is
 * Jinja's undefined. Values are borrowed from their pool, and last until it is closed.
 *
 * The pool keeps the first error. From then on all that it gives is undefined, so callers need only
 * check in their loops. One thread uses a pool. */
#pragma once

#include <jansson.h>
#include <stdbool.h>
#include <stdint.h>

#include "base/error.h"

#define RUMOR_JINJA_NAMESPACE "" /* The key that marks a mapping as one. */

typedef struct {
    json_t *all;
    uint64_t work; /* Roughly the bytes handled, which bounds both time and memory. */
    rumor_error *err;
    bool failed;
} rumor_jinja_pool;

/* Both return undefined. */
json_t *rumor_jinja_fail(rumor_jinja_pool *pool, const char *format, ...) RUMOR_PRINTF(2);
json_t *rumor_jinja_spend(rumor_jinja_pool *pool, uint64_t work);
json_t *rumor_jinja_keep(rumor_jinja_pool *pool, json_t *made); /* Takes a new value. */

bool rumor_jinja_is_true(const json_t *value);
json_t *rumor_jinja_text(rumor_jinja_pool *pool, json_t *value); /* As it would be printed. */
/* A list's items, a mapping's keys, or a string's characters. */
json_t *rumor_jinja_items(rumor_jinja_pool *pool, json_t *value);
void rumor_jinja_append(rumor_jinja_pool *pool, json_t *list, json_t *item);
json_t *rumor_jinja_join(rumor_jinja_pool *pool, json_t *list, const char *separator);

json_t *rumor_jinja_item(rumor_jinja_pool *pool, json_t *subject, json_t *key);
json_t *rumor_jinja_slice(rumor_jinja_pool *pool, json_t *subject, json_t *start, json_t *stop,
                          json_t *step);
/* Any that takes two operands, but `and` and `or`. */
json_t *rumor_jinja_operate(rumor_jinja_pool *pool, const char *symbol, json_t *a, json_t *b);
