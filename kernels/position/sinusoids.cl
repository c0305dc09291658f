// The sinusoidal table, packed f32 [L, E].
#include "../common/grid.cl"
#include "angle.cl"

KERNEL sinusoids(long first_group, ARGUMENTS(sinusoid_params, SINUSOID_BUFFERS))
{
    const grid_row at = locate_row(&p.grid, GROUP_ID);
    FOR_COLUMNS (column, at) {
        float_lanes angles;
        UNROLL
        for (int l = 0; l < LANES; l++)
            angles.lane[l] =
                angle_at(p.first_position + at.i2, turns[min(column + l, at.end - 1) / 2]);
        store_lanes(TYPE_F32, table, at.i2 * p.grid.shape[3] + column, 1, at.end - column,
                    LANE_INDEX % 2 == 0 ? sinpi(angles.all) : cospi(angles.all));
    }
}
