/* model/hub/merged/gguf_metadata.h: the keys and values at the start of a GGUF file. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>

typedef enum {
    RUMOR_GGUF_U32 = 4,
    RUMOR_GGUF_I32 = 5,
    RUMOR_GGUF_F32 = 6,
    RUMOR_GGUF_BOOL = 7,
    RUMOR_GGUF_STRING = 8,
    RUMOR_GGUF_ARRAY = 9,
} rumor_gguf_type;

/* A failure to write shows when the file is closed. */
typedef struct {
    FILE *file;
    uint64_t count;
    const char *scope; /* Keys are written after it and a dot. */
} rumor_gguf_metadata;

#define RUMOR_GGUF_PUT(file, type, value) fwrite(&(type){value}, sizeof(type), 1, file)

static inline void rumor_gguf_put_text(FILE *file, const char *text) {
    RUMOR_GGUF_PUT(file, uint64_t, strlen(text));
    fputs(text, file);
}

static inline void rumor_gguf_key(rumor_gguf_metadata *m, const char *key, rumor_gguf_type type) {
    m->count++;
    RUMOR_GGUF_PUT(m->file, uint64_t, strlen(m->scope) + 1 + strlen(key));
    fprintf(m->file, "%s.%s", m->scope, key);
    RUMOR_GGUF_PUT(m->file, uint32_t, type);
}

static inline void rumor_gguf_whole(rumor_gguf_metadata *m, const char *key, size_t value) {
    rumor_gguf_key(m, key, RUMOR_GGUF_U32);
    RUMOR_GGUF_PUT(m->file, uint32_t, (uint32_t)value);
}

static inline void rumor_gguf_real(rumor_gguf_metadata *m, const char *key, double value) {
    rumor_gguf_key(m, key, RUMOR_GGUF_F32);
    RUMOR_GGUF_PUT(m->file, float, (float)value);
}

static inline void rumor_gguf_flag(rumor_gguf_metadata *m, const char *key, bool value) {
    rumor_gguf_key(m, key, RUMOR_GGUF_BOOL);
    fputc(value, m->file);
}

static inline void rumor_gguf_text(rumor_gguf_metadata *m, const char *key, const char *value) {
    rumor_gguf_key(m, key, RUMOR_GGUF_STRING);
    rumor_gguf_put_text(m->file, value);
}

/* The caller then puts the items. */
static inline void rumor_gguf_array(rumor_gguf_metadata *m, const char *key, rumor_gguf_type type,
                                    size_t count) {
    rumor_gguf_key(m, key, RUMOR_GGUF_ARRAY);
    RUMOR_GGUF_PUT(m->file, uint32_t, type);
    RUMOR_GGUF_PUT(m->file, uint64_t, count);
}
