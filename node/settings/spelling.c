#include "node/settings/spelling.h"

#include <ctype.h>
#include <stdbool.h>
#include <string.h>

#include "base/util.h"

enum { LONGEST = 32 };

/* Edits from `a` to `b`: insertions, deletions, replacements and swaps of neighbours. */
static size_t edit_distance(const char *a, const char *b) {
    size_t rows = strnlen(a, LONGEST), columns = strnlen(b, LONGEST);
    size_t cost[LONGEST + 1][LONGEST + 1] = {0};
    for (size_t i = 0; i <= rows; i++) {
        for (size_t j = 0; j <= columns; j++) {
            size_t best = i + j;
            if (i && j) {
                best = rumor_min(cost[i - 1][j], cost[i][j - 1]) + 1;
                best = rumor_min(best, cost[i - 1][j - 1] +
                                           (tolower((unsigned char)a[i - 1]) != b[j - 1]));
            }
            if (i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1])
                best = rumor_min(best, cost[i - 2][j - 2] + 1);
            cost[i][j] = best;
        }
    }
    return cost[rows][columns];
}

void rumor_guess_consider(rumor_guess *guess, const char *word) {
    size_t distance = 2 * edit_distance(guess->typed, word);
    size_t shared = rumor_min(strlen(guess->typed), strlen(word));
    if (shared >= 3 && !strncmp(guess->typed, word, shared)) /* "key" or "batch-size" */
        distance = rumor_min(distance, 3);
    bool is_near = distance <= 3 || distance / 2 <= strlen(word) / 3;
    if (is_near && (!guess->nearest || distance < guess->distance)) {
        guess->nearest = word;
        guess->distance = distance;
    }
}
