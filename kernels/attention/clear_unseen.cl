// Zeroes the NaN and infinity in those rows of a slice's packed V [pairs, pitch, value_pitch] to
// which its weights give nothing, since a matrix product would pass them on.
// A work-group takes one row of V.
#include "../common/formats.cl"
#include "params.h"

KERNEL clear_unseen(long first_group, ARGUMENTS(slice_params, CLEAR_UNSEEN_BUFFERS))
{
    const int rows = p.score.group * p.rows;
    weights += GROUP_ID / p.pitch * rows * p.pitch + GROUP_ID % p.pitch;
    values += GROUP_ID * p.value_pitch;
    for (int d = LOCAL_ID * LANES; d < p.value_pitch; d += GROUP_SIZE * LANES) {
        if (!any(nonfinite_bits(loadv(0, values + d)) != 0))
            continue;
        bool seen = false;
        for (int row = 0; row < rows && !seen; row++)
            seen = weights[(long)row * p.pitch] != 0;
        if (!seen)
            storev((floatv)0, 0, values + d);
    }
}
