/* model/data/image/idx_folder.h: finds the IDX files in a folder by MNIST's names. Any thread. */
#pragma once

#include <limits.h>
#include <stdbool.h>

#include "base/error.h"

typedef struct {
    bool found;
    char images[PATH_MAX];
    char labels[PATH_MAX];
} rumor_file_pair;

typedef struct {
    rumor_file_pair train;
    rumor_file_pair test;
} rumor_folder;

/* Fails if it finds half of a pair. */
rumor_status rumor_folder_scan(const char *path, rumor_folder *out, rumor_error *err);
