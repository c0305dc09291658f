// Dot products of bf16 pairs on CPU devices. A pair is a 32-bit word, with its first in the low
// half.
//
//   BF16_DOT_AVX512    use vdpbf16ps; LANES is 16
//   BF16_DOT_EMULATED  do the same in plain OpenCL C, for tests on other processors
#include "formats.cl"

#define HIGH_HALF 0xffff0000u

INLINE floatv first_of_pairs(uintv pairs)
{
    return as_floatv(pairs << 16);
}

INLINE floatv second_of_pairs(uintv pairs)
{
    return as_floatv(pairs & HIGH_HALF);
}

#if defined(BF16_DOT_AVX512)
#define BF16_DOT
// Without these registers the code generator fails, which a driver may not survive.
#if LANES != 16 || !defined(__AVX512F__)
#error "vdpbf16ps needs a compiler that targets AVX-512"
#endif

// Not the built-in, which a driver that targets an older processor refuses.
INLINE floatv add_bf16_pairs(floatv sum, uintv a, uintv b)
{
    __asm__("vdpbf16ps %2, %1, %0" : "+v"(sum) : "v"(a), "v"(b));
    return sum;
}
#elif defined(BF16_DOT_EMULATED)
#define BF16_DOT

// In the instruction's order. That also counts subnormal numbers as zero.
INLINE floatv add_bf16_pairs(floatv sum, uintv a, uintv b)
{
    sum += second_of_pairs(a) * second_of_pairs(b);
    return sum + first_of_pairs(a) * first_of_pairs(b);
}
#endif

// Pairs of two vectors that bf16 holds exactly.
INLINE uintv pair_up(floatv first, floatv second)
{
    return as_uintv(first) >> 16 | as_uintv(second);
}

// Pairs of any two, to the nearest. It is quick, but a NaN that was no bf16 may become a zero.
INLINE uintv round_to_pairs(floatv first, floatv second)
{
    return (as_uintv(first) + 0x8000u) >> 16 | ((as_uintv(second) + 0x8000u) & HIGH_HALF);
}

// Up to `count` neighbours from `at` on, rounded to LANES pairs. The rest is zero.
INLINE uintv load_pairs(int type, global const void *data, long at, long count)
{
    union {
        WIDE(ushort) halves[2];
        uintv pairs;
    } bits;
    UNROLL
    for (int h = 0; h < 2; h++, at += LANES, count -= LANES) {
        if (type == TYPE_BF16 && lanes_in(count) == LANES) {
            bits.halves[h] = loadv(0, (global const ushort *)data + at);
        } else {
            const floatv values = load_lanes(type, data, at, 1, count);
            bits.halves[h] = WIDE(convert_ushort)(BF16_BITS(as_uintv(values), values != values));
        }
    }
    return bits.pairs;
}
