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
    union {
        WIDE(char) codes[32 / LANES];
        int words[8];
    } packed;
    UNROLL
    for (int v = 0; v < 32 / LANES; v++) {
        // The sum is rounded to a whole number, whose low byte is the code. rint() is far slower.
        const floatv shifted = values[v] * inverse + 0x1.8p23f;
        packed.codes[v] = WIDE(convert_char)(as_intv(shifted) << 24 >> 24);
        sums[v * LANES / 16] += shifted - 0x1.8p23f;
    }
    x_block block;
    UNROLL
    for (int w = 0; w < 8; w++)
        block.words[w] = packed.words[w];
    const float low = lane_sum(sums[0]), high = lane_sum(sums[1]);
    block.scale = size * (1.0f / 127) + (low + high) * 0;
    block.sums[0] = block.scale * low;
    block.sums[1] = block.scale * high;
    block.total = block.sums[0] + block.sums[1];
    return block;
}
