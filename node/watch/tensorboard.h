/* node/watch/tensorboard.h: scalars in a TensorBoard event file. One thread at a time; every call
 * waits for the disk. */
#pragma once

#include <stddef.h>
#include <stdint.h>

#include "base/error.h"

enum { RUMOR_MOST_SCALARS = 16, RUMOR_LONGEST_TAG = 48 };

typedef struct rumor_tensorboard rumor_tensorboard;

typedef struct {
    const char *tag;
    double value; /* Left out if NaN. */
} rumor_scalar;

/* Starts a new file in `dir`. `*out` is NULL after a failure. */
rumor_status rumor_tensorboard_open(const char *dir, rumor_tensorboard **out, rumor_error *err);
void rumor_tensorboard_close(rumor_tensorboard *board); /* Accepts NULL. */

/* An event goes in whole or not at all, even when the disk fills. */
rumor_status rumor_tensorboard_write(rumor_tensorboard *board, uint64_t step,
                                     const rumor_scalar *scalars, size_t count, rumor_error *err);
