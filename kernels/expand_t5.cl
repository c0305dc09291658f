// Expands T5's table [buckets, H] to by_distance [H, 2 * max_distance + 1], so that scores need a
// look-up and no logarithm. A work-group takes one head.
#include "common/t5.cl"

KERNEL expand_t5(long first_unit, t5_params p, global const float *table, global float *by_distance)
{
    const long head = THIS_UNIT;
    for (int r = MEMBER; r <= 2 * p.max_distance; r += TEAM)
        by_distance[head * (2 * p.max_distance + 1) + r] =
            table[p.table_offset + (long)t5_bucket(&p, r - p.max_distance) * p.heads + head];
}
