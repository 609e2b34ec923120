/* model/compute/gpu/library.h: tables of functions from libraries that may be absent. A library
 * stays loaded for good, since drivers leave threads and exit handlers behind.
 *
 * Each API is declared as lists, from which these macros make the types and the table, and which
 * the tests compare with the makers' headers. */
#pragma once

#include <stddef.h>

#include "base/error.h"

#define RUMOR_DECLARE_TYPE(name, type) typedef type name;
#define RUMOR_DECLARE_CONSTANT(name, value) name = (value),
/* The library exports the function as its name and the suffix. */
/* NOLINTNEXTLINE(bugprone-macro-parentheses): a declarator. */
#define RUMOR_DECLARE_FUNCTION(result, name, suffix, ...) result (*name)(__VA_ARGS__);
#define RUMOR_FUNCTION_SYMBOL(result, name, suffix, ...) #name #suffix,

/* Fills `table`, a struct of function pointers, with the `symbols`, which end at a NULL. */
rumor_status rumor_library_bind(void *library, const char *name, const char *const *symbols,
                                void *table, rumor_error *err);
/* Opens the library as well, from wherever the system's loader finds it. */
rumor_status rumor_library_load(const char *name, const char *const *symbols, void *table,
                                rumor_error *err);
