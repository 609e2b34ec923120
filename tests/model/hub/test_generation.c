#include <criterion/criterion.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/util.h"
#include "node/commands/printer.h"
#include "node/commands/sampler.h"

TestSuite(generation, .timeout = 30);

static void expect_shares(double temperature, size_t top_k, const double weights[5]) {
    enum { DRAWS = 20000 };
    const float logits[] = {logf(2), logf(4), 0, logf(3), -50};
    rumor_sampler sampler = {temperature, top_k, {7}};
    float scratch[5];
    double counts[5] = {0}, total = 0;
    for (size_t i = 0; i < DRAWS; i++)
        counts[rumor_sample(&sampler, logits, 5, scratch)]++;
    for (size_t i = 0; i < 5; i++)
        total += weights[i];
    for (size_t i = 0; i < 5; i++)
        cr_expect(fabs(counts[i] / DRAWS - weights[i] / total) <= (weights[i] > 0 ? 0.012 : 0),
                  "temperature %g, top %zu: token %zu came %g times", temperature, top_k, i,
                  counts[i]);
}

Test(generation, tokens_are_drawn_by_the_softmax_of_the_likeliest) {
    expect_shares(1, 0, (double[]){2, 4, 1, 3, 0});
    expect_shares(1, 99, (double[]){2, 4, 1, 3, 0});
    expect_shares(0.5, 0, (double[]){4, 16, 1, 9, 0});
    expect_shares(1, 2, (double[]){0, 4, 0, 3, 0});
    expect_shares(1, 3, (double[]){2, 4, 0, 3, 0});
    expect_shares(1, 1, (double[]){0, 1, 0, 0, 0});
    expect_shares(0, 0, (double[]){0, 1, 0, 0, 0});
    expect_shares(1e-300, 0, (double[]){0, 1, 0, 0, 0});
}

#define LOST "\xef\xbf\xbd"

Test(generation, only_whole_plain_characters_are_printed) {
    static const char *const cases[][2] = {
        {"a\tb\r\nç日😀", "a\tb\nç日😀"},
        {"\x1b[2J\a\x7f", LOST "[2J" LOST LOST},
        {"\xc2\x9b"
         "1m \xe2\x80\xae",
         LOST "1m " LOST}, /* CSI, and a right-to-left override. */
        {"\xe6\x97x\x80\xff\xc0\xaf\xf0\x9f", LOST "x" LOST LOST LOST LOST},
    };
    for (size_t i = 0; i < RUMOR_COUNT(cases); i++) {
        char *text;
        size_t size;
        rumor_printer printer = {.out = open_memstream(&text, &size)};
        for (const char *byte = cases[i][0]; *byte; byte++)
            rumor_printer_put(&printer, byte, 1);
        rumor_printer_finish(&printer);
        fclose(printer.out);
        cr_expect_str_eq(text, cases[i][1]);
        free(text);
    }
}
