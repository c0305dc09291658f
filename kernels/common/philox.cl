// The dropout generator: Philox4x32-10 on an element's coordinates, as dropout.h defines it.
#include "formats.cl"

// Unrolled, a GPU holds the keys of all rounds in registers.
#if GROUP_SIZE > 1
#define PHILOX_UNROLL NO_UNROLL
#else
#define PHILOX_UNROLL UNROLL
#endif

// Ten rounds on the counter c[4], whose words may be vectors.
#define DEFINE_PHILOX(name, word, product, widen, narrow)                                          \
    INLINE void name(word *c, uint2 key)                                                           \
    {                                                                                              \
        PHILOX_UNROLL                                                                              \
        for (int pass = 0; pass < 10; pass++) {                                                    \
            const product first = widen(c[0]) * 0xD2511F53ul;                                      \
            const product second = widen(c[2]) * 0xCD9E8D57ul;                                     \
            c[0] = narrow(second >> 32) ^ c[1] ^ key.x;                                            \
            c[1] = narrow(second);                                                                 \
            c[2] = narrow(first >> 32) ^ c[3] ^ key.y;                                             \
            c[3] = narrow(first);                                                                  \
            key += (uint2)(0x9E3779B9u, 0xBB67AE85u);                                              \
        }                                                                                          \
    }
DEFINE_PHILOX(philox, uint, ulong, convert_ulong, convert_uint)
DEFINE_PHILOX(philox_lanes, uintv, ulongv, WIDE(convert_ulong), to_uintv)

INLINE uint2 dropout_key(const dropout_params *dropout)
{
    uint c[4] = {(uint)dropout->stream, (uint)(dropout->stream >> 32), 0, 0};
    philox(c, (uint2)((uint)dropout->seed, (uint)(dropout->seed >> 32)));
    return (uint2)(c[0], c[1]);
}

INLINE floatv dropout_factors(const dropout_params *dropout, uintv bits)
{
    return bits < dropout->threshold ? (floatv)0.0f : (floatv)dropout->factor;
}

// The factors of the LANES elements from [a, b, c, d] on; d is a multiple of 4.
INLINE floatv dropout_along_row(const dropout_params *dropout, uint2 key, uint a, uint b, uint c,
                                long d)
{
    uint_lanes bits;
    UNROLL
    for (int four = 0; four < LANES / 4; four++) {
        uint words[4] = {(uint)(d / 4) + four, c, b, a};
        philox(words, key);
        UNROLL
        for (int w = 0; w < 4; w++)
            bits.lane[four * 4 + w] = words[w];
    }
    return dropout_factors(dropout, bits.all);
}

// The factors of columns 4 * four to 4 * four + 3, for a different row [a, b, c] in each lane.
INLINE void dropout_across_rows(const dropout_params *dropout, uint2 key, uint a, intv b, intv c,
                                uint four, floatv *factors)
{
    uintv words[4] = {(uintv)four, as_uintv(c), as_uintv(b), (uintv)a};
    philox_lanes(words, key);
    UNROLL
    for (int w = 0; w < 4; w++)
        factors[w] = dropout_factors(dropout, words[w]);
}
