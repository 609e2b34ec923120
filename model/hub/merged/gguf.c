/* A file is a header, the metadata, a table of tensors, and their values, each aligned. */
#include "model/hub/merged/gguf.h"

#include <stdlib.h>

#include "base/text.h"
#include "base/util.h"
#include "model/hub/families/family.h"

enum { VERSION = 3, ALIGNMENT = 32, TYPE_F32 = 0, TYPE_BF16 = 30, FILE_OF_BF16 = 32 };

/* transformers' names for a layer, and llama.cpp's. */
static const char *const NAMES[][2] = {
    {"embed_tokens", "token_embd"},
    {"wte", "token_embd"},
    {"wpe", "position_embd"},
    {"norm", "output_norm"},
    {"ln_f", "output_norm"},
    {"lm_head", "output"},
    {"input_layernorm", "attn_norm"},
    {"ln_1", "attn_norm"},
    {"attn.c_attn", "attn_qkv"},
    {"q_proj", "attn_q"},
    {"k_proj", "attn_k"},
    {"v_proj", "attn_v"},
    {"q_norm", "attn_q_norm"},
    {"k_norm", "attn_k_norm"},
    {"o_proj", "attn_output"},
    {"attn.c_proj", "attn_output"},
    {"post_attention_layernorm", "ffn_norm"},
    {"pre_feedforward_layernorm", "ffn_norm"},
    {"ln_2", "ffn_norm"},
    {"post_feedforward_layernorm", "post_ffw_norm"},
    {"gate_proj", "ffn_gate"},
    {"up_proj", "ffn_up"},
    {"c_fc", "ffn_up"},
    {"down_proj", "ffn_down"},
    {"mlp.c_proj", "ffn_down"},
};

typedef struct {
    char name[RUMOR_NAME_SIZE];
    rumor_tensor_form form;
} entry;

static bool is_of_layer(const char *name, const char *layer) {
    const char *end = strrchr(name, '.');
    size_t before = (size_t)(end - name), length = strlen(layer);
    return before >= length && !strncmp(end - length, layer, length) &&
           (before == length || name[before - length - 1] == '.');
}

static entry entry_of(const rumor_merged *merged, const rumor_parameter *p) {
    const rumor_spec *spec = &merged->network.design.spec;
    bool is_gemma = spec->family == RUMOR_GEMMA3, is_matrix = p->use != RUMOR_AS_VECTOR;
    entry e = {.form = {.precision = is_matrix ? merged->precision : RUMOR_FP32,
                        .transposed = spec->family == RUMOR_GPT && p->use == RUMOR_AS_MATRIX,
                        .added = is_gemma && !is_matrix ? 1 : 0}};
    if (rumor_hub_family_of(spec)->gguf_interleaves &&
        (is_of_layer(p->name, "q_proj") || is_of_layer(p->name, "k_proj")))
        e.form.interleaved = spec->transformer.head_dim;
    size_t i = 0;
    while (i + 1 < RUMOR_COUNT(NAMES) && !is_of_layer(p->name, NAMES[i][0]))
        i++;
    const char *number = strpbrk(p->name, "0123456789");
    if (number)
        rumor_text_append(e.name, sizeof e.name, "blk.%ld.", strtol(number, NULL, 10));
    rumor_text_append(e.name, sizeof e.name, "%s%s",
                      is_gemma && is_of_layer(p->name, "post_attention_layernorm")
                          ? "post_attention_norm"
                          : NAMES[i][1],
                      strrchr(p->name, '.'));
    return e;
}

/* llama.cpp takes these from the family, and not from the file. */
static rumor_status check_settings(const rumor_spec *spec, rumor_error *err) {
    enum { LAYERS_OF_27B = 62 };
    const rumor_transformer *t = &spec->transformer;
    size_t scalar = t->query_scalar ? t->query_scalar : t->head_dim;
    const char *odd = NULL;
    if (spec->family == RUMOR_GEMMA3 &&
        scalar != (t->layers == LAYERS_OF_27B ? t->dim / t->heads : t->head_dim))
        odd = "query_pre_attn_scalar";
    else if (t->full_every != 6 || t->no_rope_every != 4)
        odd = "pattern of layers";
    else if (t->rope_context && rumor_hub_family_of(spec) != &rumor_hub_llama)
        odd = "scaling of RoPE";
    return odd ? rumor_fail(err, RUMOR_BAD_INPUT,
                            "GGUF cannot hold this model's %s; export a folder", odd)
               : RUMOR_OK;
}

static void describe_model(rumor_gguf_metadata *m, const rumor_merged *merged) {
    const rumor_spec *spec = &merged->network.design.spec;
    const rumor_transformer *t = &spec->transformer;
    m->scope = "general";
    rumor_gguf_text(m, "architecture", rumor_hub_family_of(spec)->gguf);
    rumor_gguf_whole(m, "file_type", merged->precision == RUMOR_BF16 ? FILE_OF_BF16 : TYPE_F32);
    m->scope = rumor_hub_family_of(spec)->gguf;
    rumor_gguf_whole(m, "block_count", t->layers);
    rumor_gguf_whole(m, "context_length", t->context);
    rumor_gguf_whole(m, "embedding_length", t->dim);
    rumor_gguf_whole(m, "feed_forward_length", t->mlp);
    rumor_gguf_whole(m, "attention.head_count", t->heads);
    rumor_gguf_real(m,
                    spec->family == RUMOR_GPT ? "attention.layer_norm_epsilon"
                                              : "attention.layer_norm_rms_epsilon",
                    t->epsilon);
    if (spec->family == RUMOR_GPT)
        return;
    rumor_gguf_whole(m, "attention.head_count_kv", t->kv_heads);
    rumor_gguf_whole(m, "attention.key_length", t->head_dim);
    rumor_gguf_whole(m, "attention.value_length", t->head_dim);
    rumor_gguf_whole(m, "rope.dimension_count", t->head_dim);
    rumor_gguf_real(m, "rope.freq_base", t->rope);
    if (spec->family != RUMOR_GEMMA3)
        return;
    rumor_gguf_whole(m, "attention.sliding_window", t->window ? t->window : t->context);
    rumor_gguf_real(m, "rope.freq_base_swa", t->rope_local);
    rumor_gguf_text(m, "rope.scaling.type", "linear");
    rumor_gguf_real(m, "rope.scaling.factor", t->rope_linear);
}

/* Its sizes run from the innermost out. Returns the next tensor's offset. */
static uint64_t list_tensor(FILE *file, const entry *e, size_t rank, size_t rows, size_t columns,
                            uint64_t offset) {
    rumor_gguf_put_text(file, e->name);
    RUMOR_GGUF_PUT(file, uint32_t, (uint32_t)rank);
    RUMOR_GGUF_PUT(file, uint64_t, columns);
    if (rank == 2)
        RUMOR_GGUF_PUT(file, uint64_t, rows);
    RUMOR_GGUF_PUT(file, uint32_t, e->form.precision == RUMOR_BF16 ? TYPE_BF16 : TYPE_F32);
    RUMOR_GGUF_PUT(file, uint64_t, offset);
    return offset +
           rumor_round_up(rumor_precision_bytes(e->form.precision, rows * columns), ALIGNMENT);
}

static void align(FILE *file) {
    for (off_t left = (ALIGNMENT - ftello(file) % ALIGNMENT) % ALIGNMENT; left > 0; left--)
        fputc(0, file);
}

/* Llama 3's scaling of RoPE travels as a last tensor, of what each frequency is divided by. */
static rumor_status write_tensors(rumor_merged *merged, FILE *file, rumor_error *err) {
    const rumor_graph *graph = &merged->network.graph;
    const rumor_parameter *end = graph->parameters + graph->parameter_count;
    const rumor_transformer *t = &merged->network.design.spec.transformer;
    uint64_t offset = 0;
    for (const rumor_parameter *p = graph->parameters; p < end; p++) {
        entry e = entry_of(merged, p);
        size_t rows = p->rank == 2 ? p->shape[e.form.transposed] : 1;
        offset = list_tensor(file, &e, p->rank, rows, p->count / rows, offset);
    }
    if (t->rope_context)
        list_tensor(file, &(entry){.name = "rope_freqs.weight"}, 1, 1, t->head_dim / 2, offset);
    align(file);
    for (const rumor_parameter *p = graph->parameters; p < end; p++) {
        RUMOR_TRY(rumor_merged_write(merged, p, entry_of(merged, p).form, file, err));
        align(file);
    }
    for (size_t i = 0; t->rope_context && i < t->head_dim / 2; i++)
        RUMOR_GGUF_PUT(file, float, (float)rumor_rope_slowdown(t, i));
    align(file);
    return RUMOR_OK;
}

rumor_status rumor_gguf_write(rumor_merged *merged, const rumor_gguf_tokenizer *tokenizer,
                              FILE *file, rumor_error *err) {
    const rumor_network *network = &merged->network;
    RUMOR_TRY(check_settings(&network->design.spec, err));
    char *bytes = NULL;
    size_t size = 0;
    rumor_gguf_metadata metadata = {.file = open_memstream(&bytes, &size)};
    if (!metadata.file)
        return rumor_out_of_memory(err);
    describe_model(&metadata, merged);
    rumor_status status =
        rumor_gguf_describe_tokenizer(&metadata, tokenizer, network->design.outputs, err);
    if (fclose(metadata.file))
        status = rumor_out_of_memory(err);
    if (status == RUMOR_OK) {
        fputs("GGUF", file);
        RUMOR_GGUF_PUT(file, uint32_t, VERSION);
        RUMOR_GGUF_PUT(file, uint64_t,
                       network->graph.parameter_count +
                           (network->design.spec.transformer.rope_context > 0));
        RUMOR_GGUF_PUT(file, uint64_t, metadata.count);
        fwrite(bytes, 1, size, file);
    }
    free(bytes);
    return status == RUMOR_OK ? write_tensors(merged, file, err) : status;
}
