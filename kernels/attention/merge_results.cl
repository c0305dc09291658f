// Merges two attention results by their log-sum-exp. The views of the log-sum-exps are
// [B, H, Lq, 1], and `lse` is not one of the inputs.
#include "../common/grid.cl"
#include "params.h"

KERNEL merge_results(long first_group, ARGUMENTS(merge_params, MERGE_BUFFERS))
{
    const grid_row at = locate_row(&p.grid, GROUP_ID);
    FOR_COLUMNS (column, at) {
        const float a = load_float(p.lse_a.type, lse_a, index_of(&p.lse_a, at.i0, at.i1, at.i2, 0));
        const float b = load_float(p.lse_b.type, lse_b, index_of(&p.lse_b, at.i0, at.i1, at.i2, 0));
        const float shift = SOFTMAX_SHIFT(fmax(a, b));
        const float share_a = exp(a - shift), share_b = exp(b - shift), sum = share_a + share_b;
        floatv merged = 0;
        if (share_a != 0)
            merged += share_a / sum * load_columns(&p.out_a, out_a, &at, column);
        if (share_b != 0)
            merged += share_b / sum * load_columns(&p.out_b, out_b, &at, column);
        store_columns(&p.out, out, &at, column, merged);
        if (column == 0)
            lse[index_of(&p.lse, at.i0, at.i1, at.i2, 0)] = sum == 0 ? -INFINITY : shift + log(sum);
    }
}
