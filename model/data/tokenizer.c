#include "model/data/tokenizer.h"

rumor_status rumor_tokenizer_open(const char *path, rumor_tokenizer **out, rumor_error *err) {
    *out = NULL;
    return rumor_fail(err, RUMOR_BAD_INPUT, "%s: this build reads no tokenizers", path);
}

void rumor_tokenizer_close(rumor_tokenizer *tokenizer) {
    (void)tokenizer;
}
size_t rumor_tokenizer_size(const rumor_tokenizer *tokenizer) {
    (void)tokenizer;
    return 0;
}
rumor_status rumor_tokenizer_encode(rumor_tokenizer *tokenizer, const char *text, size_t size,
                                    rumor_tokens *out, rumor_error *err) {
    (void)tokenizer, (void)text, (void)size, (void)out;
    return rumor_fail(err, RUMOR_BAD_INPUT, "this build reads no tokenizers");
}
const char *rumor_tokenizer_bytes(const rumor_tokenizer *tokenizer, uint32_t id, size_t *size) {
    (void)tokenizer, (void)id;
    *size = 0;
    return NULL;
}
rumor_status rumor_tokens_append(rumor_tokens *tokens, uint32_t id, rumor_error *err) {
    (void)tokens, (void)id;
    return rumor_fail(err, RUMOR_BAD_INPUT, "this build reads no tokenizers");
}
