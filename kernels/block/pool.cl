// Pools the rows of each sequence. A work-group takes a sequence, and a work-item some columns.
#include "../common/norm.cl"
#include "params.h"

INLINE bool is_real(const pool_params *p, global const void *mask, long item, long row)
{
    const long at = index_of(&p->mask, 0, 0, item, row);
    if (p->mask.type == TYPE_ABSENT)
        return true;
    return is_float(p->mask.type) ? load_float(p->mask.type, mask, at) != 0
                                  : load_integer(p->mask.type, mask, at) != 0;
}

KERNEL pool(long first_group, ARGUMENTS(pool_params, POOL_BUFFERS))
{
    local float exchange[GROUP_SIZE];
    const long item = GROUP_ID, to = index_of(&p.out, 0, 0, item, 0);
    const bool packed = p.starts.type != TYPE_ABSENT;
    const long first = packed ? starts[p.starts.offset + item] : 0,
               length = packed ? starts[p.starts.offset + item + 1] - first : p.length;
    floatv squares = 0;
    FOR_OWN_COLUMNS (column, p.width) {
        floatv sum = 0;
        int count = 0;
        NO_UNROLL
        for (long i = 0; i < length && (p.pooling == POOL_MEAN || count == 0); i++) {
            const long row = p.pooling == POOL_LAST ? length - 1 - i : i;
            if (is_real(&p, mask, item, row)) {
                sum += load_lanes(p.x.type, x,
                                  index_of(&p.x, 0, packed ? 0 : item, first + row, column),
                                  p.x.stride[3], p.width - column);
                count++;
            }
        }
        sum /= (float)max(count, 1);
        squares += sum * sum;
        store_lanes(TYPE_F32, out, to + column, 1, p.width - column, sum);
    }
    const float size = sqrt(group_sum(lane_sum(squares), exchange));
    FOR_OWN_COLUMNS (column, p.unit_length && size != 0 ? p.width : 0)
        store_lanes(TYPE_F32, out, to + column, 1, p.width - column,
                    load_lanes(TYPE_F32, out, to + column, 1, p.width - column) / size);
}
