// Rotates pairs of columns of x [B, H, L, D] by their position's angle: rotary embeddings, and the
// shift of sinusoidal encodings. One sine and cosine serve all heads. Works in place.
#include "../common/grid.cl"
#include "rotation.cl"

KERNEL rotate_pairs(long first_group, ARGUMENTS(rotate_params, ROTATE_BUFFERS))
{
    const grid_row at = locate_row(&p.grid, GROUP_ID); // i1 is the item and i2 the token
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

        rotation turn = {p.grid.shape[3], p.interleaved};
        if (p.cos.type != TYPE_ABSENT) {
            grid_row entry = at;
            if (p.table_rows)
                entry.i2 = clamp(position, 0l, p.table_rows - 1);
            turn.cosine = p.amplitude * load_columns(&p.cos, cosines, &entry, pair);
            turn.sine = p.amplitude * load_columns(&p.sin, sines, &entry, pair);
        } else {
            find_angles(&turn, turns, position, pair, p.amplitude);
        }
        turn.sine *= p.direction;
        for (int head = 0; head < p.heads; head++)
            write_rotated(&turn, pair,
                          read_pairs(&turn, pair, p.x.type, x,
                                     index_of(&p.x, at.i1, head, at.i2, 0), p.x.stride[3]),
                          p.out.type, out, index_of(&p.out, at.i1, head, at.i2, 0),
                          p.out.stride[3]);
    }
}
