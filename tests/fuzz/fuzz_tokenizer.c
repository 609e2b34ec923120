/* A tokenizer.json, which may come from a peer, and encoding with it. The input's first line is the
 * text, and the rest is the file. */
#include <assert.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "model/data/text/tokenizer.h"

static void encode(const char *path, const char *text, size_t size) {
    rumor_error err;
    rumor_tokenizer *tokenizer;
    if (rumor_tokenizer_open(path, &tokenizer, &err) != RUMOR_OK)
        return;
    rumor_tokens tokens = {0};
    rumor_tokenizer_encode(tokenizer, text, size, &tokens, &err);
    for (size_t i = 0; i < tokens.count; i++)
        assert(rumor_tokenizer_bytes(tokenizer, tokens.ids[i], &(size_t){0}));
    free(tokens.ids);
    rumor_tokenizer_close(tokenizer);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    const uint8_t *json = memchr(data, '\n', size);
    if (!json)
        return 0;
    size_t length = (size_t)(json - data);
    int file = memfd_create("tokenizer", 0);
    if (file < 0 || write(file, json, size - length) != (ssize_t)(size - length))
        abort();
    char path[32];
    snprintf(path, sizeof path, "/proc/self/fd/%d", file);
    encode(path, (const char *)data, length);
    close(file);
    return 0;
}
