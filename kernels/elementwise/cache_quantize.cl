// Appends keys or values [B, G, L, size] to a q8_0 KV cache, each item's at spans[b] = (start,
// end). A work-item rounds one block, so the grid has LANES columns for each.
#include "../common/grid.cl"
#include "../common/q8_rows.cl"
#include "params.h"

KERNEL cache_quantize(long first_group, ARGUMENTS(cache_quantize_params, CACHE_QUANTIZE_BUFFERS))
{
    const grid_row at = locate_row(&p.grid, GROUP_ID);
    FOR_COLUMNS (column, at) {
        global const int *span = spans + 2 * (p.first_item + at.i0);
        const long slot = span[0] + at.i2;
        const int first = column / LANES * Q8_BLOCK;
        if (slot >= span[1])
            break;
        float values[Q8_BLOCK];
        NO_UNROLL
        for (int i = 0; i < Q8_BLOCK; i += LANES)
            storev(load_lanes(p.source.type, source,
                              index_of(&p.source, at.i0, at.i1, at.i2, first + i),
                              p.source.stride[3], p.size - first - i),
                   0, values + i);
        store_q8_block(target + index_of(&p.target, at.i0, at.i1, slot, 0), p.size, first, values);
    }
}
