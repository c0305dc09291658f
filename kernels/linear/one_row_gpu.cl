// A GPU's kernels for one row normalise it as they read it, since a launch of its own would cost
// more than doing so in every work-group. x and the norm's vectors are then f32, aligned, and a
// whole number of float4s.
#include "../common/norm.cl"
#include "params.h"

typedef struct {
    global const float4 *weight, *bias;
    row_moments moments;
    float weight_offset;
    bool has_bias;
} row_norm;

// Every work-item must call it. `exchange` holds GROUP_SIZE floats. It cannot be a cast of an array
// of float4s, through which Mesa reads wrong values.
INLINE row_norm prepare_norm(const linear_params *p, global const void *x,
                             global const float *weight, global const float *bias,
                             local float *exchange)
{
    const norm_params own = p->norm;
    row_norm norm = {(global const float4 *)(weight + own.weight.offset),
                     (global const float4 *)(bias + own.bias.offset),
                     {0, 1},
                     own.weight_offset,
                     own.bias.type != TYPE_ABSENT};
    if (own.kind != NORM_NONE) {
        const norm_row row = {x, x, p->x.offset, 0, TYPE_F32, TYPE_ABSENT, p->inputs};
        norm.moments = moments_of(&own, &row, exchange);
    }
    return norm;
}

// Of the row's float4 number `four`.
INLINE float4 apply_norm(const row_norm *norm, uint four, float4 values)
{
    values = (values - norm->moments.mean) * norm->moments.inverse_deviation *
             (norm->weight_offset + norm->weight[four]);
    return norm->has_bias ? values + norm->bias[four] : values;
}
