// Joins the results of a row's splits: parts [splits, B, H, Lq, Dv], each already divided by its
// own sum, and part_totals [splits, B, H, Lq]. A work-group takes one row.
#include "../common/reduce.cl"
#include "tile.cl"

KERNEL combine_splits(long first_group, SCORE_ARGUMENTS(attention_params, COMBINE_BUFFERS))
{
    local float exchange[GROUP_SIZE];
    const score_data data = SCORE_DATA;
    const long index = GROUP_ID, rows = (long)p.score.items * p.score.heads * p.score.queries;
    const score_row row = row_at(&p.score, index);
    float largest = -INFINITY, sum = 0;
    for (int split = LOCAL_ID; split < p.splits; split += GROUP_SIZE)
        largest = fmax(largest, part_totals[split * rows + index].x);
    largest = group_max(largest, exchange);
    const float shift = SOFTMAX_SHIFT(largest);
    for (int split = LOCAL_ID; split < p.splits; split += GROUP_SIZE) {
        const float2 part = part_totals[split * rows + index];
        sum += part.y * exp(part.x - shift);
    }
    sum = group_sum(sum, exchange);
    const float factor = LOCAL_ID == 0
                             ? finish_row(&p, &data, 0, &row, largest, sum, lse, totals)
                             : close_row(&p.score, &data, &row, largest, sum, &p.lse, lse, false);

    for (int d = LOCAL_ID * LANES; d < p.value_size; d += GROUP_SIZE * LANES) {
        floatv total = 0;
        for (int split = 0; split < p.splits; split++) {
            const float2 part = part_totals[split * rows + index];
            total += part.y * exp(part.x - shift) *
                     load_lanes(TYPE_F32, parts, (split * rows + index) * p.value_size + d, 1,
                                p.value_size - d);
        }
        store_lanes(p.out.type, out, row_start(&p.out, &row) + d, 1, p.value_size - d,
                    total * factor);
    }
}
