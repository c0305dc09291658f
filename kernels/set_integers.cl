// Writes integers that arrive as an argument. Unlike a write from host memory, this needs neither
// a wait nor memory that outlives the call. A work-group takes one integer.
#include "common/lanes.cl"

KERNEL set_integers(long first_unit, integer_params p, global int *target)
{
    // Indexing an argument with a variable crashes Mesa's compiler.
    int value = 0;
    UNROLL
    for (int i = 0; i < INTEGER_BATCH; i++)
        value |= p.values[i] & -(THIS_UNIT == i);
    if (MEMBER == 0)
        target[p.first + THIS_UNIT] = value;
}
