/* The few words in which OpenCL C and CUDA differ, and the arrays that kernels work on. No headers:
 * NVRTC has none. */
#ifdef __OPENCL_C_VERSION__

#define KERNEL __kernel __attribute__((reqd_work_group_size(RUMOR_GROUP, 1, 1))) void
#define FUNCTION static inline __attribute__((always_inline))
#define GLOBAL __global
#define SHARED __local
#define IN_SHARED __local
#define THREAD ((uint)get_local_id(0))
#define GROUP ((uint)get_group_id(0))
#define synchronize() barrier(CLK_LOCAL_MEM_FENCE)
#define expf exp
#define logf log
#define sqrtf sqrt
#define fmaxf fmax
#define foresee(address) prefetch(address, 1)

#else

typedef unsigned char uchar;
typedef unsigned short ushort;
typedef unsigned int uint;
typedef unsigned long ulong;

#ifndef KERNEL
#define KERNEL extern "C" __global__ __launch_bounds__(RUMOR_GROUP) void
#define foresee(address) asm volatile("prefetch.global.L2 [%0];" ::"l"(address))
#endif
#define FUNCTION static __device__ __forceinline__
#define GLOBAL
#define SHARED __shared__
#define IN_SHARED
#define THREAD threadIdx.x
#define GROUP blockIdx.x
#define synchronize() __syncthreads()
#define as_float __uint_as_float
#define as_uint __float_as_uint

#endif

/* Unrolling keeps a GPU's arrays in registers. On a processor it only slows the compiler. */
#define ROLLED _Pragma("unroll 1")
#ifdef ON_PROCESSOR
#define UNROLL ROLLED
#else
#define UNROLL _Pragma("unroll")
#endif
#define LOWEST (-3.4e38f)

#define ITEM (GROUP * RUMOR_GROUP + THREAD)
#define TEAM (GROUP * (RUMOR_GROUP / RUMOR_TEAM) + THREAD / RUMOR_TEAM)
#define LANE (THREAD % RUMOR_TEAM)

/* An array is two arguments, since OpenCL cannot point into a buffer: the memory, which is null if
 * the array is absent, and twice the offset, plus 1 if the values are bf16 rather than fp32. */
#define ARRAY(x) GLOBAL uint *x, ulong x##_place
#define PASS(x) x, x##_place
#define get(x, i) load_value(PASS(x), i)
#define put(x, i, value) store_value(PASS(x), i, value)
#define words(x) ((x) + x##_place / 2) /* Not for bf16. */
/* Sends for a value that will soon be got, at no cost in registers. */
#define expect(x, i) foresee((x) + ((x##_place / 2 + (i)) >> (x##_place & 1)))

/* Every kernel's first array holds its numbers. They are not arguments so that a recorded step can
 * be replayed with others. */
#define SHAPE ARRAY(shape)
#define SHAPE_AS(type) (*(GLOBAL const type *)words(shape))

/* Rounds to the nearest, and to even on a tie. A NaN stays one. */
FUNCTION uint to_bf16(float value) {
    uint bits = as_uint(value);
    return (bits & 0x7fffffffU) > 0x7f800000U ? 0x7fffU : (bits + 0x7fffU + (bits >> 16 & 1)) >> 16;
}

FUNCTION float low_half(uint word) {
    return as_float(word << 16);
}

FUNCTION float high_half(uint word) {
    return as_float(word & 0xffff0000U);
}

/* Without a branch, so that a loop can have many loads in flight. */
FUNCTION float load_value(ARRAY(x), ulong i) {
    uint narrow = (uint)x_place & 1;
    ulong at = x_place / 2 + i;
    uint word = x[at >> narrow];
    return !narrow ? as_float(word) : at & 1 ? high_half(word) : low_half(word);
}

FUNCTION void store_value(ARRAY(x), ulong i, float value) {
    if (x_place & 1)
        ((GLOBAL ushort *)x)[x_place / 2 + i] = (ushort)to_bf16(value);
    else
        x[x_place / 2 + i] = as_uint(value);
}

/* Two bf16 values in a word, the first in its low half. */
FUNCTION uint pack_pair(float first, float second) {
#if __CUDA_ARCH__ >= 800 && defined __CUDACC_RTC__
    uint word;
    asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(word) : "f"(second), "f"(first));
    return word;
#else
    return to_bf16(first) | to_bf16(second) << 16;
#endif
}

/* Gives each thread the sum, or the largest, of its team's values. All threads of the group must
 * call it, with shared `room` for a value each. */
FUNCTION float team_reduce(float value, bool largest, IN_SHARED float *room) {
#ifdef __OPENCL_C_VERSION__
    room[THREAD] = value;
    synchronize();
    IN_SHARED const float *all = room + THREAD / RUMOR_TEAM * RUMOR_TEAM;
    value = all[0];
    UNROLL
    for (uint i = 1; i < RUMOR_TEAM; i++)
        value = largest ? fmaxf(value, all[i]) : value + all[i];
    synchronize();
#else
    UNROLL
    for (uint apart = RUMOR_TEAM / 2; apart; apart /= 2) {
        float other = __shfl_xor_sync(0xffffffffU, value, apart);
        value = largest ? fmaxf(value, other) : value + other;
    }
#endif
    return value;
}

/* The same for the whole group. */
FUNCTION float group_reduce(float value, bool largest, IN_SHARED float *room) {
    room[THREAD] = team_reduce(value, largest, room);
    synchronize();
    value = room[0];
    UNROLL
    for (uint i = RUMOR_TEAM; i < RUMOR_GROUP; i += RUMOR_TEAM)
        value = largest ? fmaxf(value, room[i]) : value + room[i];
    synchronize();
    return value;
}

#define TEAM_ROOM SHARED float room[RUMOR_GROUP]
#define team_sum(value) team_reduce(value, false, room)
#define team_max(value) team_reduce(value, true, room)
#define group_sum(value) group_reduce(value, false, room)
#define group_max(value) group_reduce(value, true, room)

FUNCTION uint least(uint a, uint b) {
    return a < b ? a : b;
}

FUNCTION float rectified(float x) {
    return x < 0 ? 0 : x;
}

FUNCTION float sigmoid(float x) {
    return 1 / (1 + expf(-x));
}
