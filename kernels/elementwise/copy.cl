// Copies between any two layouts and types. Where the source is smaller, the target gets zeros.
#include "../common/grid.cl"
#include "params.h"

// One element, when either side is not a float. Integers never pass through a float.
INLINE void copy_element(int from, global const void *source, long source_at, bool present, int to,
                         global void *target, long target_at)
{
    const float real = present && is_float(from) ? load_float(from, source, source_at) : 0;
    const long whole = !present         ? 0
                       : is_float(from) ? convert_long_sat_rte(real)
                                        : load_integer(from, source, source_at);
    store_integer(to, target, target_at, to == TYPE_BOOL ? real != 0 || whole != 0 : whole);
    store_float(to, target, target_at, (float)whole);
}

#define MOVE(bits)                                                                                 \
    NO_UNROLL                                                                                      \
    for (long c = column; c < column + count; c++)                                                 \
        ((global bits *)target)[to + c * to_step] =                                                \
            ((global const bits *)source)[from + c * from_step];

KERNEL copy(long first_group, ARGUMENTS(copy_params, COPY_BUFFERS))
{
    const grid_row at = locate_row(&p.grid, GROUP_ID);
    const bool inside =
        at.i0 < p.source_shape[0] && at.i1 < p.source_shape[1] && at.i2 < p.source_shape[2];
    const long width = inside ? p.source_shape[3] : 0;
    const long from = index_of(&p.source, at.i0, at.i1, at.i2, 0), from_step = p.source.stride[3];
    const long to = index_of(&p.target, at.i0, at.i1, at.i2, 0), to_step = p.target.stride[3];

    // Strided floats that keep their type move as bits, which saves building and splitting vectors.
    const bool as_bits = p.source.type == p.target.type && is_float(p.source.type) &&
                         (from_step != 1 || to_step != 1) && width >= at.end;

    FOR_COLUMNS (column, at) {
        const int count = lanes_in(at.end - column);
        if (as_bits && type_size(p.source.type) == 2) {
            MOVE(ushort)
        } else if (as_bits) {
            MOVE(uint)
        } else if (is_float(p.source.type) && is_float(p.target.type)) {
            store_lanes(p.target.type, target, to + column * to_step, to_step, at.end - column,
                        load_lanes(p.source.type, source, from + column * from_step, from_step,
                                   width - column));
        } else {
            NO_UNROLL
            for (long c = column; c < column + count; c++)
                copy_element(p.source.type, source, from + c * from_step, c < width, p.target.type,
                             target, to + c * to_step);
        }
    }
}
