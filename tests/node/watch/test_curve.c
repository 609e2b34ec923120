#include <criterion/criterion.h>
#include <math.h>

#include "node/watch/curve.h"

TestSuite(curve, .timeout = 20);

Test(curve, a_long_line_stays_that_line_from_end_to_end) {
    enum { VALUES = 1000003 };
    rumor_curve curve = {0};
    for (int i = 0; i < VALUES; i++)
        rumor_curve_add(&curve, i, 3.0 * i + 1);
    cr_assert(curve.count > RUMOR_CURVE_POINTS / 2 && curve.count <= RUMOR_CURVE_POINTS);
    double spacing = curve.points[1].x - curve.points[0].x;
    for (size_t i = 0; i < curve.count; i++) {
        cr_assert_float_eq(curve.points[i].y, 3 * curve.points[i].x + 1, 1e-3);
        if (i + 1 < curve.count)
            cr_assert_float_eq(curve.points[i].x, ((double)i + 0.5) * spacing - 0.5, 1e-3);
    }
    cr_assert_gt(curve.points[curve.count - 1].x, VALUES - spacing);
    cr_assert_eq(curve.latest, 3.0 * (VALUES - 1) + 1);
}

Test(curve, a_restart_replaces_what_was_lost) {
    rumor_curve curve = {0};
    for (int i = 0; i < 10; i++)
        rumor_curve_add(&curve, i, 1);
    rumor_curve_add(&curve, 4.5, 2);
    cr_assert_eq(curve.count, 6);
    cr_assert(curve.points[4].y == 1 && curve.points[5].y == 2);
}

Test(curve, what_is_not_finite_is_left_out) {
    rumor_curve curve = {0};
    rumor_curve_add(&curve, 1, NAN);
    rumor_curve_add(&curve, NAN, 1);
    rumor_curve_add(&curve, 1, 1e300);
    cr_assert_eq(curve.count, 0);
}
