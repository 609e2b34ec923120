/* model/data/common/number.h: numbers and missing values as spreadsheets write them. The locale
 * plays no part. Any thread. */
#pragma once

#include <stdbool.h>

#define RUMOR_LARGEST_NUMBER 1e100 /* So that sums of squares stay finite. */

/* Reads forms such as -1.5e3, 1,234.5, 12% (0.12), $12, (12) and 12-. `mark` is the decimal mark,
 * '.' or
 * ','; the other one may group thousands. NaN if `text` is anything else. */
double rumor_number_parse(const char *text, char mark);

bool rumor_is_missing(const char *text); /* "", "NA", "?" and the like. */
/* "inf", "#DIV/0!" and the like: what a program writes where a calculation has failed. */
bool rumor_is_not_finite(const char *text);
/* Also those, "None" and "-", which among categories are values like any other. */
bool rumor_is_missing_number(const char *text);
