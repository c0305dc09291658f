// matmul for GPUs when `a` has very few rows, as in decoding's projections, so that reading `b` is
// all the work. A work-group reads one row of `b`, once for up to TILE_ROWS rows of `a`.
#include "../common/reduce.cl"
#include "matmul.cl"

KERNEL matvec_gpu(long first_group, ARGUMENTS(matmul_params, MATMUL_BUFFERS))
{
    local float exchange[GROUP_SIZE];
    const matmul_tile tile = locate_tile(&p, GROUP_ID, TILE_ROWS, 1);
    const int rows = min((long)TILE_ROWS, p.m - tile.row);
    float_lanes sums = {(float4)0};
    for (long k = LOCAL_ID * 4; k < p.k; k += GROUP_SIZE * 4) {
        const float4 weights = load_lanes(
            p.b.type, b, index_of(&p.b, tile.i0, tile.i1, tile.column, k), p.b.stride[3], p.k - k);
        UNROLL
        for (int r = 0; r < TILE_ROWS; r++) {
            if (r < rows)
                sums.lane[r] +=
                    dot(weights,
                        load_lanes(p.a.type, a, index_of(&p.a, tile.i0, tile.i1, tile.row + r, k),
                                   p.a.stride[3], p.k - k));
        }
    }
    float4 totals = sums.all;
    for (int r = 0; r < rows; r++, totals = totals.yzwx) {
        const float total = group_sum(totals.x, exchange);
        if (LOCAL_ID == 0) {
            matmul_params one_column = p;
            one_column.n = tile.column + 1;
            store_results(&one_column, &tile, c, bias, tile.row + r, tile.column, (float4)total);
        }
    }
}
