// General matrix products: the library's own, and CLBlast's.
#ifndef CLA_MATMUL_H
#define CLA_MATMUL_H

#include "linear/params.h"
#include "ops/elementwise/elementwise.h"
#include "ops/operations.h"

// c = a b^T, or c += a b^T, for each matrix in the two leading axes: a [m, k], b [n, k], c [m, n].
// Any strides and float types will do, though CLBlast then needs copies in scratch memory.
typedef void cla_product(cla_call *call, const cla_view *a, const cla_view *b, const cla_view *c,
                         bool accumulate);

cla_product cla_matmul, cla_blas_matmul;

cla_product *cla_product_of(clattn_engine engine);

// Whether cla_blas_matmul() may have to copy even operands that are packed and padded in depth.
bool cla_blas_may_pad(const cla_call *call);

#endif
