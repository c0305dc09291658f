// Which dot-product instructions the host's processor has. PoCL may compile for an older model than
// it runs on, so its compiler cannot say.
#include "runtime/device/device.h"

#if defined(__x86_64__) || defined(_M_X64)

enum { EAX, EBX, ECX, EDX };

#ifdef _MSC_VER
#include <intrin.h>
#define CPUID(leaf, part, words) __cpuidex(words, leaf, part)
#else
#include <cpuid.h>
#define CPUID(leaf, part, words)                                                                   \
    __cpuid_count(leaf, part, (words)[EAX], (words)[EBX], (words)[ECX], (words)[EDX])
#endif

// Which kinds of register the system saves for each thread.
static unsigned saved_registers(void)
{
#if defined(__GNUC__) || defined(__clang__)
    unsigned low = 0;
    __asm__("xgetbv" : "=a"(low) : "c"(0) : "edx");
    return low;
#else
    return (unsigned)_xgetbv(0);
#endif
}

unsigned cla_host_capabilities(void)
{
    enum { HAS_XGETBV = 1 << 27, YMM = 0x6, ZMM = 0xe6 };
    int leaves[4], basic[4], extended[4], further[4];
    CPUID(0, 0, leaves);
    CPUID(1, 0, basic);
    if (leaves[EAX] < 7 || !(basic[ECX] & HAS_XGETBV))
        return 0;
    CPUID(7, 0, extended);
    CPUID(7, 1, further);
    const unsigned saved = saved_registers();
    const bool avx2 = (saved & YMM) == YMM && extended[EBX] >> 5 & 1,
               avx512 = (saved & ZMM) == ZMM && extended[EBX] >> 30 & 1;
    return (avx2 ? CLA_AVX2 : 0) | (avx2 && further[EAX] >> 4 & 1 ? CLA_AVX_VNNI : 0) |
           (avx512 ? CLA_AVX512 : 0) | (avx512 && extended[ECX] >> 11 & 1 ? CLA_AVX512_VNNI : 0) |
           (avx512 && further[EAX] >> 5 & 1 ? CLA_AVX512_BF16 : 0);
}

#elif defined(__aarch64__) && defined(__linux__)

#include <sys/auxv.h>

unsigned cla_host_capabilities(void)
{
    enum { HAS_SDOT = 1 << 20, HAS_I8MM = 1 << 13 }; // older headers lack their names
    return (getauxval(AT_HWCAP) & HAS_SDOT ? CLA_ARM_SDOT : 0) |
           (getauxval(AT_HWCAP2) & HAS_I8MM ? CLA_ARM_I8MM : 0);
}

#else

unsigned cla_host_capabilities(void)
{
    return 0;
}

#endif
