/* Smaller passes cost next to nothing, recomputing costs time, and narrower weights cost quality.
 * So they are tried in that order. */
#include "model/learner/memory.h"

#include "base/text.h"
#include "base/util.h"

enum {
    GPU_LOGITS = 1 << 28,
    /* A CPU gains nothing from longer passes, and conversations seldom fill them. */
    CPU_PASS_TOKENS = 1024,
    /* The program, its tokenizer, and a GPU's libraries. */
    RESERVED_BYTES = 256 << 20,
    /* For each trained weight: the optimizer's two moments; and on the host, the best weights and
     * what gossip holds. */
    DEVICE_COPIES = 2,
    HOST_COPIES = 3,
};

static uint64_t needed_bytes(const rumor_network *network, const rumor_device *device,
                             const rumor_memory_bounds *bounds) {
    const rumor_design *design = &network->design;
    bool is_host = !device->ops->submit;
    uint64_t copies = design->training ? DEVICE_COPIES + (is_host ? HOST_COPIES : 0) : 0;
    uint64_t bytes = RESERVED_BYTES + rumor_network_bytes(network, device) +
                     copies * network->trainable * sizeof(float);
    if (is_host && bounds->is_mapped_bf16 && design->base_precision >= RUMOR_BF16)
        bytes -= network->graph.lookup_bytes;
    if (!is_host && design->base_precision > RUMOR_BF16) /* The head is widened for each use. */
        bytes += design->outputs * design->spec.transformer.dim * sizeof(float);
    return bytes;
}

/* False if nothing is left to give up. */
static bool economize(rumor_design *design, const rumor_design *wanted, size_t fewest,
                      rumor_precision narrowest) {
    rumor_precision precision = design->base_precision;
    if (design->samples > fewest) {
        design->samples = rumor_max(design->samples / 2, fewest);
    } else if (design->training && !design->recomputes) {
        design->recomputes = true;
    } else if (precision < narrowest) {
        *design = *wanted;
        design->base_precision = precision + 1;
    } else {
        return false;
    }
    return true;
}

static rumor_economies in_words(const rumor_design *design, const rumor_design *wanted,
                                uint64_t needed, uint64_t room) {
    rumor_economies words = {""};
    bool narrowed = design->base_precision != wanted->base_precision;
    if (!narrowed && !design->recomputes && needed <= room)
        return words;
    char *text = words.text;
    rumor_text_append(text, sizeof words, "%.1f GB of memory are free", (double)room / 1e9);
    if (narrowed)
        rumor_text_append(text, sizeof words,
                          ", so the frozen weights are rounded to %s, which costs some quality",
                          rumor_precision_name(design->base_precision));
    if (design->recomputes)
        rumor_text_append(text, sizeof words,
                          ", %s activations are computed twice, which is slower",
                          narrowed ? "and" : "so");
    if (needed > room)
        rumor_text_append(text, sizeof words, "; the model may still need %.1f GB",
                          (double)needed / 1e9);
    return words;
}

rumor_status rumor_fit_in_memory(rumor_network *network, const rumor_device *device,
                                 const rumor_memory_bounds *bounds, rumor_economies *out,
                                 rumor_error *err) {
    rumor_design wanted = network->design;
    if (wanted.input != RUMOR_INPUT_TOKENS)
        return RUMOR_OK;
    wanted.base_precision = bounds->widest;
    if (device->ops->submit)
        wanted.most_logits = GPU_LOGITS;
    else if (bounds->packs_samples)
        wanted.samples =
            rumor_clamp(CPU_PASS_TOKENS / wanted.length, bounds->fewest, wanted.samples);
    if (device->narrows && wanted.training && wanted.base_precision < RUMOR_BF16)
        wanted.base_precision = RUMOR_BF16; /* Its matmuls would round them to that anyway. */

    rumor_precision narrowest = network->counts[RUMOR_FROZEN] ? bounds->narrowest : RUMOR_FP32;
    rumor_design design = wanted;
    do
        RUMOR_TRY(rumor_network_graph(network, &design, err));
    while (needed_bytes(network, device, bounds) > device->free_bytes &&
           economize(&design, &wanted, bounds->fewest, narrowest));
    *out = in_words(&design, &wanted, needed_bytes(network, device, bounds), device->free_bytes);
    return RUMOR_OK;
}
