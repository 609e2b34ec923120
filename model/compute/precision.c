#include "model/compute/precision.h"

enum { BLOCK = RUMOR_BLOCK_VALUES, LANES = 8 };

const char *rumor_precision_name(rumor_precision precision) {
    static const char *const names[RUMOR_PRECISIONS] = {"fp32", "bf16", "int8", "int4"};
    return names[precision];
}

/* Unlike fminf and fmaxf, these vectorise. */
static float lesser(float a, float b) {
    return a < b ? a : b;
}

static float greater(float a, float b) {
    return a > b ? a : b;
}

typedef struct {
    float least, most;
} range;

static range range_of(const float *values) {
    float least[LANES], most[LANES];
    for (size_t j = 0; j < LANES; j++) {
        const float *at = values + j;
        least[j] = lesser(lesser(at[0], at[LANES]), lesser(at[2 * LANES], at[3 * LANES]));
        most[j] = greater(greater(at[0], at[LANES]), greater(at[2 * LANES], at[3 * LANES]));
    }
    range all = {least[0], most[0]};
    for (size_t j = 1; j < LANES; j++)
        all = (range){lesser(all.least, least[j]), greater(all.most, most[j])};
    return all;
}

/* The nearest of the codes 0 to `top`, for the grid least + scale code. */
static void find_codes(const float *values, float least, float scale, float top, int32_t *codes) {
    float inverse = scale > 1e-30F ? 1 / scale : 0;
    for (size_t j = 0; j < BLOCK; j++)
        codes[j] = (int32_t)(lesser(greater((values[j] - least) * inverse, 0), top) + 0.5F);
}

static rumor_int8_block to_int8(const float *values) {
    range all = range_of(values);
    float largest = greater(all.most, -all.least);
    rumor_int8_block block = {.scale = largest / INT8_MAX};
    int32_t codes[BLOCK];
    find_codes(values, -largest, block.scale, 2 * INT8_MAX, codes);
    for (size_t j = 0; j < BLOCK; j++)
        block.codes[j] = (int8_t)(codes[j] - INT8_MAX);
    return block;
}

/* The grid that is nearest to the values by least squares, given their codes. */
static void refit(const float *values, const int32_t *codes, float *least, float *scale) {
    float lanes[2][LANES] = {0}, value_sum = 0, product_sum = 0;
    int32_t code_sum = 0, square_sum = 0;
    for (size_t j = 0; j < BLOCK; j++) {
        code_sum += codes[j];
        square_sum += codes[j] * codes[j];
    }
    for (size_t i = 0; i < BLOCK; i += LANES)
        for (size_t j = 0; j < LANES; j++) {
            lanes[0][j] += values[i + j];
            lanes[1][j] += values[i + j] * (float)codes[i + j];
        }
    for (size_t j = 0; j < LANES; j++) {
        value_sum += lanes[0][j];
        product_sum += lanes[1][j];
    }
    int32_t spread = BLOCK * square_sum - code_sum * code_sum;
    if (spread > 0)
        *scale = (BLOCK * product_sum - (float)code_sum * value_sum) / (float)spread;
    *least = (value_sum - *scale * (float)code_sum) / BLOCK;
}

/* Sixteen levels are so few that a grid from the least value to the largest wastes much. Each
 * round of Lloyd's algorithm lowers its error. */
static rumor_int4_block to_int4(const float *values) {
    enum { TOP = 15, ROUNDS = 2 };
    range all = range_of(values);
    float least = all.least, scale = (all.most - all.least) / TOP;
    int32_t codes[BLOCK];
    for (int round = 0; round < ROUNDS; round++) {
        find_codes(values, least, scale, TOP, codes);
        refit(values, codes, &least, &scale);
    }
    rumor_int4_block block = {.scale = rumor_to_bf16(scale), .least = rumor_to_bf16(least)};
    find_codes(values, rumor_from_bf16(block.least), rumor_from_bf16(block.scale), TOP, codes);
    for (size_t j = 0; j < BLOCK / 2; j++)
        block.codes[j] = (uint8_t)(codes[j] | codes[j + BLOCK / 2] << 4);
    return block;
}

void rumor_quantize(rumor_precision precision, size_t count, const float *values, void *out) {
    if (precision == RUMOR_FP32)
        memcpy(out, values, count * sizeof *values);
    for (size_t i = 0; precision == RUMOR_BF16 && i < count; i++)
        ((uint16_t *)out)[i] = rumor_to_bf16(values[i]);
    for (size_t i = 0; precision == RUMOR_INT8 && i < count / BLOCK; i++)
        ((rumor_int8_block *)out)[i] = to_int8(values + i * BLOCK);
    for (size_t i = 0; precision == RUMOR_INT4 && i < count / BLOCK; i++)
        ((rumor_int4_block *)out)[i] = to_int4(values + i * BLOCK);
}
