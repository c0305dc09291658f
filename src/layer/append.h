// The way from a layer's projections to its attention, in at most one launch.
#ifndef CLA_APPEND_H
#define CLA_APPEND_H

#include "layer/heads.h"

// Whether q or k has a norm or a rotation.
bool cla_changes_heads(const cla_multihead *multihead);

// For self-attention. Normalises and rotates given[0] and given[1], which are q and k, and leaves
// the results in the problem. If its scores have the spans of a cache, the problem's k and v are
// that cache, and take the new tokens. `advances` is as in append_params. Where attention can
// do all this in its own launch, it is left to it, in the problem's `tokens`.
void cla_append(cla_call *call, const cla_multihead *multihead, const cla_view given[3],
                const cla_view *positions, bool advances, cla_problem *problem);

// Heads [B, H, L, D] after `norm`, in scratch memory; or themselves if it is absent.
cla_view cla_normalized_heads(cla_call *call, const cla_multihead *multihead, const cla_view *heads,
                              const cla_view *norm);

#endif
