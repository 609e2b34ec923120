/* model/data/image/image_set.h: the pixels of a site's image files. A small set is held in memory,
 * and a large one is decoded again for each batch. One thread uses a set at a time. */
#pragma once

#include "model/data/image/prefetch.h"

typedef struct rumor_image_set rumor_image_set;

/* Decodes every file once, and warns of those that are unreadable, shrunk a lot or badly exposed.
 * Messages call the set `folder`. The caller owns `*out`, even after a failure. */
rumor_status rumor_image_set_open(const rumor_image_source *source, const char *folder,
                                  rumor_image_set **out, rumor_warnings *warnings,
                                  rumor_error *err);
void rumor_image_set_close(rumor_image_set *set); /* Accepts NULL. */

/* These are as in a loader's table of functions. */
bool rumor_image_set_is_readable(const rumor_image_set *set, size_t sample);
void rumor_image_set_fetch(rumor_image_set *set, const rumor_fetch *fetch);
const uint8_t *rumor_image_set_pixels(const rumor_image_set *set, size_t sample);
const rumor_error *rumor_image_set_fault(const rumor_image_set *set);
