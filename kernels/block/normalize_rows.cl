// LayerNorm or RMSNorm. A work-group takes a few rows in turn. A work-item writes only the elements
// that it alone reads, so an output may be an input.
#include "../common/norm.cl"
#include "params.h"

#define START(view) index_of(&p.view, 0, 0, r, 0)

KERNEL normalize_rows(long first_group, ARGUMENTS(normalize_params, NORMALIZE_BUFFERS))
{
    local float exchange[GROUP_SIZE];
    // A GPU's work-group has one row, which keeps its barriers out of a loop.
    const long first = GROUP_ID * p.group_rows,
               end = GROUP_SIZE > 1 ? first + 1 : min(first + p.group_rows, p.rows);
    for (long r = first; r < end; r++) {
        const norm_row row = {x,        residual,        START(x), START(residual),
                              p.x.type, p.residual.type, p.width};
        const row_moments moments = moments_of(&p.norm, &row, exchange);
        FOR_OWN_COLUMNS (column, p.width) {
            const int left = p.width - column;
            const floatv values = load_row(&row, column);
            floatv results = normalized(&p.norm, weight, bias, moments, column, p.width, values);
            if (p.addend.type != TYPE_ABSENT)
                results += load_lanes(p.addend.type, addend, START(addend) + column, 1, left);
            if (p.sum.type != TYPE_ABSENT)
                store_lanes(p.sum.type, sum, START(sum) + column, 1, left, values);
            store_lanes(p.out.type, out, START(out) + column, 1, left, results);
        }
    }
}
