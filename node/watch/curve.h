/* node/watch/curve.h: any number of values in a fixed space. When the space is full, neighbours
 * are averaged in pairs, so a curve spans the whole run and grows smoother as it grows longer. */
#pragma once

#include <stddef.h>
#include <stdint.h>

enum { RUMOR_CURVE_POINTS = 256 };

typedef struct {
    double x, y;
} rumor_point;

/* All zeros is empty. */
typedef struct {
    rumor_point points[RUMOR_CURVE_POINTS]; /* In order of x. */
    size_t count;
    double latest;     /* The last y, not averaged. */
    unsigned halvings; /* A point is the mean of 2^halvings values... */
    uint64_t filled;   /* ...but the last is of this many so far. */
} rumor_curve;

/* Ignores what is not finite as a float. An `x` that goes back, as after a restart from a
 * checkpoint, replaces the points beyond it. */
void rumor_curve_add(rumor_curve *curve, double x, double y);
