#include "model/hub/merged/merged.h"

#include <errno.h>
#include <stdlib.h>

#include "base/text.h"
#include "base/util.h"

rumor_status rumor_merged_open(rumor_merged *merged, const rumor_spec *spec, size_t vocabulary,
                               rumor_error *err) {
    rumor_design design = {.spec = *spec,
                           .input = RUMOR_INPUT_TOKENS,
                           .outputs = vocabulary,
                           .samples = 1,
                           .length = 1,
                           .frozen = true};
    RUMOR_TRY(rumor_network_graph(&merged->network, &design, err));
    return rumor_network_describe(&merged->network, err);
}

void rumor_merged_close(rumor_merged *merged) {
    rumor_network_release(&merged->network);
}

/* One tensor as base[rows, columns] + left[rows, rank] right[rank, columns]. */
typedef struct {
    rumor_tensor base;
    bool transposed; /* The base lies as [columns, rows]. */
    size_t rows, columns, rank;
    float *left, *right, *row;
    void *rounded;
} sum;

static const rumor_tensor *find_adapter(const rumor_merged *merged, const rumor_parameter *p,
                                        char half) {
    char name[2 * RUMOR_NAME_SIZE] = "";
    rumor_text_append(name, sizeof name, "base_model.model.%.*s.lora_%c.weight",
                      (int)(strlen(p->name) - strlen(".weight")), p->name, half);
    return rumor_safetensors_find(merged->adapters, name);
}

static void read_matrix(const rumor_tensor *tensor, bool transposing, float *out) {
    size_t rows = tensor->shape[0], columns = tensor->shape[1];
    for (size_t i = 0; i < rows; i++)
        for (size_t j = 0; j < columns; j++)
            out[transposing ? j * rows + i : i * columns + j] =
                rumor_tensor_value(tensor, i * columns + j);
}

/* PEFT's adapters add B[outputs, rank] A[rank, inputs], even where the base is saved transposed. */
static rumor_status read_adapters(const rumor_merged *merged, const rumor_parameter *p, sum *s,
                                  rumor_error *err) {
    if (!merged->adapters || p->use != RUMOR_AS_MATRIX)
        return RUMOR_OK;
    const rumor_tensor *a = find_adapter(merged, p, 'A'), *b = find_adapter(merged, p, 'B');
    if (!a || !b)
        return rumor_fail(err, RUMOR_BAD_INPUT, "the adapters of %s are missing", p->name);
    s->rank = a->shape[0];
    if (rumor_tensor_expect(a, "lora_A", (size_t[]){s->rank, p->count / p->outputs}, 2, err) ||
        rumor_tensor_expect(b, "lora_B", (size_t[]){p->outputs, s->rank}, 2, err))
        return rumor_wrap(err, "%s", p->name);
    s->left = calloc(s->rows * s->rank + 1, sizeof *s->left);
    s->right = calloc(s->rank * s->columns + 1, sizeof *s->right);
    if (!s->left || !s->right)
        return rumor_out_of_memory(err);
    bool by_inputs = (merged->network.design.spec.family == RUMOR_GPT) != s->transposed;
    read_matrix(by_inputs ? a : b, by_inputs, s->left);
    read_matrix(by_inputs ? b : a, by_inputs, s->right);
    return RUMOR_OK;
}

static void find_row(const sum *s, size_t i, float added) {
    float *restrict row = s->row;
    for (size_t j = 0; j < s->columns; j++)
        row[j] = added +
                 rumor_tensor_value(&s->base, s->transposed ? j * s->rows + i : i * s->columns + j);
    for (size_t k = 0; k < s->rank; k++)
        for (size_t j = 0; j < s->columns; j++)
            row[j] += s->left[i * s->rank + k] * s->right[k * s->columns + j];
}

static rumor_status write_rows(const rumor_merged *merged, const rumor_parameter *p, sum *s,
                               rumor_tensor_form form, FILE *file, rumor_error *err) {
    RUMOR_TRY(read_adapters(merged, p, s, err));
    s->row = calloc(s->columns, sizeof *s->row);
    s->rounded = calloc(s->columns, sizeof *s->row);
    if (!s->row || !s->rounded)
        return rumor_out_of_memory(err);
    for (size_t i = 0, head = form.interleaved; i < s->rows; i++) {
        find_row(s, head ? i - i % head + i % head / 2 + i % 2 * (head / 2) : i, form.added);
        rumor_quantize(form.precision, s->columns, s->row, s->rounded);
        if (fwrite(s->rounded, rumor_precision_bytes(form.precision, s->columns), 1, file) != 1)
            return rumor_fail(err, RUMOR_FAILED, "%s", strerror(errno));
    }
    return RUMOR_OK;
}

rumor_status rumor_merged_write(rumor_merged *merged, const rumor_parameter *tensor,
                                rumor_tensor_form form, FILE *file, rumor_error *err) {
    const rumor_tensor *base = merged->find(merged->context, tensor->name);
    RUMOR_TRY(rumor_tensor_expect(base, tensor->name, tensor->shape, tensor->rank, err));
    sum s = {*base, form.transposed,
             .rows = tensor->rank == 2 ? tensor->shape[form.transposed] : 1};
    s.columns = tensor->count / s.rows;
    rumor_status status = write_rows(merged, tensor, &s, form, file, err);
    free(s.left);
    free(s.right);
    free(s.row);
    free(s.rounded);
    return status;
}

rumor_status rumor_merged_write_safetensors(rumor_merged *merged, FILE *file, rumor_error *err) {
    const rumor_graph *graph = &merged->network.graph;
    rumor_tensor *tensors = calloc(graph->parameter_count, sizeof *tensors);
    json_t *metadata = json_pack("{ss}", "format", "pt");
    for (size_t i = 0; tensors && i < graph->parameter_count; i++) {
        const rumor_parameter *p = &graph->parameters[i];
        tensors[i] = (rumor_tensor){.name = p->name,
                                    .dtype = merged->precision == RUMOR_BF16 ? RUMOR_DTYPE_BF16
                                                                             : RUMOR_DTYPE_F32,
                                    .rank = p->rank,
                                    .shape = {p->shape[0], p->shape[1]},
                                    .bytes = rumor_precision_bytes(merged->precision, p->count)};
    }
    rumor_status status =
        tensors && metadata
            ? rumor_safetensors_write_header(file, tensors, graph->parameter_count, metadata, err)
            : rumor_out_of_memory(err);
    free(tensors);
    json_decref(metadata);
    for (size_t i = 0; status == RUMOR_OK && i < graph->parameter_count; i++)
        status = rumor_merged_write(merged, &graph->parameters[i],
                                    (rumor_tensor_form){.precision = merged->precision}, file, err);
    return status;
}
