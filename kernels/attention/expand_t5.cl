// Expands T5's table [buckets, H] to by_distance [H, 2 * max_distance + 1], so that scores need a
// look-up and no logarithm. A work-group takes one head.
#include "t5.cl"

KERNEL expand_t5(long first_group, ARGUMENTS(t5_params, T5_BUFFERS))
{
    const long head = GROUP_ID;
    for (int r = LOCAL_ID; r <= 2 * p.max_distance; r += GROUP_SIZE)
        by_distance[head * (2 * p.max_distance + 1) + r] =
            table[p.table_offset + (long)t5_bucket(&p, r - p.max_distance) * p.heads + head];
}
