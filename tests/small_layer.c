#include "small_layer.h"

clattn_status create_small_layer(clattn_context *context, clattn_layer **layer)
{
    enum { HEADS = 2, D = 20, DV = 12 };
    float values[HEADS * D * SMALL_WIDTH + 3];
    fill(values, COUNT(values), 7);
    const clattn_layer_weights weights = {sizeof weights,
                                          0,
                                          HOST(values, (int64_t)HEADS * D, SMALL_WIDTH),
                                          HOST(values + 1, D, SMALL_WIDTH),
                                          HOST(values + 2, DV, SMALL_WIDTH),
                                          HOST(values + 3, SMALL_WIDTH, (int64_t)HEADS * DV),
                                          .out_bias = HOST(values, SMALL_WIDTH)};
    const clattn_scores scores = {sizeof scores, CLATTN_CAUSAL, 0.05F,
                                  .alibi_slopes = HOST(values, HEADS)};
    const clattn_rotary rotary = {sizeof rotary};
    const clattn_layer_desc desc = {sizeof desc, .engine = test_engine(), .heads = HEADS,
                                    .scores = &scores, .rotary = &rotary};
    return clattn_layer_create(context, &desc, &weights, layer);
}

clattn_layer_args small_args(const float *x, float *out, int64_t items, int64_t length)
{
    return (clattn_layer_args){sizeof(clattn_layer_args), .x = HOST(x, items, length, SMALL_WIDTH),
                               .out = HOST(out, items, length, SMALL_WIDTH)};
}
