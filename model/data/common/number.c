#include "model/data/common/number.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { MOST_DIGITS = 64, MOST_EXPONENT = 9999, EXACT_DIGITS = 15, EXACT_POWER = 22 };

static const char *const MINUS[] = {"-", "\u2212", NULL};
static const char *const CURRENCY[] = {"$", "\u20ac", "\u00a3", "\u00a5", NULL};
static const char *const SPACE[] = {" ", "\u00a0", "\u202f", NULL};
static const char *const APOSTROPHE[] = {"'", "\u2019", NULL};

/* digits * 10^exponent */
typedef struct {
    char digits[MOST_DIGITS + sizeof "e-2147483648"];
    size_t count;
    int exponent;
} decimal;

static bool is_digit(char c) {
    return c >= '0' && c <= '9';
}

static bool skip(const char **text, char c) {
    bool found = **text == c;
    *text += found;
    return found;
}

static bool skip_one_of(const char **text, const char *const *words) {
    for (; *words; words++) {
        if (**text == **words && strncmp(*text, *words, strlen(*words)) == 0) {
            *text += strlen(*words);
            return true;
        }
    }
    return false;
}

/* Returns how many it took. Any beyond the limit stay in `*text`, which then fails to parse. */
static size_t take_digits(const char **text, decimal *number) {
    size_t before = number->count;
    while (is_digit(**text) && number->count < MOST_DIGITS)
        number->digits[number->count++] = *(*text)++;
    return number->count - before;
}

static bool take_whole_part(const char **text, char mark, decimal *number) {
    size_t leading = take_digits(text, number);
    if (leading < 1 || leading > 3 || number->digits[0] == '0')
        return true;
    for (;;) {
        const char *next = *text;
        bool separated = skip(&next, mark == '.' ? ',' : '.') || skip_one_of(&next, SPACE) ||
                         skip_one_of(&next, APOSTROPHE);
        if (!separated || !is_digit(*next))
            return true;
        if (take_digits(&next, number) != 3)
            return false;
        *text = next;
    }
}

static bool take_exponent(const char **text, decimal *number) {
    if (!skip(text, 'e') && !skip(text, 'E'))
        return true;
    bool negative = !skip(text, '+') && skip_one_of(text, MINUS);
    const char *start = *text;
    int exponent = 0;
    while (is_digit(**text) && exponent <= MOST_EXPONENT)
        exponent = 10 * exponent + *(*text)++ - '0';
    number->exponent += negative ? -exponent : exponent;
    return *text > start;
}

static double to_double(decimal *number) {
    if (number->count > EXACT_DIGITS || abs(number->exponent) > EXACT_POWER) {
        /* Written without a decimal mark, it reads the same in every locale. */
        snprintf(number->digits + number->count, sizeof number->digits - number->count, "e%d",
                 number->exponent);
        return strtod(number->digits, NULL);
    }
    /* Both factors are exact, so the one rounding gives strtod's result, several times sooner. */
    double whole = 0, power = 1;
    for (size_t i = 0; i < number->count; i++)
        whole = 10 * whole + (number->digits[i] - '0');
    for (int i = abs(number->exponent); i > 0; i--)
        power *= 10;
    return number->exponent < 0 ? whole / power : whole * power;
}

double rumor_number_parse(const char *text, char mark) {
    decimal number = {.count = 0};
    bool bracketed = skip(&text, '('); /* An accountant's minus. */
    bool negative = !bracketed && !skip(&text, '+') && skip_one_of(&text, MINUS);
    if (skip_one_of(&text, CURRENCY)) {
        skip_one_of(&text, SPACE);
        negative = negative || skip_one_of(&text, MINUS);
    }
    if (!take_whole_part(&text, mark, &number))
        return NAN;
    if (skip(&text, mark))
        number.exponent = -(int)take_digits(&text, &number);
    if (number.count == 0 || !take_exponent(&text, &number))
        return NAN;
    negative = negative || (!bracketed && skip(&text, '-')); /* As SAP writes it. */
    skip_one_of(&text, SPACE);
    if (skip(&text, '%'))
        number.exponent -= 2;
    else
        skip_one_of(&text, CURRENCY);
    if ((bracketed && !skip(&text, ')')) || *text)
        return NAN;
    double value = to_double(&number);
    if (value > RUMOR_LARGEST_NUMBER)
        return NAN;
    return negative || bracketed ? 0 - value : value; /* Unlike -value, this is never -0. */
}

static bool is_one_of(const char *text, const char *const *words) {
    /* Every cell comes through here, and its first letter rules out nearly every word. */
    for (; *words; words++)
        if ((*text | 0x20) == (**words | 0x20) && strcasecmp(text, *words) == 0)
            return true;
    return false;
}

bool rumor_is_missing(const char *text) {
    static const char *const words[] = {"",     "na",  "n/a", "#n/a", "<na>",
                                        "null", "nan", "\\n", "?",    NULL};
    return is_one_of(text, words);
}

bool rumor_is_not_finite(const char *text) {
    static const char *const words[] = {"inf",   "infinity", "\u221e", "#div/0!",
                                        "#num!", "#value!",  NULL};
    return is_one_of(text + (*text == '-' || *text == '+'), words);
}

bool rumor_is_missing_number(const char *text) {
    static const char *const words[] = {"none", "n.a.", ".", "-", "--", "\u2013", "\u2014", NULL};
    return rumor_is_missing(text) || is_one_of(text, words) || rumor_is_not_finite(text);
}
