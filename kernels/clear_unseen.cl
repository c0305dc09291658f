// Zeroes the NaN and infinity in those rows of a slice's packed V [pairs, pitch, value_pitch] to
// which its weights give nothing, since a matrix product would pass them on.
// A work-group takes one row of V.
#include "common/lanes.cl"

KERNEL clear_unseen(long first_unit, slice_params p, global const float *weights,
                    global float *values)
{
    const int rows = p.score.group * p.rows;
    weights += THIS_UNIT / p.pitch * rows * p.pitch + THIS_UNIT % p.pitch;
    values += THIS_UNIT * p.value_pitch;
    for (int d = MEMBER * LANES; d < p.value_pitch; d += TEAM * LANES) {
        if (!any(nonfinite_bits(loadv(0, values + d)) != 0))
            continue;
        bool seen = false;
        for (int row = 0; row < rows && !seen; row++)
            seen = weights[(long)row * p.pitch] != 0;
        if (!seen)
            storev((floatv)0, 0, values + d);
    }
}
