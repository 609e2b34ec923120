/* A chat template, which comes with a peer's model, from its text to a conversation's. */
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#include "model/data/text/jinja/render.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    char *source = strndup((const char *)data, size);
    json_t *variables =
        json_pack("{s[{ssss} {ssss}] sb}", "messages", "role", "user", "content", " Caf\xc3\xa9?",
                  "role", "assistant", "content", "Yes.\n", "add_generation_prompt", 1);
    json_t *text = NULL;
    rumor_jinja template;
    rumor_error err;
    if (rumor_jinja_parse(source, &template, &err) == RUMOR_OK)
        rumor_jinja_render(&template, variables, &text, &err);
    json_decref(text);
    json_decref(variables);
    rumor_jinja_free(&template);
    free(source);
    return 0;
}
