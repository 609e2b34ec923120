/* model/hub/export.h: the files that let transformers and PEFT load rumor's weights. Each function
 * returns a new reference, or NULL without memory. Any thread. */
#pragma once

#include <jansson.h>

#include "model/families/spec.h"

/* config.json for a gpt or llama. `vocabulary` counts only if the spec has none. */
json_t *rumor_hub_export_config(const rumor_spec *spec, size_t vocabulary);
/* config.json for the result of tuning a model that had this one. */
json_t *rumor_hub_export_tuned_config(const json_t *original);
/* adapter_config.json for adapters of that rank on the model in the folder `base`. */
json_t *rumor_hub_export_adapter_config(const rumor_spec *spec, unsigned rank, const char *base);
/* tokenizer.json and tokenizer_config.json for a model whose tokens are bytes. */
json_t *rumor_hub_export_byte_tokenizer(void);
json_t *rumor_hub_export_byte_tokenizer_config(void);
