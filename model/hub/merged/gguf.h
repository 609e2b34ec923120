/* model/hub/merged/gguf.h: a language model as one GGUF file, for llama.cpp. */
#pragma once

#include "model/hub/merged/gguf_tokenizer.h"
#include "model/hub/merged/merged.h"

/* Refuses a model that llama.cpp would compute otherwise. */
rumor_status rumor_gguf_write(rumor_merged *merged, const rumor_gguf_tokenizer *tokenizer,
                              FILE *file, rumor_error *err);
