// Fused attention for GPUs. A work-group takes TILE_ROWS rows through their keys, TILE_COLUMNS at a
// time, with an online softmax. Scores and output stay in registers, dealt out as gpu_tile.cl
// shows. Q, K, V and the weights pass through local memory in stages, so its use hardly depends on
// the head size.
//
// The -D options are those of tile.cl, gpu_tile.cl and shuffle.cl. Shuffles find a row's maximum
// among the ACROSS work-items that share it.
#include "../common/shuffle.cl"
#include "gpu_products.cl"

#define WIDTH WIDTH_OF(VALUE_SIZE)
#define EXCHANGE_PITCH (TILE_ROWS + 32 / ACROSS) // of [ACROSS][TILE_ROWS] floats in an idle slot
#define SLOT LARGER(LARGER(SCORES_SLOT, VALUES_SLOT(WIDTH)), CEIL_DIV(ACROSS *EXCHANGE_PITCH, 4))

typedef struct {
    attention_params params;
    long starts[TILE_ROWS]; // of each row in q, and at the end in the output
    key_starts block;
    score_row rows[TILE_ROWS];
    float largest[TILE_ROWS]; // of the row's scores so far
    float factor[TILE_ROWS];  // what its output so far shrinks by
    int seen[ACROSS], bounds[4];
} tile_state;

// Takes products to the softmax's input, and notes which keys are seen. All of this work-item's
// rows have the keys in `common` within their range.
INLINE void adjust_tile(int id, const score_data *data, local tile_state *state, int item,
                        int2 common, int key, float4 *scores)
{
    const score_params options = read_options(&state->params.score);
    const int shown = shown_keys(&state->params.score, data, item, key);
    int seen = ALL_FOUR;
    if (!(options.flags & SCORE_PER_ELEMENT & ~SCORE_KEY_MASK) && shown == ALL_FOUR &&
        key >= common.x && key + 4 <= common.y) {
        UNROLL
        for (int r = 0; r < ITEM_ROWS; r++)
            scores[r] *= options.scale;
    } else {
        seen = 0;
        NO_UNROLL
        for (int r = 0; r < OPAQUE(ITEM_ROWS); r++) {
            const score_params own = read_options(&state->params.score);
            const score_row row = read_row(state->rows + OWN_ROW(r));
            const float4 adjusted = adjust_four(&own, data, &row, key, shown, scores[0]);
            seen |= seen_bits(adjusted);
            rotate_rows(scores, adjusted);
        }
    }
    atomic_or(&state->seen[ITEM_X], seen);
}

INLINE void drop_weights(int id, local const tile_state *state, int key, float4 *weights)
{
    NO_UNROLL
    for (int r = 0; r < OPAQUE(ITEM_ROWS); r++) {
        const score_params options = read_options(&state->params.score);
        const score_row row = read_row(state->rows + OWN_ROW(r));
        rotate_rows(weights, weights[0] * weight_factors(&options, dropout_key(&options.dropout),
                                                         &row, key));
    }
}

// Lays one value for each of this work-item's rows out for the work-items that own the rows.
INLINE local const float *share_by_row(int id, const float *values, const double_buffer *staging)
{
    local float *exchange = (local float *)(staging->slots + staging->size - staging->offset);
    UNROLL
    for (int r = 0; r < ITEM_ROWS; r++)
        exchange[ITEM_X * EXCHANGE_PITCH + OWN_ROW(r)] = values[r];
    barrier(CLK_LOCAL_MEM_FENCE);
    return exchange + id;
}

// Raises each row's maximum to that of its new scores. Gives this work-item's rows' maxima, and
// what their earlier terms shrink by. Has a barrier.
INLINE void raise_maxima(int id, local tile_state *state, const float4 *scores, float *largest,
                         float *shrink, const double_buffer *staging)
{
    UNROLL
    for (int r = 0; r < ITEM_ROWS; r++)
        largest[r] = fmax(fmax(scores[r].x, scores[r].y), fmax(scores[r].z, scores[r].w));
#ifdef shuffle_xor
    UNROLL
    for (int r = 0; r < ITEM_ROWS; r++) {
        const float before = state->largest[OWN_ROW(r)];
        largest[r] = fmax(before, max_by_shuffles(largest[r], ACROSS));
        shrink[r] = shrink_to(before, largest[r]);
    }
    barrier(CLK_LOCAL_MEM_FENCE);
    UNROLL
    for (int r = 0; r < ITEM_ROWS; r++)
        if (ITEM_X == 0)
            state->largest[OWN_ROW(r)] = largest[r];
#else
    local const float *parts = share_by_row(id, largest, staging);
    if (id < TILE_ROWS) {
        const float before = state->largest[id];
        float raised = before;
        UNROLL_BY(4)
        for (int x = 0; x < ACROSS; x++)
            raised = fmax(raised, parts[x * EXCHANGE_PITCH]);
        state->largest[id] = raised;
        state->factor[id] = shrink_to(before, raised);
    }
    barrier(CLK_LOCAL_MEM_FENCE);
    UNROLL
    for (int r = 0; r < ITEM_ROWS; r++) {
        largest[r] = state->largest[OWN_ROW(r)];
        shrink[r] = state->factor[OWN_ROW(r)];
    }
#endif
}

KERNEL prefill_gpu(long first_group, DISTINCT_SCORE_ARGUMENTS(attention_params, ATTENTION_BUFFERS))
{
    local float4 slots[2 * SLOT];
    local tile_state state;
    double_buffer staging = {slots, SLOT, 0};
    int id = LOCAL_ID;

    const attention_params first = keep_params(&p, &state.params);
    const score_data data = SCORE_DATA;
    const attention_tile tile = longest_tile_first(&first, &data, GROUP_ID);
    const int2 keys = begin_rows(&first, &data, &tile, state.rows, state.bounds);
    if (id < TILE_ROWS) {
        const score_row row = read_row(state.rows + id);
        state.starts[id] = row_start(&first.q, &row);
        state.largest[id] = -INFINITY;
    }
    list_keys(id, state.block.k, &first.k, &tile, keys);
    int2 common = (int2)(0, INT_MAX);
    NO_UNROLL
    for (int r = 0; r < ITEM_ROWS; r++)
        common =
            common_range(common, (int2)(state.rows[OWN_ROW(r)].first, state.rows[OWN_ROW(r)].end));
    barrier(CLK_LOCAL_MEM_FENCE);

    float4 output[ITEM_ROWS * WIDTH]; // not yet divided by the sums
    float sums[ITEM_ROWS];            // of this work-item's keys
    CLEAR(output, ITEM_ROWS * WIDTH);
    CLEAR(sums, ITEM_ROWS);
    for (int start = keys.x; start < keys.y; start += TILE_COLUMNS) {
        id = FRESH_ID(start);
        const int2 block = (int2)(start, keys.y);
        const operand q_rows = {Q_TYPE, HEAD_SIZE, IS_ALIGNED(&p, Q_TYPE, HEAD_SIZE),
                                true,   q,         state.starts},
                      k_rows = key_operand(&p.k, k, HEAD_SIZE, IS_ALIGNED(&p, KV_TYPE, HEAD_SIZE),
                                           &tile, block, state.block.k),
                      v_rows = key_operand(&p.v, v, VALUE_SIZE, IS_ALIGNED(&p, KV_TYPE, VALUE_SIZE),
                                           &tile, block, state.block.v);
        list_keys(id, state.block.v, &p.v, &tile, block);
        if (id < ACROSS)
            state.seen[id] = 0;
        float4 scores[ITEM_ROWS];
        multiply_rows(id, scores, &q_rows, &k_rows, &staging);
        list_keys(id, state.block.k, &p.k, &tile, (int2)(start + TILE_COLUMNS, keys.y));
        adjust_tile(id, &data, &state, tile.item, common, start + 4 * ITEM_X, scores);

        piece v_ahead[RIGHT_AHEAD(WIDTH, KV_TYPE)];
        fetch_keys(id, v_ahead, &v_rows, WIDTH, 0); // it arrives during the softmax
        float largest[ITEM_ROWS], shrink[ITEM_ROWS];
        raise_maxima(id, &state, scores, largest, shrink, &staging);
        UNROLL
        for (int r = 0; r < ITEM_ROWS; r++) {
            scores[r] = exponentials(scores[r], SOFTMAX_SHIFT(largest[r]));
            sums[r] = sums[r] * shrink[r] + lane_sum(scores[r]);
            UNROLL
            for (int c = 0; c < WIDTH; c++)
                output[r * WIDTH + c] *= shrink[r];
        }
        if (p.score.flags & OPTIONS & SCORE_DROPOUT)
            drop_weights(id, &state, start + 4 * ITEM_X, scores);
        add_weighted_keys(id, output, WIDTH, scores, &v_rows, v_ahead, state.seen, &staging);
    }

    id = LOCAL_ID;
    const attention_params last = read_params(&state.params);
    local const float *parts = share_by_row(id, sums, &staging);
    if (id < tile.rows) {
        const score_row row = read_row(state.rows + id);
        float sum = 0;
        UNROLL_BY(4)
        for (int x = 0; x < ACROSS; x++)
            sum += parts[x * EXCHANGE_PITCH];
        state.factor[id] =
            finish_row(&last, &data, tile.split, &row, state.largest[id], sum, lse, totals);
        state.starts[id] = out_start(&last, tile.split, &row);
    }
    barrier(CLK_LOCAL_MEM_FENCE);
    UNROLL
    for (int c = 0; c < WIDTH; c++) {
        float4 column[ITEM_ROWS];
        UNROLL
        for (int r = 0; r < ITEM_ROWS; r++)
            column[r] = output[r * WIDTH + c];
        NO_UNROLL
        for (int row = ITEM_Y; row < tile.rows; row += DOWN) {
            // A row that saw no key is zero, even beside a NaN that another row saw.
            const float factor = state.factor[row];
            store_four(last.out.type, out, state.starts[row], OWN_COLUMN(c), VALUE_SIZE,
                       factor == 0 ? (float4)0 : column[0] * factor);
            rotate_rows(column, 0);
        }
    }
}
