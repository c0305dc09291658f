// Sums and maxima over a work-group. Every work-item must call them, and all get the result.
//
//   SUB_GROUPS  use the reductions of cl_khr_subgroups
#include "lanes.cl"

#if defined(SUB_GROUPS) && !defined(cl_intel_subgroups) && defined(cl_khr_subgroups)
#pragma OPENCL EXTENSION cl_khr_subgroups : enable
#endif

// `exchange` holds GROUP_SIZE floats. The order of the sum is fixed, so runs give the same bits.
INLINE float group_reduce(float value, bool maximum, local float *exchange)
{
#if GROUP_SIZE == 1
    return value;
#else
    barrier(CLK_LOCAL_MEM_FENCE);
#ifdef SUB_GROUPS
    const int parts = get_num_sub_groups();
    value = maximum ? sub_group_reduce_max(value) : sub_group_reduce_add(value);
    if (get_sub_group_local_id() == 0)
        exchange[get_sub_group_id()] = value;
#else
    const int parts = 8;
    exchange[LOCAL_ID] = value;
    barrier(CLK_LOCAL_MEM_FENCE);
    if (LOCAL_ID < parts) {
        for (int other = LOCAL_ID + parts; other < GROUP_SIZE; other += parts)
            value = maximum ? LARGER(exchange[other], value) : exchange[other] + value;
        exchange[LOCAL_ID] = value;
    }
#endif
    barrier(CLK_LOCAL_MEM_FENCE);
    value = exchange[0];
    for (int part = 1; part < parts; part++)
        value = maximum ? LARGER(exchange[part], value) : exchange[part] + value;
    return value;
#endif
}

#define group_sum(value, exchange) group_reduce(value, false, exchange)
#define group_max(value, exchange) group_reduce(value, true, exchange)
