// Weights in GGUF's block formats, packed into the inner form of kernels/linear/blocks.cl.
#ifndef CLA_BLOCKS_H
#define CLA_BLOCKS_H

#include "linear/params.h"
#include "ops/linear/projection.h"

enum { CLA_BLOCK = 32 }; // elements that a kernel takes at a time, in any format

static inline bool cla_in_blocks(int32_t dtype)
{
    return cla_has_class(dtype, CLA_BLOCK_FORMAT);
}

block_layout cla_block_layout(int32_t dtype);

// Checks that a view is rows of stored blocks of that type. Returns the elements in a row.
int64_t cla_stored_elements(cla_call *call, const cla_view *bytes, int32_t dtype);

// 32-bit words [1, panels, records, words of a record], with no buffer.
cla_view cla_blocks_shape(const cla_projection *projection);

// `source` is floats [rows, inputs], or the bytes of stored blocks [rows, bytes of a row]. Its rows
// become outputs first, first + step and so on.
void cla_blocks_pack(cla_call *call, const cla_projection *projection, int64_t first, int step,
                     const cla_view *source);

// `target` is f32 [1, panels, padded inputs, panel_width], of any strides.
void cla_blocks_unpack(cla_call *call, const cla_projection *projection, const cla_view *target);

// `target` is the bytes of stored blocks [outputs, bytes of a row], with contiguous rows.
void cla_blocks_restore(cla_call *call, const cla_projection *projection, const cla_view *target);

// The rows of x, after `norm` unless that is NULL, rounded as the kernel `reader` takes them:
// 32-bit words [1, 1, rows, words of a row] in scratch memory.
cla_view cla_quantise_rows(cla_call *call, const cla_view *x, const cla_norm *norm,
                           const cla_choice *reader);

// Weights for a known answer, in scratch memory.
cla_view cla_known_blocks(cla_call *call, const cla_projection *projection);

void cla_blocks_prepare(cla_call *call, const cla_projection *projection);

#endif
