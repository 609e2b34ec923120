/* model/spec.h: a model's description, such as "mlp:256,128". Any thread. */
#pragma once

#include <stddef.h>

#include "base/error.h"

enum { RUMOR_MAX_HIDDEN_LAYERS = 16, RUMOR_MAX_WIDTH = 1 << 16 };

/* "linear" is the model with no hidden layer. */
typedef struct {
    size_t hidden_count;
    size_t hidden[RUMOR_MAX_HIDDEN_LAYERS]; /* Widths. */
} rumor_spec;

/* `text` may come from a peer. */
rumor_status rumor_spec_parse(const char *text, rumor_spec *out, rumor_error *err);
