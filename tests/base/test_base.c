#include <criterion/criterion.h>
#include <stdio.h>

#include "base/random.h"
#include "base/text.h"
#include "base/util.h"

TestSuite(base, .timeout = 30);

Test(base, an_error_gains_its_place_and_keeps_its_code) {
    rumor_error err;
    cr_assert_eq(rumor_fail(&err, RUMOR_BAD_INPUT, "%d fields", 9), RUMOR_BAD_INPUT);
    cr_assert_eq(rumor_wrap(&err, "%s:%d", "a.csv", 41), RUMOR_BAD_INPUT);
    cr_assert_str_eq(err.message, "a.csv:41: 9 fields");
}

Test(base, the_generator_gives_splitmix64s_known_values) {
    rumor_random rng = {0};
    cr_assert_eq(rumor_random_next(&rng), 0xe220a8397b1dcdafU);
    cr_assert_eq(rumor_random_next(&rng), 0x6e789e6aa1b965f4U);
}

Test(base, cleaning_keeps_text_and_removes_what_a_terminal_would_obey) {
    static const char *const cases[][2] = {
        {"Zürich 東京 🙂", "Zürich 東京 🙂"},
        {"a\nb\x1b[2J", "a?b?[2J"},
        {"cut \xe6\x9d", "cut ??"},
        {"\xc0\xaf \xed\xa0\x80", "?? ???"},
        {"\xc2\x9b \xe2\x80\xa8", "?? ???"},
    };
    for (size_t i = 0; i < RUMOR_COUNT(cases); i++) {
        char text[64];
        snprintf(text, sizeof text, "%s", cases[i][0]);
        rumor_text_clean(text);
        cr_assert_str_eq(text, cases[i][1]);
    }
}
