// Moves rows of a table: out[targets[i]] = scale * table[ids[i]], where either list may be absent
// and is then i. The table is a matrix, or a projection's weights as they are packed. The work is
// dealt out by grid.cl.
#include "../common/grid.cl"
#include "../linear/blocks.cl"
#include "params.h"

// Blocks decode LANES rows of the table at once, of which one is wanted.
INLINE floatv row_of_blocks(const look_up_params *p, global const uchar *table, long panel,
                            int output, int column)
{
    const block_place place = place_block(p->layout, p->width, p->start + panel * p->panel_bytes,
                                          column / 32, output / LANES * LANES);
    const block_scales scales = read_scales(p->layout, p->width, table, place);
    floatv values = 0;
    NO_UNROLL
    for (int four = 0; four < LANES / 4; four++) {
        const int w = column % 32 / 4 + four;
        const uintv codes = read_levels(p->layout, p->width, table, place, w);
        UNROLL
        for (int byte = 0; byte < 4; byte++) {
            const floatv step = weights_of(&scales, codes, w, byte);
            const float wanted = lane_sum(LANE_INDEX == output % LANES ? step : (floatv)0);
            values = LANE_INDEX == 4 * four + byte ? wanted : values;
        }
    }
    return values;
}

BODY void move_row(long group, look_up_params p LOOK_UP_BUFFERS(DECLARE_BUFFER))
{
    const grid_row at = locate_row(&p.grid, group);
    if (at.first >= at.end)
        return;
    const long id = p.ids.type == TYPE_ABSENT
                        ? at.i2
                        : load_integer(p.ids.type, ids, index_of(&p.ids, at.i0, at.i1, at.i2, 0)),
               row = clamp(id, 0l, p.table_rows - 1) - p.first_row;
    if (row < 0 || row >= p.own_rows)
        return;
    grid_row to = at;
    if (p.targets.type != TYPE_ABSENT) {
        to.i1 = targets[index_of(&p.targets, 0, 0, at.i2, 0)];
        to.i2 = take_axis(&to.i1, p.item_rows);
    }
    long panel = row;
    const int output = take_axis(&panel, p.width);
    FOR_COLUMNS (column, at) {
        floatv values =
            is_float(p.table.type)
                ? load_lanes(p.table.type, table, index_of(&p.table, 0, panel, column, output),
                             p.table.stride[2], at.end - column)
                : row_of_blocks(&p, table, panel, output, column);
        values *= p.scale;
        if (p.adds)
            values += load_columns(&p.out, out, &to, column);
        store_columns(&p.out, out, &to, column, values);
    }
}

KERNEL look_up(long first_group, ARGUMENTS(look_up_params, LOOK_UP_BUFFERS))
{
    move_row(GROUP_ID, PASS_ARGUMENTS(LOOK_UP_BUFFERS));
}
