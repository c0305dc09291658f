// Angles from the table that frequencies.cl makes.
#include "../common/lanes.cl"
#include "params.h"

// The angle of a position in [-1, 1], for sinpi() and cospi(). Rusticl cannot link the plain ones.
INLINE float angle_at(long position, ulong turns)
{
    return (float)as_int((uint)((ulong)position * turns >> 32)) * 0x1p-31f;
}
