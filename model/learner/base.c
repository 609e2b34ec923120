/* Tensors go a piece at a time, so that the host never holds a large one twice. */
#include "model/learner/base.h"

#include <stdlib.h>

#include "base/util.h"
#include "model/learner/state.h"

enum { PIECE = 1 << 18 };

static bool can_borrow(const rumor_network *network, const rumor_parameter *p,
                       const rumor_tensor *tensor) {
    bool is_alike = (p->precision == RUMOR_FP32 && tensor->dtype == RUMOR_DTYPE_F32) ||
                    (p->precision == RUMOR_BF16 && tensor->dtype == RUMOR_DTYPE_BF16);
    return p->role == RUMOR_FROZEN && !network->device->ops->submit && tensor->is_mapped &&
           is_alike && !p->sizes[0] && !p->padding &&
           (uintptr_t)tensor->data % rumor_precision_bytes(p->precision, 1) == 0;
}

static rumor_status load_rearranged(rumor_network *network, const rumor_parameter *p,
                                    const rumor_tensor *tensor, rumor_error *err) {
    rumor_device *device = network->device;
    float *values = malloc(rumor_max(p->count, 1) * sizeof *values);
    if (!values)
        return rumor_out_of_memory(err);
    rumor_state_arrange(p, tensor, values);
    device->ops->load_values(device, p->count, values, rumor_network_place(network, p));
    free(values);
    return RUMOR_OK;
}

static rumor_status load_tensor(rumor_network *network, const rumor_parameter *p,
                                const rumor_tensor *tensor, float *piece, rumor_error *err) {
    rumor_device *device = network->device;
    RUMOR_TRY(rumor_tensor_expect(tensor, p->name, p->shape, p->rank, err));
    bool borrows = can_borrow(network, p, tensor);
    for (size_t first = 0; first < p->count; first += PIECE) {
        size_t count = rumor_min(PIECE, p->count - first);
        if (!rumor_tensor_read(tensor, first, count, piece))
            return rumor_fail(err, RUMOR_BAD_INPUT, "tensor %s holds a value that is not finite",
                              p->name);
        if (!borrows && !p->sizes[0])
            device->ops->load_frozen(device, count, piece,
                                     rumor_buffer_at(rumor_network_place(network, p), first));
    }
    if (borrows)
        rumor_network_borrow(network, p, tensor->data);
    return p->sizes[0] ? load_rearranged(network, p, tensor, err) : RUMOR_OK;
}

rumor_status rumor_load_base(rumor_network *network, rumor_tensor_finder *find, void *context,
                             rumor_error *err) {
    const rumor_graph *graph = &network->graph;
    float *piece = malloc(PIECE * sizeof *piece);
    rumor_status status = piece ? RUMOR_OK : rumor_out_of_memory(err);
    for (size_t i = 0; status == RUMOR_OK && i < graph->parameter_count; i++) {
        const rumor_parameter *p = &graph->parameters[i];
        if (!p->is_new)
            status = load_tensor(network, p, find(context, p->name), piece, err);
    }
    free(piece);
    rumor_network_rebind(network);
    return status;
}
