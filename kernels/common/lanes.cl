// What every kernel starts from: its signature, and vectors of the device's width.
//
//   LANES       floats in a vector: 4, 8 or 16
//   GROUP_SIZE  work-items in a work-group, which has one axis
//
// Long work is cut into several launches, and GROUP_ID counts work-groups through all of them.
#include "params.h"

#define PASTE_(a, b) a##b
#define PASTE(a, b) PASTE_(a, b)
#define WIDE(name) PASTE(name, LANES)

#define INLINE static inline __attribute__((always_inline))
// For the body of a large kernel without barriers. PoCL compiles three copies of a kernel, but only
// one of a function that it calls.
// Clang would halve the vectors of one that passes none to another function.
#if LANES == 16 && defined(__clang__) && defined(__x86_64__)
#define OUTLINED static __attribute__((noinline, min_vector_width(512)))
#else
#define OUTLINED static __attribute__((noinline))
#endif
// For the body of a kernel of both shapes, which on a GPU may have barriers.
#if GROUP_SIZE == 1
#define BODY OUTLINED
#else
#define BODY INLINE
#endif
#define KERNEL kernel __attribute__((reqd_work_group_size(GROUP_SIZE, 1, 1))) void
#define UNROLL _Pragma("unroll")
#define PRAGMA(text) _Pragma(#text)
#ifdef OPTIMISED_MESA // It cannot read optimised loops that still have such a hint.
#define UNROLL_BY(count)
#else
#define UNROLL_BY(count) PRAGMA(unroll count)
#endif
#define NO_UNROLL UNROLL_BY(1)
// A loop's bound that the compiler cannot know; launches have one axis. Intel's GPU compiler
// unrolls a short loop despite NO_UNROLL, and then spills to hold the addresses of every copy.
// PoCL copies all that follows a barrier which may be skipped, and a few such loops in a row take
// it a minute. So its cast shows that the loop runs at least once.
#ifdef POCL_DEVICE_ADDRESS_BITS
#define OPAQUE(bound) ((bound) + (ushort)get_group_id(1))
#else
#define OPAQUE(bound) ((bound) + (int)get_group_id(1))
#endif
#define GROUP_ID (first_group + (long)get_group_id(0))
#define LOCAL_ID (GROUP_SIZE == 1 ? 0 : (int)get_local_id(0))

// The build puts BEGIN_KERNEL at the start of each kernel's body.
#ifdef OPTIMISED_MESA
// Mesa copies a struct that is passed by value to each work-item's scratch memory. So the struct
// arrives as PARAM_VECTORS vectors, and the optimiser takes its fields from those.
#define EACH_VECTOR(X)                                                                             \
    X(a_), X(b_), X(c_), X(d_), X(e_), X(f_), X(g_), X(h_), X(i_), X(j_), X(k_), X(l_), X(m_), X(n_)
#define DECLARE_VECTOR(name) uint16 name
#define PARAMS(params) EACH_VECTOR(DECLARE_VECTOR)
#define FOUR_WORDS(four) four.x, four.y, four.z, four.w
#define WORDS_OF(v)                                                                                \
    FOUR_WORDS(v.lo.lo), FOUR_WORDS(v.lo.hi), FOUR_WORDS(v.hi.lo), FOUR_WORDS(v.hi.hi)
#define BEGIN_KERNEL(params)                                                                       \
    const union {                                                                                  \
        uint words[16 * PARAM_VECTORS];                                                            \
        params fields;                                                                             \
    } all_ = {{EACH_VECTOR(WORDS_OF)}};                                                            \
    params p = all_.fields;
#else
#define PARAMS(params) params p
#define BEGIN_KERNEL(params)
#endif

// The arguments after `first_group`, from a struct and a list of buffers; and the same in a call.
#define DECLARE_BUFFER(type, name) , global type *name
#define NAME_BUFFER(type, name) , name
#define ARGUMENTS(params, LIST) PARAMS(params) LIST(DECLARE_BUFFER)
// For a kernel whose outputs overlap nothing, which lets a GPU read through its faster cache.
#define DECLARE_DISTINCT(type, name) , global type *restrict name
#define DISTINCT_ARGUMENTS(params, LIST) PARAMS(params) LIST(DECLARE_DISTINCT)
#define PASS_ARGUMENTS(LIST) p LIST(NAME_BUFFER)

typedef WIDE(float) floatv;
typedef WIDE(int) intv;
typedef WIDE(uint) uintv;
typedef WIDE(ulong) ulongv;

#define loadv WIDE(vload)
// On x86, PoCL's vstore16() takes three stores, or for 16-bit lanes sixteen.
#if defined(__clang__) && defined(__x86_64__)
#define storev(vector, i, at)                                                                      \
    do {                                                                                           \
        const __typeof__(vector) stored_ = (vector);                                               \
        __builtin_memcpy((at) + (i)*LANES, &stored_, sizeof stored_);                              \
    } while (0)
#else
#define storev WIDE(vstore)
#endif
#define as_floatv WIDE(as_float)
#define as_intv WIDE(as_int)
#define as_uintv WIDE(as_uint)
#define to_floatv WIDE(convert_float)
#define to_uintv WIDE(convert_uint)

#if LANES == 4
#define LANE_INDEX ((int4)(0, 1, 2, 3))
#define NEXT_LANES(v) (v).s1230
#elif LANES == 8
#define LANE_INDEX ((int8)(0, 1, 2, 3, 4, 5, 6, 7))
#define NEXT_LANES(v) (v).s12345670
#else
#define LANE_INDEX ((int16)(0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15))
#define NEXT_LANES(v) (v).s123456789abcdef0
#endif

// OpenCL C 1.2 cannot index a vector with a variable.
#define LANE_UNION(type)                                                                           \
    union {                                                                                        \
        WIDE(type) all;                                                                            \
        type lane[LANES];                                                                          \
    }
typedef LANE_UNION(float) float_lanes;
typedef LANE_UNION(int) int_lanes;
typedef LANE_UNION(uint) uint_lanes;

// One instruction on CPUs, unlike fmax. Gives `b` if either is NaN.
#define LARGER(a, b) ((a) > (b) ? (a) : (b))

// OpenCL's own prefetch() does nothing on CPU drivers. PREFETCH fills the second-level cache, and
// PREFETCH_NEAR the first, for loops that have too little arithmetic to hide a miss there.
#if defined(__clang__) && (defined(__x86_64__) || defined(__aarch64__))
#define PREFETCH(address) __builtin_prefetch((const void *)(size_t)(address), 0, 2)
#define PREFETCH_NEAR(address) __builtin_prefetch((const void *)(size_t)(address), 0, 3)
#else
#define PREFETCH_NEAR(address)
#define PREFETCH(address)
#endif

// For weights that stream from memory. Prefetching far ahead into the first level alone is a
// quarter slower on a Zen 4. On a Zen 3, which has vectors of 8, the second prefetch costs a tenth.
#define STREAM_AHEAD 4096
#if LANES == 8
#define PREFETCH_STREAM(address) PREFETCH_NEAR((address) + STREAM_AHEAD / 4)
#else
#define PREFETCH_STREAM(address)                                                                   \
    do {                                                                                           \
        PREFETCH((address) + STREAM_AHEAD);                                                        \
        PREFETCH_NEAR((address) + STREAM_AHEAD / 8);                                               \
    } while (0)
#endif

INLINE float lane_sum(floatv v)
{
#if LANES == 16
    const float4 four = (v.lo.lo + v.hi.lo) + (v.lo.hi + v.hi.hi);
#elif LANES == 8
    const float4 four = v.lo + v.hi;
#else
    const float4 four = v;
#endif
    return (four.x + four.z) + (four.y + four.w);
}

INLINE float lane_max(floatv v)
{
#if LANES == 4
    const float4 four = v;
#else
    v = LARGER(v, (floatv)-INFINITY); // NaN is passed over
#if LANES == 16
    const float8 eight = LARGER(v.lo, v.hi);
#else
    const float8 eight = v;
#endif
    const float4 four = LARGER(eight.lo, eight.hi);
#endif
    float largest = LARGER(four.x, -INFINITY);
    largest = LARGER(four.y, largest);
    largest = LARGER(four.z, largest);
    return LARGER(four.w, largest);
}

// All bits clear where `v` is finite.
INLINE intv nonfinite_bits(floatv v)
{
    return as_intv(v - v);
}

// e^x for x <= 0, within 3e-7 of it. Exactly 0 below -88, and NaN for NaN.
INLINE floatv exp_nonpositive(floatv x)
{
    const float rounder = 0x1.8p23f + 127; // adding it leaves round(x) + 127 in the low bits
    x = LARGER((floatv)-88.0f, x);
    const floatv rounded = x * M_LOG2E_F + rounder;
    const floatv f = x * M_LOG2E_F + (rounder - rounded);
    floatv series = f * 1.32647272e-3f + 9.67151265e-3f;
    series = series * f + 5.55073374e-2f;
    series = series * f + 2.40222421e-1f;
    series = series * f + 6.93146978e-1f;
    return (series * f + 1.0f) * as_floatv(as_uintv(rounded) << 23);
}

// Within 5e-7 of tanh(x), relatively. The built-in one is slower and needs many more registers.
INLINE floatv light_tanh(floatv x)
{
    const floatv square = x * x, decay = exp_nonpositive(-2 * fabs(x));
    const floatv series =
        ((square * (62.0f / 2835) - 17.0f / 315) * square + 2.0f / 15) * square - 1.0f / 3;
    return square < 0.0625f ? x + x * square * series : copysign((1 - decay) / (1 + decay), x);
}

// What a softmax subtracts: the maximum, or 0 while the row has seen no key.
#define SOFTMAX_SHIFT(largest) ((largest) == -INFINITY ? 0.0f : (largest))

// n / d, for n >= 0 and d > 0. A GPU takes hundreds of instructions to divide 64 bits, so the rare
// n that needs them is first brought down by long division.
INLINE long quotient(long n, long d)
{
    if (GROUP_SIZE == 1)
        return n / d;
    long high = 0;
    NO_UNROLL
    for (int bit = 62; n >> 32 && n >= d; bit--) {
        if (n >> bit >= d) {
            n -= d << bit;
            high += 1l << bit;
        }
    }
    return n < d ? high : high + (uint)n / (uint)d;
}

// Takes the last axis, of `size`, off a flat index. Returns the index along that axis.
INLINE long take_axis(long *index, long size)
{
    const long whole = *index;
    *index = quotient(whole, size);
    return whole - *index * size;
}

INLINE long index_of(const view_params *view, long i0, long i1, long i2, long i3)
{
    return view->offset + i0 * view->stride[0] + i1 * view->stride[1] + i2 * view->stride[2] +
           i3 * view->stride[3];
}
