// Rotates pairs of columns of x [B, H, L, D] by their position's angle: rotary embeddings, and the
// shift of sinusoidal encodings. One sine and cosine serve all heads. Works in place.
#include "../common/grid.cl"
#include "angle.cl"

KERNEL rotate_pairs(long first_group, ARGUMENTS(rotate_params, ROTATE_BUFFERS))
{
    const grid_row at = locate_row(&p.grid, GROUP_ID); // i1 is the item and i2 the token
    const long pair_step = p.interleaved ? 2 : 1, partner = p.interleaved ? 1 : p.grid.shape[3];
    FOR_COLUMNS (pair, at) {
        long position = at.i2;
        if (p.positions.type != TYPE_ABSENT)
            position = load_integer(p.positions.type, positions,
                                    index_of(&p.positions, 0, 0, at.i1, at.i2));
        if (p.starts.type != TYPE_ABSENT)
            position +=
                clamp(load_integer(p.starts.type, starts, index_of(&p.starts, 0, 0, 0, at.i1)), 0l,
                      p.max_start);
        position = position * p.position_step + p.offset;

        floatv cosine, sine;
        if (p.cos.type != TYPE_ABSENT) {
            grid_row entry = at;
            if (p.table_rows)
                entry.i2 = clamp(position, 0l, p.table_rows - 1);
            cosine = load_columns(&p.cos, cosines, &entry, pair);
            sine = load_columns(&p.sin, sines, &entry, pair);
        } else {
            float_lanes angles;
            UNROLL
            for (int l = 0; l < LANES; l++)
                angles.lane[l] = angle_at(position, turns[min(pair + l, at.end - 1)]);
            cosine = cospi(angles.all);
            sine = sinpi(angles.all);
        }
        sine *= p.direction;

        const long count = at.end - pair, x_step = p.x.stride[3], out_step = p.out.stride[3];
        for (int head = 0; head < p.heads; head++) {
            const long from = index_of(&p.x, at.i1, head, at.i2, pair * pair_step);
            const long to = index_of(&p.out, at.i1, head, at.i2, pair * pair_step);
            const floatv a = load_lanes(p.x.type, x, from, pair_step * x_step, count);
            const floatv b =
                load_lanes(p.x.type, x, from + partner * x_step, pair_step * x_step, count);
            store_lanes(p.out.type, out, to, pair_step * out_step, count, a * cosine - b * sine);
            store_lanes(p.out.type, out, to + partner * out_step, pair_step * out_step, count,
                        a * sine + b * cosine);
        }
    }
}
