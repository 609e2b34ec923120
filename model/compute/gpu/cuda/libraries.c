/* Finding NVRTC and cuBLASLt. */
#include <dlfcn.h>
#include <glob.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/util.h"
#include "model/compute/gpu/cuda/cuda.h"

typedef struct {
    char file[32]; /* "libnvrtc.so.13" */
    const char *package;
    int major;
} wanted_library;

/* Opens the first library that matches. */
static void *open_match(const char *pattern, const wanted_library *w) {
    glob_t found = {0};
    void *library = NULL;
    if (glob(pattern, GLOB_BRACE, NULL, &found) == 0) {
        for (size_t i = 0; i < found.gl_pathc && !library; i++) {
            const char *path = found.gl_pathv[i];
            library = dlopen(path, RTLD_NOW);
            /* NVRTC later asks the loader for this by name alone. */
            char beside[PATH_MAX];
            snprintf(beside, sizeof beside, "%.*slibnvrtc-builtins.so.%d.*",
                     (int)(strrchr(path, '/') + 1 - path), path, w->major);
            if (library && strstr(path, "/libnvrtc.so"))
                open_match(beside, w);
        }
    }
    globfree(&found);
    return library;
}

/* A toolkit's or conda's folders under a prefix, and then pip's. */
static void *open_under(const char *prefix, size_t length, const char *rest,
                        const wanted_library *w) {
    char pattern[PATH_MAX];
    int size = snprintf(pattern, sizeof pattern,
                        "%.*s%s/{lib64,lib,lib/python3*/*-packages/nvidia/{cu%d,%s}/lib}/%s",
                        (int)length, prefix, rest, w->major, w->package, w->file);
    return *prefix == '/' && size < PATH_MAX ? open_match(pattern, w) : NULL;
}

static void *find(const wanted_library *w) {
    static const struct {
        const char *variable, *rest;
    } PREFIXES[] = {{"CUDA_HOME", ""},
                    {"CUDA_PATH", ""},
                    {"VIRTUAL_ENV", ""},
                    {"CONDA_PREFIX", ""},
                    {"HOME", "/.local"}};
    static const char USUAL[] = "/{usr/local/cuda*,opt/cuda,opt/conda,usr/local}";

    void *library = dlopen(w->file, RTLD_NOW);
    for (size_t i = 0; i < RUMOR_COUNT(PREFIXES) && !library; i++) {
        const char *prefix = getenv(PREFIXES[i].variable);
        if (prefix)
            library = open_under(prefix, strlen(prefix), PREFIXES[i].rest, w);
    }
    /* An environment that is in use without having been activated. */
    for (const char *path = getenv("PATH"); path && *path && !library;) {
        size_t length = strcspn(path, ":");
        library = open_under(path, length, "/..", w);
        path += length + (path[length] == ':');
    }
    return library ? library : open_under(USUAL, strlen(USUAL), "", w);
}

rumor_status rumor_cuda_library(rumor_cuda_versions versions, const char *stem, const char *package,
                                const char *const *symbols, void *table, rumor_error *err) {
    /* Version 13 needs a driver of its own time, and has dropped the cards before sm_75. */
    int newest = versions.driver >= 13000 && versions.capability >= 75 ? 13 : 12;
    for (int major = newest; major >= 12; major--) {
        wanted_library w = {.package = package, .major = major};
        snprintf(w.file, sizeof w.file, "lib%s.so.%d", stem, major);
        void *library = find(&w);
        if (library)
            return rumor_library_bind(library, w.file, symbols, table, err);
    }
    char name[32];
    snprintf(name, sizeof name, "%s", package);
    for (char *c = name; (c = strchr(c, '_'));)
        *c = '-';
    return rumor_fail(err, RUMOR_FAILED,
                      "lib%s.so.%d was not found; set CUDA_HOME, or run `pip install nvidia-%s%s`",
                      stem, newest, name, newest == 12 ? "-cu12" : "");
}
