// append.cl for a cache of floats.
#include "append.cl"

KERNEL rotate_and_append(long first_group, ARGUMENTS(append_params, APPEND_BUFFERS))
{
    append(GROUP_ID, false, PASS_ARGUMENTS(APPEND_BUFFERS));
}
