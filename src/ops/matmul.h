// The library's own general matrix product.
#ifndef CLA_MATMUL_H
#define CLA_MATMUL_H

#include "ops/elementwise.h"

// c = a b^T, or c += a b^T, for each matrix in the two leading axes: a [m, k], b [n, k], c [m, n].
// cla_matmul() takes any strides and float types; cla_blas_matmul() is the other of this type.
typedef void cla_product(cla_call *call, const cla_view *a, const cla_view *b, const cla_view *c,
                         bool accumulate);

cla_product cla_matmul;

// c = a b^T + bias, with a packed f32 bias [n].
void cla_matmul_bias(cla_call *call, const cla_view *a, const cla_view *b, const cla_view *bias,
                     const cla_view *c);

// Compiles the kernels for any number of rows.
void cla_matmul_prepare(cla_call *call);

#endif
