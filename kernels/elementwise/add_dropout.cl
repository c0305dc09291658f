// out = dropout(x + addend); the addend may be absent.
#include "../common/grid.cl"
#include "../common/philox.cl"
#include "params.h"

KERNEL add_dropout(long first_group, ARGUMENTS(add_dropout_params, ADD_DROPOUT_BUFFERS))
{
    const grid_row at = locate_row(&p.grid, GROUP_ID);
    const bool drops = p.dropout.threshold != 0;
    const uint2 key = drops ? dropout_key(&p.dropout) : (uint2)0;
    FOR_COLUMNS (column, at) {
        floatv values = load_columns(&p.x, x, &at, column);
        if (p.addend.type != TYPE_ABSENT)
            values += load_columns(&p.addend, addend, &at, column);
        if (drops)
            values *= dropout_along_row(&p.dropout, key, at.i0, at.i1, p.first_row + at.i2, column);
        store_columns(&p.out, out, &at, column, values);
    }
}
