// Rounds the rows of x [1, 1, m, k] to 8-bit blocks for the integer dot products. A work-group
// takes a run of one row's blocks, and a work-item one block.
#include "../common/formats.cl"
#include "params.h"

KERNEL quantise_rows(long first_group, ARGUMENTS(pack_params, QUANTISE_BUFFERS))
{
    const long row = GROUP_ID / CEIL_DIV(p.blocks, PACK_RUN),
               start = index_of(&p.matrix, 0, 0, row, 0);
    const int first = GROUP_ID % CEIL_DIV(p.blocks, PACK_RUN) * PACK_RUN;
    NO_UNROLL
    for (int block = first + LOCAL_ID; block < min(first + PACK_RUN, p.blocks);
         block += GROUP_SIZE) {
        floatv values[32 / LANES], largest = 0, poison = 0;
        UNROLL
        for (int v = 0; v < 32 / LANES; v++) {
            const int k = block * 32 + v * LANES;
            values[v] = load_lanes(p.matrix.type, x, start + k, 1, p.k - k);
            largest = LARGER(fabs(values[v]), largest);
            poison += values[v] - values[v]; // NaN unless all are finite
        }
        const float size = lane_max(largest), scale = size / 127 + lane_sum(poison),
                    inverse = size > 0x1p-120f ? 127 / size : 0;
        global x_block *to = blocks + row * p.blocks + block;
        floatv sums[2] = {0, 0};
        UNROLL
        for (int v = 0; v < 32 / LANES; v++) {
            const floatv codes = rint(values[v] * inverse);
            storev(WIDE(convert_char)(WIDE(convert_int)(codes)), v, (global char *)to->words);
            sums[v * LANES / 16] += codes;
        }
        to->scale = scale;
        to->sums[0] = scale * lane_sum(sums[0]);
        to->sums[1] = scale * lane_sum(sums[1]);
    }
}
