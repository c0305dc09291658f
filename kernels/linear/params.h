// The arguments of the matrix products; see common/params.h.
#ifndef CLATTN_LINEAR_PARAMS_H
#define CLATTN_LINEAR_PARAMS_H

#include "../common/params.h"

// c[i0, i1] = a[i0, i1] b[i0, i1]^T, with a [m, k], b [n, k] and c [m, n].
typedef struct {
    view_params a, b, c;
    i64 m, n, k;
    i32 inner_batch; // the size of axis 1
    i32 accumulate;  // add to c
} matmul_params;
#define MATMUL_BUFFERS(X) X(const void, a) X(const void, b) X(void, c)
HOST_BUFFERS(matmul_buffers, MATMUL_BUFFERS)

// Weights are packed as panels [n / width, k, width], with k padded by zeros to this.
enum { PANEL_STEP = 32 };

typedef struct {
    view_params x, out, bias; // x [1, 1, m, k] and out [1, 1, m, n]
    view_params lengths;      // [1, 1, 1, B]: columns from first_keyed on may skip padding rows
    i64 weights_offset;
    i64 m, n, k;
    i64 first_keyed, item_rows;
    i32 tile_rows; // on a CPU, where they depend on the sizes
    i32 splits;    // of k, on a GPU; out is then [1, splits, m, n]
} linear_params;
#define LINEAR_BUFFERS(X)                                                                          \
    X(const void, x) X(const void, weights) X(const float, bias) X(void, out) X(const int, lengths)
HOST_BUFFERS(linear_buffers, LINEAR_BUFFERS)

#endif
