// Exchanges between the work-items of a sub-group, which need neither local memory nor a barrier.
//
//   SHUFFLE_KHR, SHUFFLE_INTEL, SHUFFLE_PTX  whose instruction to use; with none, there is no
//   shuffle
//
// The kernels take a sub-group to be a run of consecutive work-items, and at least as long as the
// run that they exchange in. Where a driver has it otherwise, the variant fails its check.
#include "lanes.cl"

#if defined(SHUFFLE_KHR)
#pragma OPENCL EXTENSION cl_khr_subgroup_shuffle : enable
#define shuffle_xor(value, mask) sub_group_shuffle_xor(value, (uint)(mask))
#elif defined(SHUFFLE_INTEL)
#define shuffle_xor(value, mask) intel_sub_group_shuffle_xor(value, (uint)(mask))
#elif defined(SHUFFLE_PTX)
// NVIDIA's OpenCL has no sub-groups, but takes PTX. A warp is 32 work-items, and all take part.
INLINE float ptx_shuffle_xor(float value, int mask)
{
    float other;
    __asm__ volatile("shfl.sync.bfly.b32 %0, %1, %2, 31, 0xffffffff;"
                     : "=f"(other)
                     : "f"(value), "r"(mask));
    return other;
}
#define shuffle_xor ptx_shuffle_xor
#endif

#ifdef shuffle_xor
// Over each aligned run of `count` work-items, a constant power of two. All get the same result.
INLINE float max_by_shuffles(float value, const int count)
{
    UNROLL
    for (int mask = 1; mask < count; mask *= 2)
        value = fmax(value, shuffle_xor(value, mask));
    return value;
}

INLINE float sum_by_shuffles(float value, const int count)
{
    UNROLL
    for (int mask = 1; mask < count; mask *= 2)
        value += shuffle_xor(value, mask);
    return value;
}
#endif
