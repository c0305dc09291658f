// The rotation of LANES pairs of columns at a time.
#include "../common/formats.cl"
#include "angle.cl"

typedef struct {
    long pairs;
    bool interleaved; // pairs are (2j, 2j + 1); otherwise (j, j + pairs)
    floatv cosine, sine;
} rotation;

// For the pairs from `pair` on.
INLINE void find_angles(rotation *turn, global const ulong *turns, long position, long pair)
{
    float_lanes angles;
    UNROLL
    for (int l = 0; l < LANES; l++)
        angles.lane[l] = angle_at(position, turns[min(pair + l, turn->pairs - 1)]);
    turn->cosine = cospi(angles.all);
    turn->sine = sinpi(angles.all);
}

// Rotates those pairs of the row that starts at x[x_start] into the one at out[out_start].
INLINE void rotate(const rotation *turn, long pair, const view_params *from, global const void *x,
                   long x_start, const view_params *to, global void *out, long out_start)
{
    const long step = turn->interleaved ? 2 : 1, partner = turn->interleaved ? 1 : turn->pairs;
    const long count = turn->pairs - pair, x_step = from->stride[3], out_step = to->stride[3];
    x_start += pair * step * x_step;
    out_start += pair * step * out_step;
    const floatv a = load_lanes(from->type, x, x_start, step * x_step, count);
    const floatv b = load_lanes(from->type, x, x_start + partner * x_step, step * x_step, count);
    store_lanes(to->type, out, out_start, step * out_step, count,
                a * turn->cosine - b * turn->sine);
    store_lanes(to->type, out, out_start + partner * out_step, step * out_step, count,
                a * turn->sine + b * turn->cosine);
}
