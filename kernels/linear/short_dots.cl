// x86's integer products from before VNNI, which pass through 16 bits. A lane of 32 bits holds four
// bytes or two shorts. Unless DOT_AVX2 or DOT_AVX512 is defined, plain OpenCL C stands in.
//
//   dot_bytes(a, b)   each short is the sum of two products; a's bytes are unsigned, and b's signed
//   add_shorts(a, b)  wraps round
//   dot_shorts(a, b)  each lane is the sum of two products
//   add_ints(a, b)    a sum that the compiler cannot regroup, which would take more registers
#include "../common/lanes.cl"

#define BOTH_SHORTS(number) ((intv)(((number)&0xffff) * 0x10001u))

#if defined(DOT_AVX2) || defined(DOT_AVX512)

#ifdef DOT_AVX2
#define X86_OUT "=x"
#define X86_IN "x"
#else
#define X86_OUT "=v"
#define X86_IN "v"
#endif
#define X86(instruction, a, b)                                                                     \
    ({                                                                                             \
        intv result_;                                                                              \
        __asm__(instruction " %2, %1, %0" : X86_OUT(result_) : X86_IN(a), X86_IN(b));              \
        result_;                                                                                   \
    })

INLINE intv dot_bytes(intv a, intv b)
{
    return X86("vpmaddubsw", a, b);
}

INLINE intv add_shorts(intv a, intv b)
{
    return X86("vpaddw", a, b);
}

INLINE intv dot_shorts(intv a, intv b)
{
    return X86("vpmaddwd", a, b);
}

INLINE intv add_ints(intv a, intv b)
{
    return X86("vpaddd", a, b);
}

#else

#define JOIN_SHORTS(low, high) (((low)&0xffff) | (high) << 16)

INLINE intv dot_bytes(intv a, intv b)
{
#define PRODUCT(byte) ((a >> 8 * (byte)&255) * (b << (24 - 8 * (byte)) >> 24))
    return JOIN_SHORTS(PRODUCT(0) + PRODUCT(1), PRODUCT(2) + PRODUCT(3));
}

INLINE intv add_shorts(intv a, intv b)
{
    return JOIN_SHORTS((a & 0xffff) + (b & 0xffff), (a >> 16) + (b >> 16));
}

INLINE intv dot_shorts(intv a, intv b)
{
    return (a << 16 >> 16) * (b << 16 >> 16) + (a >> 16) * (b >> 16);
}

INLINE intv add_ints(intv a, intv b)
{
    return a + b;
}

#endif
