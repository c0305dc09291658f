// The arguments of the matrix products; see common/params.h.
#ifndef CLATTN_LINEAR_PARAMS_H
#define CLATTN_LINEAR_PARAMS_H

#include "../common/params.h"

// c[i0, i1] = a[i0, i1] b[i0, i1]^T + bias, with a [m, k], b [n, k] and c [m, n].
typedef struct {
    view_params a, b, c, bias;
    i64 m, n, k;
    i32 inner_batch; // the size of axis 1
    i32 accumulate;  // add to c
} matmul_params;
#define MATMUL_BUFFERS(X) X(const void, a) X(const void, b) X(void, c) X(const float, bias)
HOST_BUFFERS(matmul_buffers, MATMUL_BUFFERS)

typedef struct {
    view_params x, out, bias; // x [1, 1, m, k] and out [1, 1, m, n]
    view_params lengths;      // [1, 1, 1, B]: columns from first_keyed on may skip padding rows
    i64 weights_offset;
    i64 m, n, k;
    i64 first_keyed, item_rows;
    i64 tile_rows;
} linear_params;
#define LINEAR_BUFFERS(X)                                                                          \
    X(const float, x) X(const void, weights) X(const float, bias) X(void, out) X(const int, lengths)
HOST_BUFFERS(linear_buffers, LINEAR_BUFFERS)

#endif
