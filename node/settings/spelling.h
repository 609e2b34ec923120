/* node/settings/spelling.h: the nearest real word to one that was mistyped. */
#pragma once

#include <stddef.h>

/* Set `typed`, then offer each real word. `nearest` stays NULL unless one is near. */
typedef struct {
    const char *typed, *nearest;
    size_t distance;
} rumor_guess;

void rumor_guess_consider(rumor_guess *guess, const char *word);
