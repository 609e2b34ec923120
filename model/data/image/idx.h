/* model/data/image/idx.h: one IDX file of bytes, plain or gzipped, read once from start to end.
 * Every error names the file. One thread uses a reader. */
#pragma once

#include <stdint.h>
#include <zlib.h>

#include "model/data/common/schema.h"

typedef enum { RUMOR_IDX_IMAGES, RUMOR_IDX_LABELS } rumor_idx_kind;

typedef struct {
    const char *path; /* Borrowed. */
    gzFile file;
    size_t count;      /* Items that the header claims: at least 1, but not yet proven. */
    rumor_shape shape; /* Of one item; of rank 0 for labels. */
    size_t item_bytes;
    size_t items_read;
} rumor_idx;

/* Reads and checks the header. Close `idx` afterwards, even if this fails. */
rumor_status rumor_idx_open(rumor_idx *idx, const char *path, rumor_idx_kind kind,
                            rumor_error *err);
/* Reads the next `count` items. With the last one, it checks that the file ends there, intact. */
rumor_status rumor_idx_read(rumor_idx *idx, uint8_t *out, size_t count, rumor_error *err);
void rumor_idx_close(rumor_idx *idx); /* Accepts a zeroed reader. */
