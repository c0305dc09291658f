// The bias and the epilogue, for sums [1, splits, m, n] that were left in memory: by CLBlast, or by
// work-groups that split k. The outputs are dealt out by grid.cl.
#include "../common/grid.cl"
#include "epilogue.cl"

KERNEL finish_projection(long first_group, ARGUMENTS(finish_params, FINISH_BUFFERS))
{
    const grid_row at = locate_row(&p.grid, GROUP_ID);
    const int gated = p.epilogue.gated;
    FOR_COLUMNS (column, at) {
        const long first = column << gated, count = (at.end - column) << gated;
        floatv totals[2];
        UNROLL
        for (int h = 0; h < 2; h++) {
            const long own = first + h * LANES, left = h <= gated ? count - h * LANES : 0;
            totals[h] = p.bias.type == TYPE_ABSENT
                            ? (floatv)0
                            : load_lanes(TYPE_F32, bias, p.bias.offset + own, 1, left);
            NO_UNROLL
            for (int split = 0; split < p.splits; split++)
                totals[h] +=
                    load_lanes(TYPE_F32, sums, index_of(&p.sums, 0, split, at.i2, own), 1, left);
        }
        store_sums(&p.epilogue, RESULTS, 0, at.i2, first, count, totals[0], totals[1]);
    }
}
