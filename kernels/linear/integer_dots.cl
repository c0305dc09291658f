// Dot products of four bytes in each lane, in each vendor's instruction. One of these is defined:
//
//   DOT_AVX2, DOT_AVX512     vpmaddubsw, on 8 lanes and on 16; the second takes no 8-bit codes
//   DOT_VNNI, DOT_AVX_VNNI   vpdpbusd, on 16 lanes and on 8
//   DOT_SDOT                 Arm's sdot
//   DOT_KHR, DOT_KHR_SIGNED  cl_khr_integer_dot_product, on unsigned codes and on signed ones
//   DOT_MALI                 arm_dot_acc()
//   DOT_PTX, DOT_AMD         dp4a; v_dot4
//   DOT_EMULATED             plain OpenCL C, taking signed codes if it is 2 and unsigned ones if 1
#include "../common/lanes.cl"
#include "arm_instruction.cl"

// Some instructions take only signed bytes. Codes below 128 are the same either way.
#if defined(DOT_AVX2) || defined(DOT_SDOT) || defined(DOT_MALI) || defined(DOT_AMD) ||             \
    defined(DOT_KHR_SIGNED) || DOT_EMULATED == 2
#define SIGNED_CODES 1
#else
#define SIGNED_CODES 0
#endif

#if defined(DOT_AVX2) || defined(DOT_AVX512)
#include "short_dots.cl"

// Adds `count` words of codes times as many of x. The instruction needs one side unsigned, so
// 8-bit codes give their signs to x. Narrower ones leave room to add in 16 bits first.
INLINE intv dot_words(intv sum, const uintv *codes, OWN_SPACE const int *x, const int count,
                      const int bits)
{
    const int together = bits == 8 ? 1 : bits == 6 ? 2 : bits == 5 ? 4 : count;
    intv pairs = 0;
    UNROLL
    for (int w = 0; w < count; w++) {
        const intv own = as_intv(codes[w]), word = x[w];
#if DOT_BITS == 8
        const intv products = dot_bytes(X86("vpsignb", own, own), X86("vpsignb", word, own));
#else
        const intv products = dot_bytes(own, word);
#endif
        pairs = w % together ? add_shorts(pairs, products) : products;
        if (w % together == together - 1)
            sum += dot_shorts(pairs, BOTH_SHORTS(1));
    }
    return sum;
}

#else

#if defined(DOT_VNNI) || defined(DOT_AVX_VNNI) || defined(DOT_SDOT)
INLINE intv dot_four(intv sum, uintv codes, OWN_SPACE const int *x)
{
#if defined(DOT_VNNI)
    __asm__("vpdpbusd %2%{1to16%}, %1, %0" : "+v"(sum) : "v"(codes), "m"(*x));
#elif defined(DOT_AVX_VNNI)
    __asm__("%{vex%} vpdpbusd %2, %1, %0" : "+x"(sum) : "x"(codes), "x"((intv)*x));
#else
    ARM_INSTRUCTION(ARM_SDOT, sum, codes, (intv)*x);
#endif
    return sum;
}
#else
#ifdef DOT_MALI
#pragma OPENCL EXTENSION cl_arm_integer_dot_product_accumulate_int8 : enable
#endif

INLINE int dot_word(int sum, uint codes, int x)
{
#if defined(DOT_KHR)
    return sum + dot_4x8packed_us_int(codes, as_uint(x));
#elif defined(DOT_KHR_SIGNED)
    return sum + dot_4x8packed_ss_int(codes, as_uint(x));
#elif defined(DOT_MALI)
    return arm_dot_acc(as_char4(codes), as_char4(x), sum);
#elif defined(DOT_PTX)
    __asm__("dp4a.u32.s32 %0, %1, %2, %0;" : "+r"(sum) : "r"(codes), "r"(x));
    return sum;
#elif defined(DOT_AMD) && (defined(__GFX11__) || defined(__GFX12__))
    return __builtin_amdgcn_sudot4(true, as_int(codes), true, x, sum, false);
#elif defined(DOT_AMD)
    return __builtin_amdgcn_sdot4(as_int(codes), x, sum, false);
#else
    const int4 products =
        (SIGNED_CODES ? convert_int4(as_char4(codes)) : convert_int4(as_uchar4(codes))) *
        convert_int4(as_char4(x));
    return sum + products.x + products.y + products.z + products.w;
#endif
}

INLINE intv dot_four(intv sum, uintv codes, OWN_SPACE const int *x)
{
    const uint_lanes each = {codes};
    int_lanes sums = {sum};
    UNROLL
    for (int l = 0; l < LANES; l++)
        sums.lane[l] = dot_word(sums.lane[l], each.lane[l], *x);
    return sums.all;
}
#endif

INLINE intv dot_words(intv sum, const uintv *codes, OWN_SPACE const int *x, const int count,
                      const int bits)
{
    UNROLL
    for (int w = 0; w < count; w++)
        sum = dot_four(sum, codes[w], x + w);
    return sum;
}

#endif
