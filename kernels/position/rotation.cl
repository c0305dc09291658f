// The rotation of LANES pairs of columns at a time.
#include "../common/formats.cl"
#include "angle.cl"

typedef struct {
    long pairs;
    bool interleaved; // pairs are (2j, 2j + 1); otherwise (j, j + pairs)
    floatv cosine, sine;
} rotation;

// The first and the second column of each pair.
typedef struct {
    floatv a, b;
} column_pairs;

// For the pairs from `pair` on.
INLINE void find_angles(rotation *turn, global const ulong *turns, long position, long pair,
                        float amplitude)
{
    float_lanes angles;
    UNROLL
    for (int l = 0; l < LANES; l++)
        angles.lane[l] = angle_at(position, turns[min(pair + l, turn->pairs - 1)]);
    turn->cosine = amplitude * cospi(angles.all);
    turn->sine = amplitude * sinpi(angles.all);
}

// Those pairs fill two vectors of neighbouring columns. This is where vector `second` starts, and
// how many columns are left from there.
INLINE long2 pair_vector(const rotation *turn, long pair, int second)
{
    return turn->interleaved
               ? (long2)(2 * pair + second * LANES, 2 * (turn->pairs - pair) - second * LANES)
               : (long2)(pair + second * turn->pairs, turn->pairs - pair);
}

// Of the row that starts at data[start], with its columns `step` apart.
INLINE column_pairs read_pairs(const rotation *turn, long pair, int type, global const void *data,
                               long start, long step)
{
    const long2 low = pair_vector(turn, pair, 0), high = pair_vector(turn, pair, 1);
    const floatv first = load_lanes(type, data, start + low.x * step, step, low.y),
                 second = load_lanes(type, data, start + high.x * step, step, high.y);
    const column_pairs x = {turn->interleaved ? (floatv)(first.even, second.even) : first,
                            turn->interleaved ? (floatv)(first.odd, second.odd) : second};
    return x;
}

INLINE void write_rotated(const rotation *turn, long pair, column_pairs x, int type,
                          global void *data, long start, long step)
{
    const floatv a = x.a * turn->cosine - x.b * turn->sine,
                 b = x.a * turn->sine + x.b * turn->cosine;
    floatv first = a, second = b;
    if (turn->interleaved) {
        first.even = a.lo;
        first.odd = b.lo;
        second.even = a.hi;
        second.odd = b.hi;
    }
    const long2 low = pair_vector(turn, pair, 0), high = pair_vector(turn, pair, 1);
    store_lanes(type, data, start + low.x * step, step, low.y, first);
    store_lanes(type, data, start + high.x * step, step, high.y, second);
}
