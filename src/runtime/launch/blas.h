// The library's only contact with CLBlast.
#ifndef CLA_BLAS_H
#define CLA_BLAS_H

#include "runtime/memory/view.h"

// CLBlast's batched routine returns wrong numbers, with success, in three ways:
// - It ignores the offset and stride of an operand that is already aligned to its tiles.
// - With KREG > 1, k must be a multiple of KWG * KREG. No tuning has more than the depth step.
// - With GEMMK = 1 and MWG != NWG, as on several GPUs, it rounds m and n to the wrong tile. Its C
//   API cannot say which tiles are in use, so unless we set them, m and n are multiples of any.
enum { CLA_BLAS_DEPTH_STEP = 16, CLA_BLAS_LARGEST_TILE = 128 };

// Opens the library if it is there. Nothing below may be called otherwise.
bool cla_has_blas(void);

// c = a b^T for each matrix in the two leading axes: a [m, k], b [n, k], c [m, n]. Each is f32 at
// offset 0 and packed; a and b may be transposes of such. cla_blas_matmul() sees to that.
void cla_sgemm(cla_call *call, const cla_view *a, const cla_view *b, const cla_view *c);

#endif
