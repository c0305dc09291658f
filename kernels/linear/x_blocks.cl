// Rounding x to 8-bit blocks, for the integer dot products.
#include "../common/lanes.cl"
#include "params.h"

// Of 32 values. Unless all are finite the scale is NaN, so that the products are.
INLINE x_block round_block(const floatv *values)
{
    floatv largest = 0, sums[2] = {0, 0};
    UNROLL
    for (int v = 0; v < 32 / LANES; v++)
        largest = LARGER(fabs(values[v]), largest);
    const float size = lane_max(largest), inverse = size > 0x1p-120f ? 127 / size : 0;
    x_block block;
    UNROLL
    for (int v = 0; v < 32 / LANES; v++) {
        const floatv codes = rint(values[v] * inverse);
        storev(WIDE(convert_char)(WIDE(convert_int)(codes)), v, (char *)block.words);
        sums[v * LANES / 16] += codes;
    }
    const float low = lane_sum(sums[0]), high = lane_sum(sums[1]);
    block.scale = size * (1.0f / 127) + (low + high) * 0;
    block.sums[0] = block.scale * low;
    block.sums[1] = block.scale * high;
    block.total = block.sums[0] + block.sums[1];
    return block;
}
