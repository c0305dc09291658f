// The transpose of spread_distances: by_distance[row, r] is the sum of the row's scores at every
// key whose clipped distance is r.
#include "slice.cl"

KERNEL fold_distances(long first_group, SCORE_ARGUMENTS(slice_params, DISTANCE_BUFFERS))
{
    const score_data data = SCORE_DATA;
    const score_row row = slice_row(&p, &data, GROUP_ID);
    scores += GROUP_ID * p.pitch;
    by_distance += GROUP_ID * (2 * p.reach + 1);
    for (int r = LOCAL_ID; r <= 2 * p.reach; r += GROUP_SIZE) {
        const int key = row.position + r - p.reach;
        const int first = r == 0 ? 0 : max(key, 0);
        const int end = r == 2 * p.reach ? p.score.keys : min(key + 1, p.score.keys);
        float sum = 0;
        for (int j = first; j < end; j++)
            sum += scores[j];
        by_distance[r] = sum;
    }
}
