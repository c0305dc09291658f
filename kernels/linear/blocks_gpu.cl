// A projection with weights in blocks, for GPUs. Its work is divided as that of matvec_gpu.cl: a
// work-item has ITEM_ROWS rows and four outputs, and each slice takes its own blocks of k.
//
//   TILE_ROWS, TILE_COLUMNS  of the work-group's tile of results
//
// The other -D options are those of block_product.cl.
#include "block_product.cl"

#define FOURS 1
#include "slices.cl"

KERNEL blocks_gpu(long first_group, LINEAR_ARGUMENTS)
{
    local float4 parts[PARTS_SIZE];
    const linear_tile tile = locate_tile(&p, GROUP_ID);
    const long column = tile.column + OWN_COLUMN,
               start = panel_start(&p, min(column, p.n - 1) / PANEL_WIDTH);
    global const x_element *rows[ITEM_ROWS];
    UNROLL
    for (int r = 0; r < ITEM_ROWS; r++)
        rows[r] = block_row(&p, x, tile.row + OWN_FIRST_ROW + r);

    float4 sums[ITEM_ROWS];
    CLEAR(sums, ITEM_ROWS);
    NO_UNROLL
    for (int block = tile.first / 32 + OWN_SLICE; block < tile.end / 32; block += SLICES)
        add_block(sums, ITEM_ROWS, rows, block, weights,
                  place_block(LAYOUT, PANEL_WIDTH, start, block, column % PANEL_WIDTH));
    store_slices(&p, &tile, bias, RESULTS, sums, parts);
}
