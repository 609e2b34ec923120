#include "model/state.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/text.h"

enum { NAME_SIZE = 64, MAX_ENTRIES = 2 * RUMOR_MAX_LAYERS * (1 + RUMOR_MAX_MOMENTS) };

/* The step count, as the bytes of a little-endian 64-bit number. */
static const char STEPS_NAME[] = "optimizer.step";

/* One tensor of floats, and where the learner keeps it. */
typedef struct {
    char name[NAME_SIZE];
    const rumor_parameter *parameter;
    float *values;
    size_t bytes;
    bool never_negative;
} entry;

typedef struct {
    size_t count;
    entry entries[MAX_ENTRIES];
} inventory;

/* `moment` is NULL for the weights. */
static void list_array(inventory *list, const rumor_network *network, float *flat,
                       const rumor_moment *moment) {
    for (size_t i = 0; i < network->parameter_count; i++) {
        const rumor_parameter *parameter = &network->parameters[i];
        entry *item = &list->entries[list->count++];
        *item = (entry){.parameter = parameter,
                        .values = flat + parameter->offset,
                        .bytes = parameter->shape[0] * parameter->shape[1] * sizeof(float),
                        .never_negative = moment && moment->never_negative};
        if (moment)
            rumor_text_append(item->name, sizeof item->name, "optimizer.%s.", moment->name);
        rumor_text_append(item->name, sizeof item->name, "%s", parameter->name);
    }
}

static void list_state(inventory *list, rumor_network *network, rumor_optimizer *optimizer) {
    list->count = 0;
    list_array(list, network, rumor_network_weights(network), NULL);
    for (size_t i = 0; optimizer && i < optimizer->kind->moment_count; i++)
        list_array(list, network, rumor_optimizer_moment(optimizer, i),
                   &optimizer->kind->moments[i]);
}

/* to[columns, rows] = from[rows, columns], on floats that may be unaligned. A band of rows at a
 * time keeps both sides in cache. */
static void transpose(void *to, const void *from, size_t rows, size_t columns) {
    enum { BAND = 8 };
    for (size_t first = 0; first < rows; first += BAND)
        for (size_t column = 0; column < columns; column++)
            for (size_t row = first; row < first + BAND && row < rows; row++)
                memcpy((char *)to + (column * rows + row) * sizeof(float),
                       (const char *)from + (row * columns + column) * sizeof(float),
                       sizeof(float));
}

rumor_snapshot *rumor_state_snapshot(rumor_network *network, rumor_optimizer *optimizer) {
    inventory list;
    list_state(&list, network, optimizer);

    /* The block is the table of tensors, then each one's name and values, then the step count. */
    size_t count = list.count + (optimizer != NULL);
    size_t size = sizeof(rumor_snapshot) + count * sizeof(rumor_tensor) + sizeof optimizer->steps;
    for (size_t i = 0; i < list.count; i++)
        size += NAME_SIZE + list.entries[i].bytes;
    rumor_snapshot *snapshot = malloc(size);
    if (!snapshot)
        return NULL;
    snapshot->count = count;

    char *next = (char *)&snapshot->tensors[count];
    for (size_t i = 0; i < list.count; i++) {
        const entry *item = &list.entries[i];
        const size_t *shape = item->parameter->shape;
        memcpy(next, item->name, NAME_SIZE);
        transpose(next + NAME_SIZE, item->values, shape[1], shape[0]);
        snapshot->tensors[i] = (rumor_tensor){.name = next,
                                              .dtype = RUMOR_DTYPE_F32,
                                              .rank = item->parameter->rank,
                                              .shape = {shape[0], shape[1]},
                                              .data = next + NAME_SIZE,
                                              .bytes = item->bytes};
        next += NAME_SIZE + item->bytes;
    }
    if (optimizer) {
        size_t bytes = sizeof optimizer->steps;
        snapshot->tensors[list.count] =
            (rumor_tensor){.name = STEPS_NAME,
                           .dtype = RUMOR_DTYPE_U8,
                           .rank = 1,
                           .shape = {bytes},
                           .data = memcpy(next, &optimizer->steps, bytes),
                           .bytes = bytes};
    }
    return snapshot;
}

static rumor_phrase shape_phrase(const size_t *shape, size_t rank) {
    rumor_phrase phrase = {""};
    for (size_t i = 0; i < rank; i++)
        rumor_text_append(phrase.text, sizeof phrase.text, "%s%zu", i ? ", " : "", shape[i]);
    return phrase;
}

static rumor_status check_tensor(const entry *item, const rumor_tensor *tensor, rumor_error *err) {
    const rumor_parameter *wanted = item->parameter;
    if (!tensor)
        return rumor_fail(err, RUMOR_BAD_INPUT, "tensor %s is missing", item->name);
    if (tensor->dtype != RUMOR_DTYPE_F32)
        return rumor_fail(err, RUMOR_BAD_INPUT, "tensor %s is not F32", item->name);
    if (tensor->rank != wanted->rank ||
        memcmp(tensor->shape, wanted->shape, wanted->rank * sizeof(size_t)) != 0)
        return rumor_fail(err, RUMOR_BAD_INPUT,
                          "tensor %s has shape [%s], but the model needs [%s]", item->name,
                          shape_phrase(tensor->shape, tensor->rank).text,
                          shape_phrase(wanted->shape, wanted->rank).text);
    for (size_t at = 0; at < tensor->bytes; at += sizeof(float)) {
        float value;
        memcpy(&value, (const char *)tensor->data + at, sizeof value);
        if (!isfinite(value) || (item->never_negative && value < 0))
            return rumor_fail(err, RUMOR_BAD_INPUT, "tensor %s holds the impossible value %g",
                              item->name, (double)value);
    }
    return RUMOR_OK;
}

static rumor_status read_steps(const rumor_safetensors *file, uint64_t *steps, rumor_error *err) {
    const rumor_tensor *tensor = rumor_safetensors_find(file, STEPS_NAME);
    if (!tensor || tensor->dtype != RUMOR_DTYPE_U8 || tensor->bytes != sizeof *steps)
        return rumor_fail(err, RUMOR_BAD_INPUT, "tensor %s is missing or malformed", STEPS_NAME);
    memcpy(steps, tensor->data, sizeof *steps);
    if (*steps > INT64_MAX)
        return rumor_fail(err, RUMOR_BAD_INPUT, "tensor %s holds an impossible count", STEPS_NAME);
    return RUMOR_OK;
}

rumor_status rumor_state_restore(rumor_network *network, rumor_optimizer *optimizer,
                                 const rumor_safetensors *file, rumor_error *err) {
    inventory list;
    list_state(&list, network, optimizer);
    for (const entry *item = list.entries; item < list.entries + list.count; item++)
        RUMOR_TRY(check_tensor(item, rumor_safetensors_find(file, item->name), err));
    if (optimizer) {
        uint64_t steps;
        RUMOR_TRY(read_steps(file, &steps, err));
        optimizer->steps = steps;
    }
    for (const entry *item = list.entries; item < list.entries + list.count; item++)
        transpose(item->values, rumor_safetensors_find(file, item->name)->data,
                  item->parameter->shape[0], item->parameter->shape[1]);
    return RUMOR_OK;
}
