// Sums and maxima over a work-group. Every work-item must call them, and all get the result.
#include "lanes.cl"

#if SUB_GROUPS && !defined(cl_intel_subgroups) && defined(cl_khr_subgroups)
#pragma OPENCL EXTENSION cl_khr_subgroups : enable
#endif

// `exchange` holds TEAM floats. The order of the sum is fixed, so runs give the same bits.
INLINE float team_reduce(float value, bool maximum, local float *exchange)
{
#if TEAM == 1
    return value;
#else
    barrier(CLK_LOCAL_MEM_FENCE);
#if SUB_GROUPS
    const int parts = get_num_sub_groups();
    value = maximum ? sub_group_reduce_max(value) : sub_group_reduce_add(value);
    if (get_sub_group_local_id() == 0)
        exchange[get_sub_group_id()] = value;
#else
    const int parts = 8;
    exchange[MEMBER] = value;
    barrier(CLK_LOCAL_MEM_FENCE);
    if (MEMBER < parts) {
        for (int other = MEMBER + parts; other < TEAM; other += parts)
            value = maximum ? LARGER(exchange[other], value) : exchange[other] + value;
        exchange[MEMBER] = value;
    }
#endif
    barrier(CLK_LOCAL_MEM_FENCE);
    value = exchange[0];
    for (int part = 1; part < parts; part++)
        value = maximum ? LARGER(exchange[part], value) : exchange[part] + value;
    return value;
#endif
}

#define team_sum(value, exchange) team_reduce(value, false, exchange)
#define team_max(value, exchange) team_reduce(value, true, exchange)
