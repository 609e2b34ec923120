/* model/optimizers/newton_schulz.h: the iteration by which Muon brings every singular value of a
 * matrix near 1 (Jordan et al.). It belongs to its device's thread. */
#pragma once

#include "model/compute/backend.h"

/* Working memory. It starts as zeros, but for the device. */
typedef struct {
    rumor_device *device; /* Borrowed. */
    size_t matrix_count, squares_count;
    rumor_buffer matrix, squares;
} rumor_newton_schulz;

/* Tell it of every shape, then allocate. Release it afterwards, even if that fails. */
void rumor_newton_schulz_plan(rumor_newton_schulz *work, size_t batch, size_t rows, size_t columns);
rumor_status rumor_newton_schulz_alloc(rumor_newton_schulz *work, rumor_error *err);
void rumor_newton_schulz_release(rumor_newton_schulz *work); /* Accepts a zeroed one. */

/* Spoils the matrices x[batch, rows, columns], and points `*x` at values that last until the next
 * call. The result is those times the factor that is returned, which spares a pass over them. */
float rumor_orthogonalise(const rumor_newton_schulz *work, size_t batch, size_t rows,
                          size_t columns, rumor_buffer *x);
