// Adds to each score of a slice its row's entry for that distance:
// scores[row, j] += by_distance[row, clip(j - p)], with by_distance [rows, 2 * reach + 1].
#include "slice.cl"

KERNEL spread_distances(long first_group, SCORE_ARGUMENTS(slice_params, DISTANCE_BUFFERS))
{
    const score_data data = SCORE_DATA;
    const score_row row = slice_row(&p, &data, GROUP_ID);
    scores += GROUP_ID * p.pitch;
    by_distance += GROUP_ID * (2 * p.reach + 1);
    for (int key = LOCAL_ID; key < p.score.keys; key += GROUP_SIZE)
        scores[key] += by_distance[DISTANCE_ROW(key, row.position, p.reach)];
}
