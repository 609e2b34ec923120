#include "model/layers/graph.h"

#include <string.h>

#include "base/text.h"
#include "base/util.h"

enum { ALIGNMENT = 64 }; /* In values or in bytes: enough for cache lines, GPUs and structs. */

static rumor_buffer carve(rumor_arena *arena, size_t count) {
    rumor_buffer buffer = rumor_buffer_at(arena->memory, arena->used);
    arena->used += rumor_round_up(count, ALIGNMENT);
    arena->size = rumor_max(arena->size, arena->used);
    return buffer;
}

rumor_weight rumor_plan_weight(rumor_plan *plan, const char *layer, rumor_parameter parameter) {
    char name[RUMOR_NAME_SIZE] = "";
    rumor_text_append(name, sizeof name, "%s%s%s.%s",
                      parameter.is_adapter ? "base_model.model." : "", plan->prefix, layer,
                      parameter.name);
    memcpy(parameter.name, name, sizeof name);
    parameter.count = 1;
    for (size_t i = 0; i < parameter.rank; i++)
        parameter.count *= parameter.shape[i];
    if (plan->lora && !parameter.is_adapter)
        parameter.role = RUMOR_FROZEN;
    parameter.offset = plan->next[parameter.role];
    plan->next[parameter.role] += parameter.count;
    plan->unclaimed += parameter.count;
    if (plan->parameters)
        plan->parameters[plan->parameter_count] = parameter;
    plan->parameter_count++;

    rumor_buffer home = parameter.role == RUMOR_FROZEN ? plan->frozen : plan->weights;
    rumor_weight weight = {.values = rumor_buffer_at(home, parameter.offset),
                           .replaced = parameter.role == RUMOR_MATRIX};
    bool has_copy = plan->rounded.memory && parameter.role != RUMOR_FROZEN;
    weight.operand = has_copy ? rumor_buffer_at(plan->rounded, parameter.offset) : weight.values;
    if (parameter.role <= RUMOR_PLAIN)
        weight.gradient = rumor_buffer_at(plan->gradients, parameter.offset);
    return weight;
}

rumor_weight rumor_plan_vector(rumor_plan *plan, const char *layer, const char *name, size_t count,
                               float start) {
    rumor_parameter vector = {.rank = 1, .shape = {count}, .centre = start, .role = RUMOR_PLAIN};
    rumor_text_append(vector.name, sizeof vector.name, "%s", name);
    return rumor_plan_weight(plan, layer, vector);
}

rumor_buffer rumor_plan_values(rumor_plan *plan, size_t width) {
    plan->largest_array = rumor_max(plan->largest_array, plan->rows * width);
    return carve(&plan->values, plan->rows * width);
}

rumor_buffer rumor_plan_gradient(rumor_plan *plan, size_t width) {
    return plan->training ? carve(&plan->slopes, plan->rows * width) : (rumor_buffer){0};
}

rumor_buffer rumor_plan_keep(rumor_plan *plan, size_t count) {
    return carve(&plan->kept, count);
}

rumor_flow rumor_plan_flow(rumor_plan *plan, size_t height, size_t width, size_t channels,
                           const rumor_flow *residual) {
    rumor_flow flow = {.height = height, .width = width, .channels = channels};
    size_t size = rumor_flow_size(flow);
    flow.values = residual && !plan->training ? residual->values : rumor_plan_values(plan, size);
    flow.gradient = residual ? residual->gradient : rumor_plan_gradient(plan, size);
    return flow;
}

rumor_flow rumor_plan_layer(rumor_plan *plan, const rumor_layer_kind *kind, const char *name,
                            const void *state, size_t size, rumor_flow y) {
    if (plan->layers) {
        rumor_layer *layer = &plan->layers[plan->layer_count];
        *layer = (rumor_layer){.kind = kind,
                               .state = memcpy(plan->states + plan->state_bytes, state, size),
                               .y = y,
                               .parameters = plan->unclaimed};
        rumor_text_append(layer->name, sizeof layer->name, "%s%s", plan->prefix, name);
    }
    plan->layer_count++;
    plan->state_bytes += rumor_round_up(size, ALIGNMENT);
    plan->unclaimed = 0;
    return y;
}

rumor_block rumor_plan_begin_block(const rumor_plan *plan) {
    return (rumor_block){.values = plan->values.used, .slopes = plan->slopes.used};
}

void rumor_plan_end_block(rumor_plan *plan, rumor_block block) {
    plan->slopes.used = block.slopes;
    if (!plan->training)
        plan->values.used = block.values;
}
