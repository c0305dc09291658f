// Copies keys or values from their pages to f32 [B, G, Lk, size], for the work in slices. Rows past
// an item's last key become zeros.
#include "../common/grid.cl"
#include "../common/q8_rows.cl"
#include "score.cl"

KERNEL gather_pages(long first_group, SCORE_ARGUMENTS(gather_params, GATHER_BUFFERS))
{
    const score_data data = SCORE_DATA;
    const grid_row at = locate_row(&p.grid, GROUP_ID);
    FOR_COLUMNS (column, at) {
        floatv values = 0;
        if (at.i2 < valid_keys(&p.score, &data, at.i0, 0, p.score.keys)) {
            const key_map map = paged_keys(&p.score.places, key_places, p.score.first_item + at.i0);
            const int2 place = find_in_pages(&map, at.i2);
            values = load_cached(p.pool.type, pool, index_of(&p.pool, place.x, at.i1, place.y, 0),
                                 p.grid.shape[3], column);
        }
        store_columns(&p.target, target, &at, column, values);
    }
}
