// How a row of a q8_0 KV cache lies in memory, for both compilers: a code for each element, padded
// with zeros to whole blocks, and then each block's f16 scale. Rows start at multiples of 4 bytes.
//
// A view of such rows counts its shape in elements, and its offset and strides in bytes.
#ifndef CLATTN_KERNEL_Q8_ROWS_H
#define CLATTN_KERNEL_Q8_ROWS_H

#include "params.h"

enum { Q8_BLOCK = 32 };

#define Q8_SCALES_START(size) ROUND_UP(size, Q8_BLOCK)
#define Q8_ROW_BYTES(size) ROUND_UP(CEIL_DIV(size, Q8_BLOCK) * TYPE_Q8_0_BYTES, 4)

#endif
