/* Text, JSONL and token shards, from their bytes to a batch. The first byte picks the file's name.
 */
#include <assert.h>

#include "base/util.h"
#include "model/data/data.h"
#include "tests/fuzz/named_input.h"

enum { CONTEXT = 3 };

static void take_samples(const rumor_data *data) {
    uint32_t tokens[CONTEXT], next[CONTEXT];
    rumor_batch batch = {.count = 1, .tokens = tokens, .classes = next};
    uint64_t train_count = rumor_data_train_count(data);
    for (uint64_t i = 0; i < train_count + rumor_data_eval_count(data); i++) {
        if (i < train_count)
            rumor_data_train_batch(data, 0, i, &batch);
        else
            rumor_data_eval_batch(data, i - train_count, &batch);
        assert(tokens[1] == next[0] && next[CONTEXT - 1] < rumor_data_job(data)->vocabulary);
    }
}

static void read_as_text(const char *path) {
    rumor_error err;
    rumor_data *data;
    if (rumor_data_open(&(rumor_data_config){.path = path}, &data, &err) != RUMOR_OK)
        return;
    rumor_data_set_language(data, &(rumor_language){.context = CONTEXT});
    json_t *schema = rumor_data_is_text(data) ? rumor_data_schema(data) : NULL;
    rumor_status status = schema ? rumor_data_bind(data, schema, &err) : RUMOR_BAD_INPUT;
    assert(status != RUMOR_REFUSED); /* Text must fit the job that it proposes. */
    if (status == RUMOR_OK)
        take_samples(data);
    json_decref(schema);
    rumor_data_close(data);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    static const char *const extensions[] = {".md", ".jsonl", ".txt", ".bin", ""};
    if (size > 0)
        read_named(data + 1, size - 1, extensions[data[0] % RUMOR_COUNT(extensions)], read_as_text);
    return 0;
}
