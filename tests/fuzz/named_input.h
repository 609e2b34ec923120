/* tests/fuzz/named_input.h: a fuzzer's input as a file in memory, for readers that go by names. */
#pragma once

#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

/* The file is gone once `reader` returns. */
static inline void read_named(const uint8_t *data, size_t size, const char *extension,
                              void (*reader)(const char *path)) {
    int file = memfd_create("input", 0);
    char target[32], path[64];
    snprintf(target, sizeof target, "/proc/self/fd/%d", file);
    snprintf(path, sizeof path, "input-%d%s", getpid(), extension);
    unlink(path);
    if (file < 0 || write(file, data, size) != (ssize_t)size || symlink(target, path))
        abort();
    reader(path);
    unlink(path);
    close(file);
}
