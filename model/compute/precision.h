/* model/compute/precision.h: the forms in which frozen weights are held. Any thread. */
#pragma once

#include <stddef.h>
#include <stdint.h>
#include <string.h>

/* From the widest to the narrowest. */
typedef enum { RUMOR_FP32, RUMOR_BF16, RUMOR_INT8, RUMOR_INT4, RUMOR_PRECISIONS } rumor_precision;

enum { RUMOR_BLOCK_VALUES = 32 }; /* That share a scale. No block spans two rows of a matrix. */

/* Value j is scale codes[j]. */
typedef struct {
    float scale;
    int8_t codes[RUMOR_BLOCK_VALUES];
} rumor_int8_block;

/* Value j is least + scale code. Byte j has code j in its low half, and code j + 16 in its high. */
typedef struct {
    uint16_t scale, least; /* In bf16. */
    uint8_t codes[RUMOR_BLOCK_VALUES / 2];
} rumor_int4_block;

static inline float rumor_from_bf16(uint16_t half) {
    uint32_t bits = (uint32_t)half << 16;
    float value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

/* Rounds a finite value to the nearest, and to even on a tie. */
static inline uint16_t rumor_to_bf16(float value) {
    uint32_t bits;
    memcpy(&bits, &value, sizeof bits);
    return (uint16_t)((bits + 0x7fff + (bits >> 16 & 1)) >> 16);
}

/* With int8 and int4, `count` is a whole number of blocks, here and below. */
static inline size_t rumor_precision_bytes(rumor_precision precision, size_t count) {
    size_t blocks = count / RUMOR_BLOCK_VALUES;
    return precision == RUMOR_INT4   ? blocks * sizeof(rumor_int4_block)
           : precision == RUMOR_INT8 ? blocks * sizeof(rumor_int8_block)
           : precision == RUMOR_BF16 ? count * sizeof(uint16_t)
                                     : count * sizeof(float);
}

const char *rumor_precision_name(rumor_precision precision); /* "bf16" */
/* The values must be finite. */
void rumor_quantize(rumor_precision precision, size_t count, const float *values, void *out);
