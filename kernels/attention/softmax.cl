// Masked softmax and dropout on a slice of products, in place. Padding becomes zero.
// A work-group takes one row. The -D option is that of reduce.cl.
#include "slice.cl"

KERNEL softmax(long first_group, SCORE_ARGUMENTS(slice_params, SOFTMAX_BUFFERS))
{
    local float exchange[GROUP_SIZE];
    const score_data data = SCORE_DATA;
    const score_row row = slice_row(&p, &data, GROUP_ID);
    const uint2 stream_key = dropout_key(&p.score.dropout);
    scores += GROUP_ID * p.pitch;

    const row_weights weights = softmax_terms(&p, &data, &row, scores, scores, lse, exchange);
    FOR_KEYS (key, &p) {
        const floatv applied = weights_at(&p.score, &weights, loadv(0, scores + key), key);
        storev(applied * weight_factors(&p.score, stream_key, &row, key), 0, scores + key);
    }
}
