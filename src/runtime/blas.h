// The library's only contact with CLBlast.
#ifndef CLA_BLAS_H
#define CLA_BLAS_H

#include "runtime/view.h"

// With KREG > 1, CLBlast's batched routine is wrong unless k is a multiple of KWG * KREG. No tuning
// has more than this, so operands are padded to it with zeros.
enum { CLA_BLAS_DEPTH_STEP = 16 };

bool cla_has_blas(void);

// c = a b^T, or c += a b^T, for each matrix in the two leading axes: a [m, k], b [n, k], c [m, n].
//
// Every operand must be f32, at offset 0, and packed or the transpose of a packed view, because
// CLBlast ignores the offset and stride of an operand that is already aligned to its tiles.
// Anything else is refused here, before it can give wrong numbers.
void cla_blas_matmul(cla_call *call, const cla_view *a, const cla_view *b, const cla_view *c,
                     bool accumulate);

#endif
