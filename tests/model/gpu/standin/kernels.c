/* The kernels in their CUDA dialect, as C. In place of model/compute/gpu/kernels/ptx.cu come the
 * same instructions element by element, with the rows and columns that the PTX manual gives. */
#include <math.h>
#include <string.h>

#include "model/compute/gpu/kernels/shapes.h"
#include "tests/model/gpu/standin/standin.h"
#include "tests/model/gpu/standin/threads.h"

/* NOLINTBEGIN(bugprone-reserved-identifier): these are CUDA's names. */
#define KERNEL void
#define __CUDA_ARCH__ 900
#define __CUDA_ARCH_FEAT_SM90_ALL
#define foresee(address) EXPECT(standin_on_device(address, 1))
#define __device__
#define __forceinline__ inline
#define __shared__ static
#define __align__(bytes) __attribute__((aligned(bytes)))
#define __syncthreads standin_sync_group

typedef struct __align__(16) {
    unsigned x, y, z, w;
}
uint4;

typedef struct __align__(16) {
    float x, y, z, w;
}
float4;

typedef union {
    float value;
    unsigned bits;
} pun;

#define __uint_as_float(x) ((pun){.bits = (x)}.value)
#define __float_as_uint(x) ((pun){.value = (x)}.bits)

typedef struct {
    float value;
    const unsigned short *row;
    unsigned a[16], b[2];
} offering;

/* Shows each lane what all have offered. Two tables take turns, so one wait is enough. */
static const offering *meet_warp(offering own) {
    static offering tables[2][RUMOR_GROUP];
    static bool turns[RUMOR_GROUP];
    offering *table = tables[turns[threadIdx.x] ^= 1];
    table[threadIdx.x] = own;
    standin_sync_warp();
    return table + threadIdx.x / RUMOR_TEAM * RUMOR_TEAM;
}

static float __shfl_xor_sync(unsigned mask, float value, unsigned apart) {
    EXPECT(mask == 0xffffffff);
    apart = standin_is_wrong("shuffle") ? 1 : apart;
    return meet_warp((offering){.value = value})[threadIdx.x % RUMOR_TEAM ^ apart].value;
}
/* NOLINTEND(bugprone-reserved-identifier) */

#include "model/compute/gpu/kernels/dialect.cl"

static float element(const uint *words, uint i) {
    return as_float(i % 2 ? words[i / 2] & 0xffff0000 : words[i / 2] << 16);
}

static void multiply_add(float *c, const uint *a, uint b0, uint b1) {
    static float left[16][16], right[16][8];
    const offering *lanes = meet_warp((offering){.a = {a[0], a[1], a[2], a[3]}, .b = {b0, b1}});
    for (uint lane = 0; LANE == 0 && lane < RUMOR_TEAM; lane++) {
        uint group = lane >> 2, member = lane % 4;
        for (uint i = 0; i < 8; i++)
            left[i < 2 || (i >= 4 && i < 6) ? group : group + 8]
                [member * 2 + (i & 1) + (i < 4 ? 0 : 8)] = element(lanes[lane].a, i);
        for (uint i = 0; i < 4; i++)
            right[member * 2 + (i & 1) + (i < 2 ? 0 : 8)][group] = element(lanes[lane].b, i);
    }
    uint swapped = standin_is_wrong("mma");
    for (uint i = 0; i < 4; i++)
        for (uint k = 0; k < 16; k++)
            c[i] +=
                left[(LANE >> 2) + (i < 2 ? 0 : 8)][k] * right[k ^ swapped][LANE % 4 * 2 + (i & 1)];
    if (GROUP == 1 && THREAD == 5 && standin_is_wrong("thread"))
        c[0] *= 0.9F;
}

static void load_matrices(uint *out, const ushort *row, bool transposed) {
    EXPECT((uintptr_t)row % 16 == 0);
    const offering *lanes = meet_warp((offering){.row = row});
    uint across = LANE / 4, along = LANE % 4 * 2;
    for (uint i = 0; i < 4; i++, lanes += 8)
        out[i] = transposed ? lanes[along].row[across] | (uint)lanes[along + 1].row[across] << 16
                            : lanes[across].row[along] | (uint)lanes[across].row[along + 1] << 16;
}

static struct {
    uint count;
    struct {
        ushort *to;
        const ushort *from;
    } copies[8];
} under_way[RUMOR_GROUP];

/* Until it has been awaited, the place holds NaN. */
static void start_copy(ushort *to, const ushort *from) {
    EXPECT((uintptr_t)to % 16 == 0 && (uintptr_t)from % 16 == 0 && standin_on_device(from, 16));
    uint i = under_way[THREAD].count++;
    EXPECT(i < 8);
    under_way[THREAD].copies[i].to = memset(to, 0xff, 16);
    under_way[THREAD].copies[i].from = from;
}

static void await_copies(void) {
    for (uint i = 0; i < under_way[THREAD].count; i++)
        memcpy(under_way[THREAD].copies[i].to, under_way[THREAD].copies[i].from, 16);
    under_way[THREAD].count = 0;
}

/* A matmul reads its tile, and writes its result, only when it is awaited. */
static struct {
    uint count;
    struct warp_matmul {
        float (*c)[4];
        uint a[16];
        const ushort *tile;
        bool adds;
    } matmuls[2];
} started[RUMOR_GROUP];

static void publish_copies(void) {
    EXPECT(!standin_is_wrong("trap"));
}

static void start_matmul(float (*c)[4], uint (*a)[4], const ushort *tile, bool adds) {
    EXPECT(standin_capability() == 90 && (uintptr_t)tile % 1024 == 0 && started[THREAD].count < 2);
    struct warp_matmul *matmul = &started[THREAD].matmuls[started[THREAD].count++];
    *matmul = (struct warp_matmul){.c = c, .tile = tile, .adds = adds};
    memcpy(matmul->a, a, sizeof matmul->a);
}

static void finish_matmul(const struct warp_matmul *p) {
    offering own = {0};
    memcpy(own.a, p->a, sizeof own.a);
    const offering *lanes = meet_warp(own) + LANE / 4 * 4;
    uint swapped = standin_is_wrong("mma") || standin_is_wrong("wgmma");
    for (uint j = 0; j < 8; j++)
        for (uint i = 0; i < 4; i++) {
            uint n = j * 8 + LANE % 4 * 2 + i % 2;
            float sum = p->adds ? p->c[j][i] : 0;
            for (uint k = 0; k < 64; k++) {
                uint byte = 2 * (p->adds ? k * 64 + n : n * 64 + k);
                sum += element(lanes[k % 8 / 2].a, k / 8 * 4 + i / 2 * 2 + (k % 2 ^ swapped)) *
                       low_half(p->tile[(byte ^ (byte >> 3 & 0x70)) / 2]);
            }
            p->c[j][i] = sum;
        }
}

static void await_matmul(float (*c)[4], bool is_latest) {
    struct warp_matmul *matmuls = started[THREAD].matmuls;
    for (; started[THREAD].count > !is_latest; started[THREAD].count--) {
        finish_matmul(&matmuls[0]);
        matmuls[0] = matmuls[1];
    }
    EXPECT(is_latest || matmuls[0].c != c);
}

/* clang-format off */
#include "model/compute/gpu/kernels/runs.cl"
#include "model/compute/gpu/kernels/values.cl"
#include "model/compute/gpu/kernels/matmul.cl"
#include "model/compute/gpu/kernels/image.cl"
#include "model/compute/gpu/kernels/norm.cl"
#include "model/compute/gpu/kernels/tokens.cl"
#include "model/compute/gpu/kernels/loss.cl"
#include "model/compute/gpu/kernels/attention.cl"
#include "model/compute/gpu/kernels/tensor_attention.cu"
/* clang-format on */
