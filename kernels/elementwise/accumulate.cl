// target += scale * source, summed over the axes where the target has size 1, in a fixed order.
#include "../common/grid.cl"
#include "params.h"

KERNEL accumulate(long first_group, ARGUMENTS(accumulate_params, ACCUMULATE_BUFFERS))
{
    const grid_row at = locate_row(&p.grid, GROUP_ID);
    FOR_COLUMNS (column, at) {
        const long width = p.summed[3] == 1 ? min((long)LANES, at.end - column) : p.summed[3];
        floatv sum = 0;
        for (long i0 = at.i0; i0 < at.i0 + p.summed[0]; i0++)
            for (long i1 = at.i1; i1 < at.i1 + p.summed[1]; i1++)
                for (long i2 = at.i2; i2 < at.i2 + p.summed[2]; i2++)
                    for (long i3 = 0; i3 < width; i3 += LANES)
                        sum += load_lanes(p.source.type, source,
                                          index_of(&p.source, i0, i1, i2, column + i3),
                                          p.source.stride[3], width - i3);
        if (p.summed[3] != 1)
            sum = lane_sum(sum);
        sum = sum * p.scale + load_columns(&p.target, target, &at, column);
        store_columns(&p.target, target, &at, column, sum);
    }
}
