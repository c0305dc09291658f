// The frequency of each pair of columns, in turns a position, as a 64-bit fraction.
//
// A float's angle is useless at large positions, and OpenCL need not have doubles. In fixed point,
// position * frequency wraps round to the exact fraction of a turn. A work-item takes one pair.
#include "../common/formats.cl"
#include "params.h"

#define TURNS_PER_RADIAN 0x28BE60DB9391054Aul // 1 / (2 pi), with 64 fraction bits
#define LN_2 0xB17217F7D1CF79ACul
#define LOG_BITS 56 // fraction bits of logarithms

// log2(base): squaring the mantissa shifts the logarithm's next bit into view.
INLINE ulong log2_of_base(const frequency_params *p)
{
    ulong mantissa = p->base_mantissa, result = p->base_exponent;
    for (int bit = 0; bit < LOG_BITS; bit++) {
        mantissa = mul_hi(mantissa << 1, mantissa << 1);
        const ulong carry = mantissa >> 63;
        mantissa >>= carry;
        result = result << 1 | carry;
    }
    return result;
}

// base^(-2 pair / width) / (2 pi)
INLINE ulong turns_from_base(const frequency_params *p, ulong pair)
{
    const ulong logarithm = log2_of_base(p), width = p->width;
    const ulong power = logarithm / width * (2 * pair) + logarithm % width * (2 * pair) / width;
    const ulong x = mul_hi(power << (64 - LOG_BITS), LN_2);
    ulong term = TURNS_PER_RADIAN, sum = term;
    for (uint n = 1; term != 0; n++) { // the series of e^-x
        term = mul_hi(term, x) / n;
        sum = n % 2 ? sum - term : sum + term;
    }
    return power >> LOG_BITS < 64 ? sum >> (power >> LOG_BITS) : 0;
}

INLINE ulong turns_from_radians(float radians)
{
    int exponent;
    const ulong mantissa = (ulong)ldexp(frexp(fabs(radians), &exponent), 24) << 40;
    const ulong turns = mul_hi(mantissa, TURNS_PER_RADIAN);
    const ulong scaled = abs(exponent) >= 64 ? 0
                         : exponent < 0      ? turns >> -exponent
                                             : turns << exponent;
    return radians < 0 ? -scaled : scaled;
}

// A long division by the float's 24 bits. A divisor that is not positive and finite gives 0.
INLINE ulong divided(ulong turns, float divisor)
{
    if (!(divisor > 0 && divisor < INFINITY))
        return 0;
    int exponent;
    const ulong mantissa = (ulong)ldexp(frexp(divisor, &exponent), 24);
    const ulong halved = (turns / mantissa << 23) + (turns % mantissa << 23) / mantissa;
    exponent--;
    return abs(exponent) >= 64 ? 0 : exponent < 0 ? halved << -exponent : halved >> exponent;
}

// How much of a pair's own frequency is kept; the rest is the scaled one. Not yet clamped.
INLINE float kept_share(const frequency_params *p, long pair, ulong frequency)
{
    if (p->scaling == SCALING_YARN)
        return (p->last_scaled - pair) / (p->last_scaled - p->first_scaled);
    const float in_context = (float)frequency * 0x1p-64f * p->original_length;
    return p->scaling == SCALING_LLAMA3
               ? (in_context - p->low_turns) / (p->high_turns - p->low_turns)
               : 0;
}

KERNEL frequencies(long first_group, ARGUMENTS(frequency_params, FREQUENCY_BUFFERS))
{
    const long pair = GROUP_ID * GROUP_SIZE + LOCAL_ID;
    if (2 * pair >= p.width)
        return;
    ulong frequency = p.given.type == TYPE_ABSENT
                          ? turns_from_base(&p, pair)
                          : turns_from_radians(
                                load_float(p.given.type, given, index_of(&p.given, 0, 0, 0, pair)));
    if (p.divisors.type != TYPE_ABSENT)
        frequency = divided(
            frequency, load_float(p.divisors.type, divisors, index_of(&p.divisors, 0, 0, 0, pair)));
    if (p.scaling != SCALING_NONE) {
        const ulong slowed = mul_hi(frequency, p.inverse_factor);
        const float kept = kept_share(&p, pair, frequency);
        if (kept < 1)
            frequency =
                slowed + (kept > 0 ? mul_hi(frequency - slowed, (ulong)(kept * 0x1p63f) << 1) : 0);
    }
    turns[pair] = frequency;
}
