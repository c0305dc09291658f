// Fused attention for GPUs: a work-group takes ROWS rows through their keys, KEYS at a time.
// Q, K and V pass through local memory DEPTH steps at a time, so its use hardly depends on the
// head size; the output stays in registers.
#include "gpu_products.cl"

#define KEYS COLUMNS
#define SCORE_PITCH (ROW_PITCH * 4)
#include "gpu_softmax.cl"

#define OUT_WIDTH WIDTH_OF(VALUE_SIZE)

KERNEL prefill_gpu(long first_group, SCORE_ARGUMENTS(attention_params, ATTENTION_BUFFERS))
{
    local float4 scores[KEYS * ROW_PITCH], stage[STAGE_SIZE(VALUE_SIZE)];
    local float exchange[GROUP_SIZE], row_factors[ROWS];
    local long row_starts[ROWS];
    local score_params options;
    local score_row rows[ROWS];
    local int bounds[4];

    p.score.flags &= OPTIONS; // the code of the others, and its registers, fall away
    const score_data data = SCORE_DATA;
    const attention_tile tile = locate_tile(&p, GROUP_ID);
    softmax_state softmax;
    const int2 keys = begin_softmax(&p, &data, &tile, &softmax, &options, rows, row_starts, bounds);

    float4 sums[OWN_ROWS * OUT_WIDTH];
    CLEAR_SUMS(sums, OUT_WIDTH);
    for (int start = keys.x; start < keys.y; start += KEYS) {
        const operand_rows q_rows = {Q_TYPE, HEAD_SIZE, q, true, row_starts},
                           k_rows = key_rows(&p.k, k, HEAD_SIZE, &tile, (int2)(start, keys.y)),
                           v_rows = key_rows(&p.v, v, VALUE_SIZE, &tile, (int2)(start, keys.y));
        float4 products[OWN_ROWS];
        multiply_rows(products, &q_rows, &k_rows, stage);
        store_products(scores, products);
        softmax_block(&data, &softmax, start, (local float *)scores, exchange, row_factors);
        UNROLL
        for (int i = 0; i < OWN_ROWS * OUT_WIDTH; i++)
            sums[i] *= row_factors[OWN_ROW(i / OUT_WIDTH)];
        add_weighted_rows(sums, OUT_WIDTH, scores, &v_rows, CLEAR_IF_UNUSED, stage);
    }

    end_softmax(&p, &data, &tile, &softmax, exchange, row_factors, row_starts, lse, totals);
    UNROLL
    for (int i = 0; i < OWN_ROWS * OUT_WIDTH; i++) {
        const int row = OWN_ROW(i / OUT_WIDTH);
        if (row < tile.rows)
            store_four(p.out.type, out, row_starts[row], OWN_COLUMN(i, OUT_WIDTH), VALUE_SIZE,
                       row_factors[row] == 0 ? (float4)0 : sums[i] * row_factors[row]);
    }
}
