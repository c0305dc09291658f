// Masked softmax and dropout on a slice of products, perhaps in place. Padding becomes zero.
// A work-group takes one row. The -D option is that of reduce.cl.
#include "slice.cl"

KERNEL softmax(long first_group, SCORE_ARGUMENTS(slice_params, SOFTMAX_BUFFERS))
{
    local float exchange[GROUP_SIZE];
    const score_data data = SCORE_DATA;
    const score_row row = slice_row(&p, &data, GROUP_ID);
    const uint2 stream_key = dropout_key(&p.score.dropout);
    products += p.products_offset + GROUP_ID * p.pitch;
    scores += p.scores_offset + GROUP_ID * p.pitch;

    const row_weights weights = softmax_terms(&p, &data, &row, products, scores, lse, exchange);
    FOR_KEYS (key, &p) {
        const floatv applied = weights_at(&p.score, &weights, load_keys(&p, scores, key, 0), key);
        store_keys(&p, scores, key, applied * weight_factors(&p.score, stream_key, &row, key));
    }
}
