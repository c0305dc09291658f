// append.cl for a q8_0 cache.
#include "append.cl"

KERNEL rotate_and_quantize(long first_group, ARGUMENTS(append_params, APPEND_BUFFERS))
{
    append(GROUP_ID, true, PASS_ARGUMENTS(APPEND_BUFFERS));
}
