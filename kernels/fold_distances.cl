// The transpose of spread_distances: by_distance[row, r] is the sum of the row's scores at every
// key whose clipped distance is r.
#include "common/slice.cl"

KERNEL fold_distances(long first_unit, slice_params p, SCORE_BUFFERS, global const float *scores,
                      global float *by_distance)
{
    const score_data data = SCORE_DATA;
    const score_row row = slice_row(&p, &data, THIS_UNIT);
    scores += THIS_UNIT * p.pitch;
    by_distance += THIS_UNIT * (2 * p.reach + 1);
    for (int r = MEMBER; r <= 2 * p.reach; r += TEAM) {
        const int key = row.position + r - p.reach;
        const int first = r == 0 ? 0 : max(key, 0);
        const int end = r == 2 * p.reach ? p.score.keys : min(key + 1, p.score.keys);
        float sum = 0;
        for (int j = first; j < end; j++)
            sum += scores[j];
        by_distance[r] = sum;
    }
}
