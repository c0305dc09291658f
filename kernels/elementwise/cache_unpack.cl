// copy.cl for a source that is rows of a q8_0 KV cache, and a target of floats.
#include "../common/grid.cl"
#include "../common/q8_rows.cl"
#include "params.h"

KERNEL cache_unpack(long first_group, ARGUMENTS(copy_params, COPY_BUFFERS))
{
    const grid_row at = locate_row(&p.grid, GROUP_ID);
    const bool inside =
        at.i0 < p.source_shape[0] && at.i1 < p.source_shape[1] && at.i2 < p.source_shape[2];
    const int size = inside ? p.source_shape[3] : 0;
    const long start = index_of(&p.source, at.i0, at.i1, at.i2, 0);
    FOR_COLUMNS (column, at) {
        floatv values = 0;
        if (column < size)
            values = LANE_INDEX < size - (int)column
                         ? load_cached(TYPE_Q8_0, source, start, size, column)
                         : values;
        store_columns(&p.target, target, &at, column, values);
    }
}
