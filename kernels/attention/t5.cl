// T5's buckets of distances.
#include "../common/lanes.cl"
#include "params.h"

// `distance` is key - position. Near ones have a bucket each, and far ones share buckets that grow
// logarithmically up to max_distance.
INLINE int t5_bucket(const t5_params *p, int distance)
{
    const int side = p->two_sided ? p->buckets / 2 : p->buckets;
    const int base = p->two_sided && distance > 0 ? side : 0;
    const int span = p->two_sided ? (int)abs(distance) : max(-distance, 0);
    const int exact = side / 2;
    if (span < exact)
        return base + span;
    const float share = log((float)span / exact) / log((float)p->max_distance / exact);
    // Some distances lie exactly on a bucket's edge, and no driver's rounding may move them down.
    return base + min(exact + (int)(share * (side - exact) * (1 + 0x1p-20f)), side - 1);
}
