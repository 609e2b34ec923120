/* gossip/library/layout.h: the lines that describe a caller's model, and the job made of them. */
#pragma once

#include "base/error.h"
#include "gossip/wire/pack.h"

enum { RUMOR_MAX_LAYOUT = 16 << 20 }; /* Bytes of text. */

/* All zeros is empty. */
typedef struct {
    char *text; /* Each line ends in a line feed. */
    size_t size, capacity;
} rumor_layout;

rumor_status rumor_layout_add(rumor_layout *layout, const char *line, rumor_error *err);
void rumor_layout_clear(rumor_layout *layout);

/* The job's description, which the caller frees. */
rumor_status rumor_layout_pack(const rumor_layout *layout, rumor_span *out, rumor_error *err);
/* RUMOR_REFUSED, naming the first difference, unless a peer's description has the same lines. Any
 * thread, while the layout is left alone. */
rumor_status rumor_layout_check(const rumor_layout *layout, rumor_span description,
                                rumor_error *err);
