#include "model/learner/tensor.h"

#include <math.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/text.h"
#include "base/util.h"

/* A fault may map a huge page's worth around it, and so bring back what was given back before. */
static void give_back(const rumor_tensor *tensor, size_t first_byte, size_t bytes) {
    enum { HUGE_PAGE = 2 << 20 };
    size_t behind = rumor_min(first_byte, HUGE_PAGE);
    const char *start = (const char *)tensor->data + first_byte - behind;
    size_t into_page = (uintptr_t)start % (size_t)sysconf(_SC_PAGESIZE);
    madvise((void *)(start - into_page), into_page + behind + bytes, MADV_DONTNEED);
}

/* With a constant type, the loop vectorises. */
static inline void read_as(rumor_dtype dtype, const char *data, size_t count, float *restrict out) {
    const rumor_tensor part = {.dtype = dtype, .data = data};
    for (size_t i = 0; i < count; i++)
        out[i] = rumor_tensor_value(&part, i);
}

bool rumor_tensor_read(const rumor_tensor *tensor, size_t first, size_t count, float *out) {
    size_t width = tensor->dtype == RUMOR_DTYPE_F32 ? sizeof(float) : sizeof(uint16_t);
    const char *data = (const char *)tensor->data + first * width;
    if (tensor->dtype == RUMOR_DTYPE_F32)
        memcpy(out, data, count * width);
    else if (tensor->dtype == RUMOR_DTYPE_BF16)
        read_as(RUMOR_DTYPE_BF16, data, count, out);
    else
        read_as(RUMOR_DTYPE_F16, data, count, out);
    if (tensor->is_mapped)
        give_back(tensor, first * width, count * width);
    int all_finite = 1;
    for (size_t i = 0; i < count; i++)
        all_finite &= fabsf(out[i]) < INFINITY;
    return all_finite;
}

typedef struct {
    char text[160];
} shape_words;

static shape_words in_words(const size_t *shape, size_t rank) {
    shape_words words = {""};
    for (size_t i = 0; i < rank; i++)
        rumor_text_append(words.text, sizeof words.text, "%s%zu", i ? ", " : "", shape[i]);
    return words;
}

rumor_status rumor_tensor_expect(const rumor_tensor *tensor, const char *name, const size_t *shape,
                                 size_t rank, rumor_error *err) {
    if (!tensor)
        return rumor_fail(err, RUMOR_BAD_INPUT, "tensor %s is missing", name);
    if (!rumor_tensor_is_float(tensor))
        return rumor_fail(err, RUMOR_BAD_INPUT, "tensor %s is not F32, F16 or BF16", name);
    if (tensor->rank != rank || memcmp(tensor->shape, shape, rank * sizeof *shape) != 0)
        return rumor_fail(err, RUMOR_BAD_INPUT,
                          "tensor %s has shape [%s], but the model needs [%s]", name,
                          in_words(tensor->shape, tensor->rank).text, in_words(shape, rank).text);
    return RUMOR_OK;
}
