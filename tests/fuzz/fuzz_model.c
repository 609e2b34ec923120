/* What a peer may send to say which model to build: a Hugging Face config.json, or a job. Each goes
 * as far as the plan of its network, where all sizes are worked out and nothing is allocated. */
#include <assert.h>
#include <string.h>

#include "model/hub/config.h"
#include "model/learner/feeder.h"
#include "node/store/job.h"

static void plan(const rumor_node_job *job) {
    static rumor_schema schema;
    rumor_error err;
    rumor_design design = {.samples = 2, .training = true, .lora = job->terms.recipe.lora};
    if (rumor_spec_parse(job->terms.model, &design.spec, &err) == RUMOR_OK &&
        rumor_schema_from_json(job->schema, &schema, &err) == RUMOR_OK &&
        rumor_design_fit(&design, &schema, &err) == RUMOR_OK)
        rumor_network_graph(&(rumor_network){0}, &design, &err);
}

static void read_as_config(const json_t *json) {
    rumor_error err;
    rumor_hub_config config;
    if (rumor_hub_config_parse(json, &config, &err) != RUMOR_OK)
        return;
    char again[sizeof config.model];
    rumor_status status = rumor_model_canonical(config.model, again, sizeof again, &err);
    assert(status == RUMOR_OK && !strcmp(again, config.model));
    for (size_t i = 0; i < config.end_count; i++)
        assert(config.ends[i] < config.vocabulary);
    assert(config.begin_of_text < (int64_t)config.vocabulary);

    rumor_node_job job;
    status = rumor_job_of_folder(&config, 0, &job, &err);
    assert(status == RUMOR_OK);
    plan(&job);
    rumor_job_free(&job);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    json_t *json = json_loadb((const char *)data, size, 0, NULL);
    if (json)
        read_as_config(json);
    json_decref(json);

    rumor_node_job job;
    if (rumor_job_parse((rumor_span){(const char *)data, size}, &job, &(rumor_error){0}) ==
        RUMOR_OK)
        plan(&job);
    rumor_job_free(&job);
    return 0;
}
