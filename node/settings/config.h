/* node/settings/config.h: the config file's syntax. A line is `name = value`, `name: value`, `name
 * value` or
 * `--name value`; a switch needs only its name. Values may be quoted, and `#` starts a comment. */
#pragma once

#include <stddef.h>

#include "base/error.h"

/* `name` is in lower case, with hyphens. */
typedef rumor_status rumor_config_handler(void *context, const char *name, const char *value,
                                          size_t line, rumor_error *err);

/* Errors gain the path and the line. */
rumor_status rumor_config_read(const char *path, rumor_config_handler *handler, void *context,
                               rumor_error *err);
