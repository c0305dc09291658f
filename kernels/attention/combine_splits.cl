// Joins the results of a row's splits: parts [splits, B, H, Lq, Dv], each already divided by its
// own sum, and part_totals [splits, B, H, Lq]. A work-group takes one row.
#include "../common/reduce.cl"
#include "tile.cl"

enum { IN_FLIGHT = 8 };

INLINE float weight_of_part(float2 part, float shift)
{
    return part.y * exp(part.x - shift);
}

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
    for (int split = LOCAL_ID; split < p.splits; split += GROUP_SIZE)
        sum += weight_of_part(part_totals[split * rows + index], shift);
    sum = group_sum(sum, exchange);
    const float factor = LOCAL_ID == 0
                             ? finish_row(&p, &data, 0, &row, largest, sum, lse, totals)
                             : close_row(&p.score, &data, &row, largest, sum, &p.lse, lse, false);

    for (int d = LOCAL_ID * LANES; d < p.value_size; d += GROUP_SIZE * LANES) {
        floatv total = 0;
        int split = 0;
        // A large GPU has a hundred splits, and would wait for each one's loads in turn.
        for (; GROUP_SIZE > 1 && d + LANES <= p.value_size && split + IN_FLIGHT <= p.splits;
             split += IN_FLIGHT) {
            float2 part[IN_FLIGHT];
            floatv values[IN_FLIGHT];
            UNROLL
            for (int i = 0; i < IN_FLIGHT; i++) {
                const long at = (split + i) * rows + index;
                part[i] = part_totals[at];
                values[i] = load_vector(TYPE_F32, parts, at * p.value_size + d);
            }
            UNROLL
            for (int i = 0; i < IN_FLIGHT; i++)
                total += weight_of_part(part[i], shift) * values[i];
        }
        for (; split < p.splits; split++) {
            const long at = split * rows + index;
            total += weight_of_part(part_totals[at], shift) *
                     load_lanes(TYPE_F32, parts, at * p.value_size + d, 1, p.value_size - d);
        }
        store_lanes(p.out.type, out, row_start(&p.out, &row) + d, 1, p.value_size - d,
                    total * factor);
    }
}
