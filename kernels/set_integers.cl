// Writes integers that arrive as an argument. Unlike a write from host memory, this needs neither
// a wait nor memory that outlives the call. A work-group takes one integer.
#include "common/lanes.cl"

// Spelled out for all INTEGER_BATCH, because indexing an argument with a variable crashes Mesa.
#define PICK1(i) (p.values[i] & -(int)(THIS_UNIT == (i)))
#define PICK4(i) (PICK1(i) | PICK1(i + 1) | PICK1(i + 2) | PICK1(i + 3))
#define PICK16(i) (PICK4(i) | PICK4(i + 4) | PICK4(i + 8) | PICK4(i + 12))

KERNEL set_integers(long first_unit, integer_params p, global int *target)
{
    const int value = PICK16(0) | PICK16(16) | PICK16(32) | PICK16(48);
    if (MEMBER == 0)
        target[p.first + THIS_UNIT] = value;
}
