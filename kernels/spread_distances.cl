// Adds to each score of a slice its row's entry for that distance:
// scores[row, j] += by_distance[row, clip(j - p)], with by_distance [rows, 2 * reach + 1].
#include "common/slice.cl"

KERNEL spread_distances(long first_unit, slice_params p, SCORE_BUFFERS, global float *scores,
                        global const float *by_distance)
{
    const score_data data = SCORE_DATA;
    const score_row row = slice_row(&p, &data, THIS_UNIT);
    scores += THIS_UNIT * p.pitch;
    by_distance += THIS_UNIT * (2 * p.reach + 1);
    for (int key = MEMBER; key < p.score.keys; key += TEAM)
        scores[key] += by_distance[DISTANCE_ROW(key, row.position, p.reach)];
}
