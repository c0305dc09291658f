// Fused attention for GPUs: a work-group takes ROWS rows through their keys, KEYS at a time.
// Q, K and V pass through local memory DEPTH steps at a time, so its use hardly depends on the
// head size; the output stays in registers.
#include "common/gpu_tile.cl"

#define KEYS COLUMNS
#define SCORE_PITCH (ROW_PITCH * 4)
#include "common/gpu_softmax.cl"

#define OUT_WIDTH CEIL_DIV(VALUE_SIZE, COLUMNS) // float4s of one row in one work-item
#define V_PITCH (OUT_WIDTH * ACROSS)
#define STAGE_PITCH (ROW_PITCH + COLUMN_PITCH > V_PITCH ? ROW_PITCH + COLUMN_PITCH : V_PITCH)

// Whether no row gives any weight to a key, whose value may then hold NaN.
INLINE bool unseen(local const float4 *weights)
{
    int4 seen = 0;
    NO_UNROLL
    for (int four = 0; four < ROWS / 4; four++)
        seen |= weights[four] != 0;
    return !any(seen);
}

KERNEL attention_tiles_gpu(long first_unit, attention_params p, ATTENTION_BUFFERS)
{
    local float4 scores[KEYS * ROW_PITCH], stage[DEPTH * STAGE_PITCH];
    local float exchange[TEAM], row_factors[ROWS];
    local long row_starts[ROWS];
    local score_params options;
    local score_row rows[ROWS];
    local int bounds[4];
    local float4 *q_tile = stage, *k_tile = stage + DEPTH * ROW_PITCH, *v_tile = stage;

    p.score.flags &= OPTIONS; // the code of the others, and its registers, fall away
    const score_data data = SCORE_DATA;
    const attention_unit unit = locate_unit(&p, THIS_UNIT);
    softmax_state softmax;
    const int2 keys = begin_softmax(&p, &data, &unit, &softmax, &options, rows, row_starts, bounds);

    float4 sums[OWN_ROWS * OUT_WIDTH];
    UNROLL
    for (int i = 0; i < OWN_ROWS * OUT_WIDTH; i++)
        sums[i] = 0;

    for (int start = keys.x; start < keys.y; start += KEYS) {
        float4 products[OWN_ROWS];
        UNROLL
        for (int r = 0; r < OWN_ROWS; r++)
            products[r] = 0;
        NO_UNROLL
        for (int depth = 0; depth < HEAD_SIZE; depth += DEPTH) {
            barrier(CLK_LOCAL_MEM_FENCE);
            FOR_SHARE (i, ROWS * DEPTH / 4) {
                const int row = i / (DEPTH / 4), step = i % (DEPTH / 4) * 4;
                const int left = HEAD_SIZE % DEPTH ? HEAD_SIZE - depth - step : 4;
                stage_steps(q_tile, ROW_PITCH, step, row,
                            load_lanes(Q_TYPE, q, row_starts[row] + depth + step, 1, left));
            }
            FOR_SHARE (i, KEYS * DEPTH / 4) {
                const int key = i / (DEPTH / 4), step = i % (DEPTH / 4) * 4;
                const int left = HEAD_SIZE % DEPTH ? HEAD_SIZE - depth - step : 4;
                const long at = key_start(&p.k, &unit, min(start + key, keys.y - 1));
                stage_steps(k_tile, COLUMN_PITCH, step, key,
                            load_lanes(KV_TYPE, k, at + depth + step, 1, left));
            }
            barrier(CLK_LOCAL_MEM_FENCE);
            multiply_tiles(products, 1, q_tile, k_tile, COLUMN_PITCH);
        }
        UNROLL
        for (int four = 0; four < QUADS; four++) {
            const float4 *own = products + four * 4;
            local float4 *at = scores + TILE_X * 4 * ROW_PITCH + four * DOWN + TILE_Y;
            at[0] = (float4)(own[0].x, own[1].x, own[2].x, own[3].x);
            at[ROW_PITCH] = (float4)(own[0].y, own[1].y, own[2].y, own[3].y);
            at[2 * ROW_PITCH] = (float4)(own[0].z, own[1].z, own[2].z, own[3].z);
            at[3 * ROW_PITCH] = (float4)(own[0].w, own[1].w, own[2].w, own[3].w);
        }

        softmax_block(&data, &softmax, start, (local float *)scores, exchange, row_factors);
        UNROLL
        for (int i = 0; i < OWN_ROWS * OUT_WIDTH; i++)
            sums[i] *= row_factors[OWN_ROW(i / OUT_WIDTH)];

        NO_UNROLL
        for (int depth = 0; depth < KEYS; depth += DEPTH) {
            barrier(CLK_LOCAL_MEM_FENCE);
            FOR_SHARE (i, DEPTH * V_PITCH) {
                const int key = depth + i / V_PITCH, column = i % V_PITCH * 4;
                const long at = key_start(&p.v, &unit, min(start + key, keys.y - 1));
                const float4 values = load_lanes(KV_TYPE, v, at + column, 1,
                                                 VALUE_SIZE % COLUMNS ? VALUE_SIZE - column : 4);
                const bool finite = !any(nonfinite_bits(values) != 0);
                v_tile[i] = finite || !unseen(scores + key * ROW_PITCH) ? values : (float4)0;
            }
            barrier(CLK_LOCAL_MEM_FENCE);
            multiply_tiles(sums, OUT_WIDTH, scores + depth * ROW_PITCH, v_tile, V_PITCH);
        }
    }

    end_softmax(&p, &data, &unit, &softmax, exchange, row_factors, row_starts, lse, totals);
    UNROLL
    for (int i = 0; i < OWN_ROWS * OUT_WIDTH; i++) {
        const int row = OWN_ROW(i / OUT_WIDTH), column = i % OUT_WIDTH * COLUMNS + TILE_X * 4;
        if (row < unit.rows && column < VALUE_SIZE)
            store_lanes(p.out.type, out, row_starts[row] + column, 1,
                        VALUE_SIZE % 4 ? VALUE_SIZE - column : 4,
                        row_factors[row] == 0 ? (float4)0 : sums[i] * row_factors[row]);
    }
}
