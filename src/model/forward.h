// The forward pass of some packed rows: from tokens through the blocks, and through the head.
#ifndef CLA_FORWARD_H
#define CLA_FORWARD_H

#include "model/sequences.h"

// One of the four fields of `count` cla_tokens in a buffer, from token `first`: [1, 1, count, 1].
cla_view cla_token_field(cl_mem tokens, int64_t first, int64_t count, size_t field_offset);
#define CLA_TOKEN_FIELD(tokens, first, count, field)                                               \
    cla_token_field(tokens, first, count, offsetof(cla_token, field))

// Runs the batch's present step on the first `rows` cla_tokens of a buffer. Returns the hidden
// states before the final norm, in scratch memory: of the rows `kept`, if that is present.
cla_view cla_forward(cla_call *call, clattn_model *model, cl_mem tokens, int64_t rows,
                     const cla_view *kept);

// From those hidden states to `out`, f32 [1, 1, rows, outputs].
void cla_apply_head(cla_call *call, clattn_model *model, const cla_view *hidden,
                    const cla_view *out);

// How many rows of the head's output to hold at a time.
int64_t cla_head_rows(const cla_call *call, clattn_model *model);

#endif
