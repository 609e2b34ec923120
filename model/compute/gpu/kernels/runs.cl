/* Memory is fast only if each thread moves 16 bytes at a time, so most kernels work on runs of
 * values. `left` says how many the row still has. A run that is cut short, or is not aligned, moves
 * value by value; what lies past the end reads as zeros, and so does an absent array. */
typedef struct {
    float at[RUMOR_RUN];
} run;

#define get_run(x, i, left) load_run(PASS(x), i, left)
#define put_run(x, i, left, values) store_run(PASS(x), i, left, values)
/* clang-format off */
#define EACH_IN_RUN(j) UNROLL for (uint j = 0; j < RUMOR_RUN; j++)
/* clang-format on */

#define halves(x) ((GLOBAL ushort *)(x) + x##_place / 2) /* Only for bf16. */

FUNCTION run load_run(ARRAY(x), ulong i, uint left) {
    run values = {{0}};
    if (!x)
        return values;
    bool whole = left >= RUMOR_RUN && (x_place / 2 + i) % RUMOR_RUN == 0;
    if (x_place & 1) {
        GLOBAL const ushort *from = halves(x) + i;
        if (whole) {
            uint4 a = *(GLOBAL const uint4 *)from;
            run wide = {{low_half(a.x), high_half(a.x), low_half(a.y), high_half(a.y),
                         low_half(a.z), high_half(a.z), low_half(a.w), high_half(a.w)}};
            return wide;
        }
        EACH_IN_RUN (j)
            values.at[j] = j < left ? low_half(from[j]) : 0;
    } else {
        GLOBAL const float *from = (GLOBAL const float *)words(x) + i;
        if (whole) {
            float4 a = ((GLOBAL const float4 *)from)[0], b = ((GLOBAL const float4 *)from)[1];
            run both = {{a.x, a.y, a.z, a.w, b.x, b.y, b.z, b.w}};
            return both;
        }
        EACH_IN_RUN (j)
            values.at[j] = j < left ? from[j] : 0;
    }
    return values;
}

FUNCTION void store_run(ARRAY(x), ulong i, uint left, run values) {
    const float *v = values.at;
    bool whole = left >= RUMOR_RUN && (x_place / 2 + i) % RUMOR_RUN == 0;
    if (whole && x_place & 1) {
        uint4 pairs = {pack_pair(v[0], v[1]), pack_pair(v[2], v[3]), pack_pair(v[4], v[5]),
                       pack_pair(v[6], v[7])};
        ((GLOBAL uint4 *)x)[(x_place / 2 + i) / 8] = pairs;
    } else if (whole) {
        GLOBAL float4 *to = (GLOBAL float4 *)(words(x) + i);
        float4 a = {v[0], v[1], v[2], v[3]}, b = {v[4], v[5], v[6], v[7]};
        to[0] = a;
        to[1] = b;
    } else if (x_place & 1) {
        EACH_IN_RUN (j)
            if (j < left)
                (halves(x) + i)[j] = (ushort)pack_pair(v[j], 0);
    } else {
        EACH_IN_RUN (j)
            if (j < left)
                (words(x) + i)[j] = as_uint(v[j]);
    }
}

/* From frozen weights in the forms of model/compute/precision.h. Their place counts values, and a
 * run lies within one block. */
FUNCTION run widen_run(ARRAY(x), uint bits, ulong i, uint left) {
    ulong at = x_place / 2 + i;
    uint first = (uint)at % 32;
    run values;
    if (bits == 16) {
        EACH_IN_RUN (j)
            values.at[j] = j < left ? low_half(((GLOBAL const ushort *)x)[at + j]) : 0;
    } else if (bits == 8) {
        GLOBAL const uint *block = x + at / 32 * 9;
        EACH_IN_RUN (j) {
            uint byte = block[1 + first / 4 + j / 4] >> j % 4 * 8 & 255;
            values.at[j] = as_float(block[0]) * (float)((int)(byte ^ 128) - 128);
        }
    } else {
        GLOBAL const uint *block = x + at / 32 * 5;
        EACH_IN_RUN (j) {
            uint code = block[1 + first % 16 / 4 + j / 4] >> (j % 4 * 8 + first / 16 * 4) & 15;
            values.at[j] = high_half(block[0]) + low_half(block[0]) * (float)code;
        }
    }
    return values;
}

FUNCTION run add_runs(run a, run b) {
    EACH_IN_RUN (j)
        a.at[j] += b.at[j];
    return a;
}
