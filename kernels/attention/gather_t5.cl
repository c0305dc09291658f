// The transpose of expand_t5: sums by_distance [H, 2 * max_distance + 1] into table [buckets, H].
// A work-group takes one head.
#include "t5.cl"

KERNEL gather_t5(long first_group, ARGUMENTS(t5_params, T5_BUFFERS))
{
    const long head = GROUP_ID;
    for (int bucket = LOCAL_ID; bucket < p.buckets; bucket += GROUP_SIZE) {
        float sum = 0;
        for (int r = 0; r <= 2 * p.max_distance; r++)
            if (t5_bucket(&p, r - p.max_distance) == bucket)
                sum += by_distance[head * (2 * p.max_distance + 1) + r];
        table[p.table_offset + (long)bucket * p.heads + head] = sum;
    }
}
