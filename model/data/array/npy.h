/* model/data/array/npy.h: the bytes of a NumPy .npy file, as an array of rows. Errors name the
 * cause; the caller adds the file. Any thread. */
#pragma once

#include "model/data/common/schema.h"

typedef struct {
    const uint8_t *values; /* Borrowed, and possibly unaligned. */
    char kind;             /* NumPy's letter: b, i, u or f, or for text S or U. */
    size_t item_bytes;
    bool big_endian;
    bool by_columns; /* Fortran order; only with one dimension after the rows. */
    size_t rows;
    rumor_shape shape; /* Of one row; of rank 0 for a vector. */
    size_t features;   /* Values in one row. */
} rumor_npy;

/* Checks all of an untrusted file. `bytes` must outlive `out`. */
rumor_status rumor_npy_parse(const uint8_t *bytes, size_t size, rumor_npy *out, rumor_error *err);

bool rumor_npy_is_text(const rumor_npy *array);
double rumor_npy_number(const rumor_npy *array, size_t row, size_t feature);
rumor_phrase rumor_npy_text(const rumor_npy *array, size_t row); /* Its first item, cut to fit. */
