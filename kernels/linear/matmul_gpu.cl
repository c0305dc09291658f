// A batched product of any layouts and types for GPUs. A work-group takes one tile.
#include "../common/gpu_tile.cl"
#include "matmul.cl"

// Stages `size` rows of DEPTH steps from `start`, of which `count` rows and `depth` steps exist.
// Neighbouring work-items read along whichever axis is contiguous.
INLINE void stage_operand(const view_params *view, global const void *data, long start, int count,
                          int depth, const int size, local float4 *tile)
{
    const int pitch = size / 4 + 1;
    FOR_SHARE (i, size * DEPTH / 4) {
        if (view->stride[2] == 1) {
            const int step = i / (size / 4), row = i % (size / 4) * 4;
            tile[step * pitch + row / 4] =
                load_lanes(view->type, data, start + row + step * view->stride[3], 1,
                           step < depth ? count - row : 0);
        } else {
            const int row = i / (DEPTH / 4), step = i % (DEPTH / 4) * 4;
            stage_steps(tile, pitch, step, row,
                        load_lanes(view->type, data,
                                   start + row * view->stride[2] + step * view->stride[3],
                                   view->stride[3], row < count ? depth - step : 0));
        }
    }
}

KERNEL matmul_gpu(long first_group, ARGUMENTS(matmul_params, MATMUL_BUFFERS))
{
    local float4 a_tile[DEPTH * ROW_PITCH], b_tile[DEPTH * COLUMN_PITCH];
    const matmul_tile tile = locate_tile(&p, GROUP_ID, ROWS, COLUMNS);
    float4 sums[OWN_ROWS];
    UNROLL
    for (int r = 0; r < OWN_ROWS; r++)
        sums[r] = 0;

    const int rows = min(p.m - tile.row, (long)ROWS),
              columns = min(p.n - tile.column, (long)COLUMNS);
    const long a_start = index_of(&p.a, tile.i0, tile.i1, tile.row, 0),
               b_start = index_of(&p.b, tile.i0, tile.i1, tile.column, 0);
    for (long k = 0; k < p.k; k += DEPTH) {
        const int depth = min(p.k - k, (long)DEPTH);
        stage_operand(&p.a, a, a_start + k * p.a.stride[3], rows, depth, ROWS, a_tile);
        stage_operand(&p.b, b, b_start + k * p.b.stride[3], columns, depth, COLUMNS, b_tile);
        barrier(CLK_LOCAL_MEM_FENCE);
        multiply_tiles(sums, 1, a_tile, b_tile, COLUMN_PITCH);
        barrier(CLK_LOCAL_MEM_FENCE);
    }
    UNROLL
    for (int r = 0; r < OWN_ROWS; r++)
        store_results(&p, &tile, c, bias, tile.row + OWN_ROW(r), tile.column + TILE_X * 4, sums[r]);
}
