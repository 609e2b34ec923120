/* model/data/common/name.h: when two names of a column, class or category are the same name. Letter
 * case, Unicode composition and runs of white space make no difference. Any thread. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Equal for the same name, on every machine. It is not a cryptographic hash. */
uint64_t rumor_name_key(const char *name);
uint64_t rumor_name_key_cased(const char *name, bool case_sensitive);
bool rumor_name_equal(const char *a, const char *b);
/* For sorting: numbers by their value, and then the rest alphabetically. */
int rumor_name_compare(const char *a, const char *b);

/* Copies `name` with each run of white space as one space, and none at the ends. Returns the
 * length of the whole result, which is cut if that is `size` or more. */
size_t rumor_name_tidy(const char *name, char *out, size_t size);

/* Takes the first name off "A,B,...", cut to `size`. `*list` is NULL after the last one. */
void rumor_name_next(const char **list, char *out, size_t size);
bool rumor_name_in_list(const char *name, const char *list); /* `list` may be NULL. */
