#include "node/watch/curve.h"

#include <float.h>
#include <math.h>

static void halve(rumor_curve *curve) {
    curve->count /= 2;
    curve->halvings++;
    for (size_t i = 0; i < curve->count; i++) {
        rumor_point a = curve->points[2 * i], b = curve->points[2 * i + 1];
        curve->points[i] = (rumor_point){(a.x + b.x) / 2, (a.y + b.y) / 2};
    }
}

void rumor_curve_add(rumor_curve *curve, double x, double y) {
    if (!(fabs(x) <= FLT_MAX && fabs(y) <= FLT_MAX))
        return;
    uint64_t full = UINT64_C(1) << curve->halvings;
    while (curve->count && curve->points[curve->count - 1].x > x) {
        curve->count--;
        curve->filled = full;
    }
    curve->latest = y;
    if (curve->count && curve->filled < full) {
        rumor_point *mean = &curve->points[curve->count - 1];
        curve->filled++;
        mean->x += (x - mean->x) / (double)curve->filled;
        mean->y += (y - mean->y) / (double)curve->filled;
        return;
    }
    if (curve->count == RUMOR_CURVE_POINTS)
        halve(curve);
    curve->points[curve->count++] = (rumor_point){x, y};
    curve->filled = 1;
}
