/* For test_tokenizer.py. It prints a tokenizer's size and start token, and then two lines for each
 * JSON string on standard input: the ids, and the bytes that they stand for in hexadecimal. */
#include <inttypes.h>
#include <jansson.h>
#include <stdlib.h>

#include "model/data/text/tokenizer.h"

static void print(const rumor_tokenizer *tokenizer, const rumor_tokens *tokens) {
    for (size_t i = 0; i < tokens->count; i++)
        printf("%u ", tokens->ids[i]);
    putchar('\n');
    for (size_t i = 0, size; i < tokens->count; i++) {
        const char *bytes = rumor_tokenizer_bytes(tokenizer, tokens->ids[i], &size);
        for (size_t j = 0; j < size; j++)
            printf("%02x", (unsigned char)bytes[j]);
    }
    putchar('\n');
}

int main(int argc, char **argv) {
    rumor_error err;
    rumor_tokenizer *tokenizer;
    rumor_status status = rumor_tokenizer_open(argc > 1 ? argv[1] : "", &tokenizer, &err);
    if (status == RUMOR_OK)
        printf("%zu %" PRId64 "\n", rumor_tokenizer_size(tokenizer),
               rumor_tokenizer_start(tokenizer));
    size_t flags = JSON_DECODE_ANY | JSON_DISABLE_EOF_CHECK | JSON_ALLOW_NUL;
    for (json_t *text; status == RUMOR_OK && (text = json_loadf(stdin, flags, NULL));) {
        rumor_tokens tokens = {0};
        status = rumor_tokenizer_encode(tokenizer, json_string_value(text),
                                        json_string_length(text), &tokens, &err);
        print(tokenizer, &tokens);
        free(tokens.ids);
        json_decref(text);
    }
    if (status != RUMOR_OK)
        fprintf(stderr, "%s\n", err.message);
    rumor_tokenizer_close(tokenizer);
    return (int)status;
}
