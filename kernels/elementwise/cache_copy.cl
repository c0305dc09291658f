// Moves keys or values [B, G, L, size] for a KV cache. It appends each item's tokens at
// indices[b] = (start, end), or gathers item indices[b] into item b. It gathers quantised rows as
// i32, since a float need not keep its bits.
#include "../common/grid.cl"
#include "params.h"

KERNEL cache_copy(long first_group, ARGUMENTS(cache_copy_params, CACHE_COPY_BUFFERS))
{
    const grid_row at = locate_row(&p.grid, GROUP_ID);
    FOR_COLUMNS (column, at) {
        const long item = p.first_item + at.i0;
        grid_row from = at, to = at;
        if (p.gather)
            from.i0 = indices[item];
        else
            to.i2 += indices[2 * item];
        if (p.source.type == TYPE_I32) {
            NO_UNROLL
            for (long c = column; c < min(column + LANES, at.end); c++)
                store_I32(target, index_of(&p.target, to.i0, to.i1, to.i2, c),
                          load_I32(source, index_of(&p.source, from.i0, from.i1, from.i2, c)));
        } else if (p.gather || to.i2 < indices[2 * item + 1]) {
            store_columns(&p.target, target, &to, column,
                          load_columns(&p.source, source, &from, column));
        }
    }
}
