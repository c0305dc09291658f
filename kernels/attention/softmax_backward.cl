// The softmax's backward pass on a slice. Each array is [rows, pitch]:
//   products: q . k on entry; on exit the gradient of the scores, which is also that of a bias
//   grads:    the gradient of the weights on entry; on exit that of the products
//   applied:  on exit the weights after dropout
// sink_grads [rows] receives each row's share of its sink's gradient.
#include "slice.cl"

KERNEL softmax_backward(long first_group, SCORE_ARGUMENTS(slice_params, SOFTMAX_BACKWARD_BUFFERS))
{
    local float exchange[GROUP_SIZE];
    const score_data data = SCORE_DATA;
    const score_row row = slice_row(&p, &data, GROUP_ID);
    const uint2 stream_key = dropout_key(&p.score.dropout);
    products += GROUP_ID * p.pitch;
    grads += GROUP_ID * p.pitch;
    applied += GROUP_ID * p.pitch;

    p.lse.type = TYPE_ABSENT; // so the buffer that stands in for it is not written
    const row_weights weights =
        softmax_terms(&p, &data, &row, products, applied, sink_grads, exchange);
    floatv expected = 0; // the weighted mean of the weights' gradients
    FOR_KEYS (key, &p) {
        const floatv weight = loadv(0, applied + key) * weights.factor;
        const floatv kept = weight_factors(&p.score, stream_key, &row, key);
        const floatv grad =
            weight == 0 ? (floatv)0 : loadv(0, grads + key) * kept; // a hidden one may be NaN
        expected += weight * grad;
        storev(grad, 0, grads + key);
    }
    const float mean = group_sum(lane_sum(expected), exchange);

    FOR_KEYS (key, &p) {
        const floatv terms = loadv(0, applied + key);
        const floatv kept = weight_factors(&p.score, stream_key, &row, key);
        const floatv score_grad = terms * weights.factor * (loadv(0, grads + key) - mean);
        const floatv slope =
            p.score.scale * cap_slope(&p.score, loadv(0, products + key) * p.score.scale);
        storev(terms == 0 ? (floatv)0 : score_grad * slope, 0, grads + key);
        storev(score_grad, 0, products + key);
        storev(weights_at(&p.score, &weights, terms, key) * kept, 0, applied + key);
    }
    if (LOCAL_ID == 0) // the sink has whatever weight the keys leave, and no value
        sink_grads[GROUP_ID] = (weights.sum * weights.factor - 1) * mean;
}
