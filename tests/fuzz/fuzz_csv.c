/* A table, from its bytes to a batch: decoding, the parser, the choice of columns, the schema's
 * round trip through JSON, and encoding. An input that is JSON is also read as a peer's schema. */
#include <assert.h>
#include <math.h>

#include "model/data/data.h"
#include "tests/fuzz/named_input.h"

static void read_as_schema(const uint8_t *bytes, size_t size) {
    static rumor_schema schema;
    rumor_error err;
    json_t *json = json_loadb((const char *)bytes, size, JSON_ALLOW_NUL, NULL);
    if (json)
        rumor_schema_from_json(json, &schema, &err);
    json_decref(json);
}

static void take_sample(const rumor_data *data) {
    static float values[RUMOR_MAX_FEATURES];
    uint32_t class = 0;
    float target = 0;
    rumor_batch batch = {.count = 1, .values = values, .classes = &class, .targets = &target};
    rumor_data_train_batch(data, 0, 0, &batch);
    assert(isfinite(target));
    for (size_t i = 0; i < rumor_shape_features(&rumor_data_job(data)->shape); i++)
        assert(isfinite(values[i]));
}

static void read_as_table(const char *path) {
    rumor_error err;
    rumor_data *data;
    if (rumor_data_open(&(rumor_data_config){.path = path}, &data, &err) != RUMOR_OK)
        return;
    json_t *schema = rumor_data_schema(data);
    rumor_status status = schema ? rumor_data_bind(data, schema, &err) : RUMOR_BAD_INPUT;
    assert(status != RUMOR_REFUSED); /* A table must fit the job that it proposes. */
    if (status == RUMOR_OK)
        take_sample(data);
    json_decref(schema);
    rumor_data_close(data);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    read_as_schema(data, size);
    read_named(data, size, ".csv", read_as_table);
    return 0;
}
