/* model/data/text/jinja/render.h: runs a template, within limits on its time and memory. Any
 * thread. */
#pragma once

#include "model/data/text/jinja/syntax.h"

/* `variables` is an object, which the template may change. `*text` is a new JSON string. */
rumor_status rumor_jinja_render(const rumor_jinja *template, json_t *variables, json_t **text,
                                rumor_error *err);
