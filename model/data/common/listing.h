/* model/data/common/listing.h: the files below a folder, in the same order on every machine. Any
 * thread.
 */
#pragma once

#include <stddef.h>

#include "base/error.h"

/* All zeros is empty. */
typedef struct {
    char **paths;
    size_t count, capacity;
} rumor_listing;

/* Lists all below `path`, or `path` itself if it is no folder, with "2" before "10". Hidden files
 * and what file managers leave behind are skipped. Free `out` even after a failure. */
rumor_status rumor_listing_take(const char *path, rumor_listing *out, rumor_error *err);
rumor_status rumor_listing_add(rumor_listing *listing, const char *path, rumor_error *err);
void rumor_listing_free(rumor_listing *listing);

typedef enum {
    RUMOR_NO_ROLE,
    RUMOR_TRAINING,
    RUMOR_VALIDATION,
    RUMOR_TESTING,
    RUMOR_ROLES
} rumor_file_role;

/* What the first `most` bytes of a name say that it is for, by the first word that tells, as in
 * "fineweb_val_000000.bin" or "Training_set/1.txt". */
rumor_file_role rumor_role_of(const char *name, size_t most);
