/* The .npy parser, and reading every value of what it accepts. The input is tried as a whole file,
 * and as a header and values behind a sound preamble, which mutations would take long to find. */
#include <stdlib.h>
#include <string.h>

#include "model/data/array/npy.h"

static void read_all(const uint8_t *bytes, size_t size) {
    rumor_error err;
    rumor_npy array;
    if (rumor_npy_parse(bytes, size, &array, &err) != RUMOR_OK)
        return;
    for (size_t row = 0; row < array.rows; row++) {
        if (rumor_npy_is_text(&array))
            rumor_npy_text(&array, row);
        for (size_t i = 0; !rumor_npy_is_text(&array) && i < array.features; i++)
            rumor_npy_number(&array, row, i);
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    read_all(data, size);
    const uint8_t *header_end = memchr(data, '\n', size);
    size_t length = header_end ? (size_t)(header_end - data) + 1 : size;
    const uint8_t preamble[] = {
        0x93, 'N', 'U', 'M', 'P', 'Y', 1, 0, (uint8_t)length, (uint8_t)(length >> 8)};
    uint8_t *file = malloc(sizeof preamble + size);
    if (!file)
        abort();
    memcpy(file, preamble, sizeof preamble);
    memcpy(file + sizeof preamble, data, size);
    read_all(file, sizeof preamble + size);
    free(file);
    return 0;
}
