#include "model/learner/state.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/text.h"
#include "base/util.h"

enum {
    NAME_SIZE = RUMOR_NAME_SIZE + 32,
    BAND = 16, /* Rows of a transposition at a time, which keeps both sides in cache. */
};

/* The step count, as the bytes of a little-endian 64-bit number. */
static const char STEPS_NAME[] = "optimizer.step";

static const char BEST_PREFIX[] = "best.";

/* A walk over the tensors of floats: the flat weights, each of the optimizer's moments, and the
 * best weights. */
typedef struct {
    rumor_network *network;
    rumor_optimizer *optimizer;
    float *best; /* Or NULL. */
    bool with_frozen;
    size_t index;

    char name[NAME_SIZE];
    const rumor_parameter *parameter;
    const rumor_moment *moment; /* NULL for weights. */
    rumor_buffer place;         /* On the device... */
    float *on_host;             /* ...unless this is set. */
} walk;

static bool advance(walk *w) {
    const rumor_graph *graph = &w->network->graph;
    size_t moments = w->optimizer ? w->optimizer->kind->moment_count : 0;
    while (w->index < (1 + moments + (w->best != NULL)) * graph->parameter_count) {
        size_t array = w->index / graph->parameter_count;
        w->parameter = &graph->parameters[w->index++ % graph->parameter_count];
        w->moment = array > 0 && array <= moments ? &w->optimizer->kind->moments[array - 1] : NULL;
        if (w->with_frozen && array == 0 && w->parameter->role == RUMOR_FROZEN)
            w->place = rumor_network_place(w->network, w->parameter);
        else if (w->parameter->role > (w->moment ? RUMOR_PLAIN : RUMOR_STATISTIC))
            continue;
        else
            w->place =
                rumor_buffer_at(w->moment ? w->optimizer->moments[array - 1] : graph->weights,
                                w->parameter->offset);
        w->on_host = array > moments ? w->best + w->parameter->offset : NULL;
        memset(w->name, 0, sizeof w->name);
        if (w->moment)
            rumor_text_append(w->name, sizeof w->name, "optimizer.%s.", w->moment->name);
        rumor_text_append(w->name, sizeof w->name, "%s%s", w->on_host ? BEST_PREFIX : "",
                          w->parameter->name);
        return true;
    }
    return false;
}

static walk walk_of(rumor_state state, bool with_best) {
    return (walk){state.network, state.optimizer, .best = with_best ? state.best->values : NULL};
}

/* Copies a parameter between PyTorch's layout and its own, whichever `to_own` says. */
static inline void rearrange(const rumor_parameter *p, rumor_tensor from, float *to, bool to_own) {
    const size_t *sizes = p->sizes, *strides = p->strides;
    for (size_t i = 0; sizes[0] == 0 && i < p->count; i++)
        to[i] = rumor_tensor_value(&from, i);
    for (size_t first = 0; first < sizes[0]; first += BAND)
        for (size_t j = 0; j < sizes[1]; j++)
            for (size_t k = 0; k < sizes[2]; k++)
                for (size_t i = first; i < rumor_min(first + BAND, sizes[0]); i++) {
                    size_t theirs = (i * sizes[1] + j) * sizes[2] + k;
                    size_t own = i * strides[0] + j * strides[1] + k * strides[2];
                    to[to_own ? own : theirs] = rumor_tensor_value(&from, to_own ? theirs : own);
                }
}

rumor_snapshot *rumor_state_snapshot(rumor_state state) {
    const rumor_optimizer *optimizer = state.optimizer;
    walk start = walk_of(state, state.best && state.best->is_written);
    /* A ResNet's file has its frozen tensors too, so that it loads in other libraries. */
    start.with_frozen = rumor_spec_is_pretrained_resnet(&state.network->design.spec);
    /* The block is the table of tensors, then each one's name and values, then the step count. */
    size_t count = optimizer != NULL, size = sizeof(rumor_snapshot) + sizeof optimizer->steps;
    for (walk w = start; advance(&w); count++)
        size += NAME_SIZE + w.parameter->count * sizeof(float);
    rumor_snapshot *snapshot = malloc(size + count * sizeof(rumor_tensor));
    if (!snapshot)
        return NULL;
    snapshot->count = count;

    rumor_tensor *tensor = snapshot->tensors;
    char *next = (char *)&snapshot->tensors[count];
    for (walk w = start; advance(&w); tensor++) {
        const rumor_parameter *p = w.parameter;
        float *values = (float *)(next + NAME_SIZE);
        const float *own =
            w.on_host ? w.on_host : rumor_device_view(state.network->device, w.place, p->count);
        rearrange(p, (rumor_tensor){.dtype = RUMOR_DTYPE_F32, .data = own}, values, false);
        for (size_t i = 0; p->is_variance && i < p->count; i++)
            values[i] = values[i] < 0 ? 0 : values[i]; /* As the layer reads it. */
        *tensor = (rumor_tensor){.name = memcpy(next, w.name, NAME_SIZE),
                                 .dtype = RUMOR_DTYPE_F32,
                                 .rank = p->rank,
                                 .data = values,
                                 .bytes = p->count * sizeof(float)};
        memcpy(tensor->shape, p->shape, sizeof p->shape);
        next += NAME_SIZE + tensor->bytes;
    }
    if (optimizer) {
        size_t bytes = sizeof optimizer->steps;
        *tensor = (rumor_tensor){.name = STEPS_NAME,
                                 .dtype = RUMOR_DTYPE_U8,
                                 .rank = 1,
                                 .shape = {bytes},
                                 .data = memcpy(next, &optimizer->steps, bytes),
                                 .bytes = bytes};
    }
    return snapshot;
}

static rumor_status check_tensor(const char *name, const rumor_parameter *wanted, float least,
                                 const rumor_tensor *tensor, rumor_error *err) {
    RUMOR_TRY(rumor_tensor_expect(tensor, name, wanted->shape, wanted->rank, err));
    for (size_t i = 0; i < wanted->count; i++) {
        float value = rumor_tensor_value(tensor, i);
        if (!isfinite(value) || value < least)
            return rumor_fail(err, RUMOR_BAD_INPUT, "tensor %s holds the impossible value %g", name,
                              (double)value);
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

static bool has_best(const rumor_safetensors *file) {
    size_t count;
    const rumor_tensor *tensors = rumor_safetensors_tensors(file, &count);
    for (size_t i = 0; i < count; i++)
        if (!strncmp(tensors[i].name, BEST_PREFIX, strlen(BEST_PREFIX)))
            return true;
    return false;
}

rumor_status rumor_state_restore(rumor_state state, const rumor_safetensors *file,
                                 rumor_error *err) {
    rumor_device *device = state.network->device;
    const walk start = walk_of(state, state.best && has_best(file));
    for (walk w = start; advance(&w);) {
        bool never_negative = w.moment && w.moment->never_negative;
        RUMOR_TRY(check_tensor(w.name, w.parameter, never_negative ? 0 : -INFINITY,
                               rumor_safetensors_find(file, w.name), err));
    }
    if (state.optimizer) {
        uint64_t steps;
        RUMOR_TRY(read_steps(file, &steps, err));
        state.optimizer->steps = steps;
    }
    if (state.best)
        state.best->is_written = start.best;
    for (walk w = start; advance(&w);) {
        const rumor_tensor *tensor = rumor_safetensors_find(file, w.name);
        float *own = w.on_host ? w.on_host : device->ops->map(device, w.place, w.parameter->count);
        rearrange(w.parameter, *tensor, own, true);
    }
    return RUMOR_OK;
}

void rumor_state_arrange(const rumor_parameter *parameter, const rumor_tensor *from, float *to) {
    rearrange(parameter, *from, to, true);
}
