// Angles from the table that frequencies.cl makes.
#include "lanes.cl"

// The angle of a position in [-pi, pi].
INLINE float angle_at(long position, ulong turns)
{
    return (float)as_int((uint)((ulong)position * turns >> 32)) * (M_PI_F * 0x1p-31f);
}
