// What the fused backward kernels need to know of each row, as terms [B, H, Lq] of four floats:
//   x, y: a weight is e^(score - x) * y
//   z:    the weighted mean of the weights' gradients, which is out . out_grad
//   w:    the row's share of its sink's gradient
// The first two come from the forward pass's totals if it left them, else from its log-sum-exp.
#include "tile.cl"

KERNEL row_terms(long first_group, SCORE_ARGUMENTS(backward_params, ROW_TERMS_BUFFERS))
{
    const score_data data = SCORE_DATA;
    const attention_params *forward = &p.forward;
    const score_params *score = &forward->score;
    const long end =
        min((GROUP_ID + 1) * TERM_ROWS, (long)score->items * score->heads * score->queries);
    for (long index = GROUP_ID * TERM_ROWS + LOCAL_ID; index < end; index += GROUP_SIZE) {
        const score_row row = row_at(score, index);
        const long out_at = row_start(&forward->out, &row), grad_at = row_start(&p.out_grad, &row);
        floatv products = 0;
        for (int d = 0; d < forward->value_size; d += LANES)
            products +=
                load_lanes(forward->out.type, out, out_at + d, 1, forward->value_size - d) *
                load_lanes(p.out_grad.type, out_grad, grad_at + d, 1, forward->value_size - d);
        const float mean = lane_sum(products);

        float shift, factor = 1, sink_weight = 0;
        if (forward->wants_totals) {
            const float2 total = totals[index];
            shift = SOFTMAX_SHIFT(total.x);
            factor = close_row(score, &data, &row, total.x, total.y, &forward->lse,
                               (global float *)lse, false);
            sink_weight = 1 - total.y * factor;
        } else {
            shift = SOFTMAX_SHIFT(lse[row_start(&forward->lse, &row)]);
            if (score->flags & SCORE_SINKS)
                sink_weight = exp(sinks[score->sinks + row.head] - shift);
        }
        terms[index] = (float4)(shift, factor, mean, -sink_weight * mean);
    }
}
