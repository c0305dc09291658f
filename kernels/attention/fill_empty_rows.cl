// Gives each row that saw no key equal weights on all keys. Such rows are rare, so they are mended
// here and the attention kernels need not know. A work-group takes one row.
#include "tile.cl"

KERNEL fill_empty_rows(long first_group, SCORE_ARGUMENTS(attention_params, EMPTY_ROWS_BUFFERS))
{
    const score_data data = SCORE_DATA;
    const score_params *score = &p.score;
    const long index = GROUP_ID;
    if (totals[index].y != 0)
        return;
    const score_row row =
        describe_row(score, &data, index / score->queries / score->heads,
                     index / score->queries % score->heads, index % score->queries);
    const uint2 stream_key = dropout_key(&score->dropout);

    for (int d = LOCAL_ID * LANES; d < p.value_size; d += GROUP_SIZE * LANES) {
        floatv total = 0;
        float_lanes factors = {(floatv)1};
        for (int key = 0; key < score->keys; key++) {
            if (key % LANES == 0)
                factors.all = weight_factors(score, stream_key, &row, key);
            floatv value =
                load_cached(p.v.type, v, index_of(&p.v, row.item, row.head / score->group, key, 0),
                            p.value_size, d);
            if (score->flags & SCORE_RELATIVE_VALUES)
                value += load_lanes(TYPE_F32, relative_values,
                                    shaw_start(score->relative_values, score->value_reach,
                                               p.value_size, &row, key) +
                                        d,
                                    1, p.value_size - d);
            total += factors.lane[key % LANES] * value;
        }
        store_lanes(p.out.type, out, row_start(&p.out, &row) + d, 1, p.value_size - d,
                    total / (float)max(score->keys, 1));
    }
}
