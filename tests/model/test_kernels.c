#include <criterion/criterion.h>

#include "tests/model/kernel_checks.h"

TestSuite(kernels, .timeout = 60);

extern const rumor_kernels rumor_kernels_emulated512;

static void check_every_table(bool (*check)(const rumor_kernels *)) {
    cr_assert_not_null(rumor_kernels_supported(0));
    const rumor_kernels *kernels;
    for (size_t rank = 0; (kernels = rumor_kernels_supported(rank)); rank++)
        cr_expect(check(kernels), "with %s", kernels->name);
    cr_expect(check(&rumor_kernels_emulated512), "with emulated 512-bit vectors");
}

Test(kernels, products_match_the_formula_in_every_layout) {
    check_every_table(check_matmuls);
}

Test(kernels, a_lower_triangle_and_its_mirror_make_a_symmetric_matmul) {
    check_every_table(check_symmetric_matmuls);
}

Test(kernels, pixels_are_divided_by_255_exactly) {
    check_every_table(check_load_pixels);
}

Test(kernels, row_sums_match_the_formula) {
    check_every_table(check_sum_rows);
}

Test(kernels, adamw_matches_the_formula) {
    check_every_table(check_adamw);
}

Test(kernels, every_instruction_set_gives_the_same_layers) {
    check_every_table(check_agreement);
}
