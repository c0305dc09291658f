// Where the GPU's projections find x and weights of a float type.
//
//   X_TYPE, WEIGHT_TYPE  how the two are stored
//   PANEL_WIDTH          outputs in a panel of the packed weights
//
// The rows of x are aligned to pieces, and k is a whole number of them.
#include "gpu_output.cl"

// Rows past the end repeat the last one, and columns past the end the last panel's.
INLINE global const char *x_row(const linear_params *p, global const void *x, long row)
{
    return (global const char *)x +
           (p->x.offset + min(row, p->m - 1) * p->x.stride[2]) * BYTES_OF(X_TYPE);
}

INLINE global const char *weight_column(const linear_params *p, global const void *weights,
                                        long column)
{
    const long panel = min(column, p->n - 1) / PANEL_WIDTH;
    return (global const char *)weights +
           (p->weights_offset + panel * ROUND_UP(p->k, PANEL_STEP) * PANEL_WIDTH +
            column % PANEL_WIDTH) *
               BYTES_OF(WEIGHT_TYPE);
}

#define STEP_BYTES (PANEL_WIDTH * BYTES_OF(WEIGHT_TYPE)) // from one k to the next
