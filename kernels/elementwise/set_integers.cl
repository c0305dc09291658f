// Writes integers that arrive as an argument. Unlike a write from host memory, this needs neither
// a wait nor memory that outlives the call. A work-group takes one integer.
#include "../common/formats.cl"
#include "params.h"

// Spelled out for all INTEGER_BATCH, because indexing an argument with a variable crashes Mesa.
#define PICK1(i) (p.values[i] & -(int)(GROUP_ID == (i)))
#define PICK4(i) (PICK1(i) | PICK1(i + 1) | PICK1(i + 2) | PICK1(i + 3))
#define PICK16(i) (PICK4(i) | PICK4(i + 4) | PICK4(i + 8) | PICK4(i + 12))

KERNEL set_integers(long first_group, ARGUMENTS(integer_params, INTEGER_BUFFERS))
{
    const int value = PICK16(0) | PICK16(16) | PICK16(32) | PICK16(48);
    if (LOCAL_ID == 0)
        target[p.first + GROUP_ID] = value;
}
