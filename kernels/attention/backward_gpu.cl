// The fused backward pass for GPUs. A work-group owns TILE_COLUMNS keys, and takes them through its
// split of the rows that see them, TILE_ROWS at a time. It recomputes the weights P, and makes
//
//     dV += P^T dO      dS = P (dO V^T - mean)      dK += dS^T Q      dQ += dS K
//
// in five products. dK and dV stay in registers. dQ goes to memory: each tile of keys in a launch
// adds to a copy of its own, so no atomics are needed and every run gives the same bits.
//
//   GRADS  the GRAD_ bits that it makes. Where registers are short, two runs share the work.
//
// The other -D options are those of tile.cl and gpu_tile.cl. The work-items form a square, and
// out_grad is f32.
#include "gpu_products.cl"

#define HEAD_WIDTH WIDTH_OF(HEAD_SIZE)
#define VALUE_WIDTH WIDTH_OF(VALUE_SIZE)
#define KEYS_SLOT(width) (STEPS_FOR(width) * (1 + (width)) * ACROSS)
#define SLOT                                                                                       \
    LARGER(LARGER(SCORES_SLOT, VALUES_SLOT(1)),                                                    \
           LARGER(KEYS_SLOT(HEAD_WIDTH), KEYS_SLOT(VALUE_WIDTH)))

typedef struct {
    backward_params params;
    long q_starts[TILE_ROWS], grad_starts[TILE_ROWS], sum_starts[TILE_ROWS];
    score_row rows[TILE_ROWS];
    float shift[TILE_ROWS], factor[TILE_ROWS], mean[TILE_ROWS]; // as in row_terms.cl
    int seen[ACROSS], bounds[4];
} tile_state;

// As read_params().
INLINE backward_params read_backward_params(local const tile_state *state)
{
    read_mem_fence(CLK_LOCAL_MEM_FENCE);
    backward_params params = state->params;
    params.forward.score.flags &= OPTIONS;
    return params;
}

// Lists the tile's rows between two barriers. Those past its end see no key.
INLINE void list_rows(int id, const score_data *data, const attention_tile *tile, int copy,
                      global const float4 *terms, local tile_state *state)
{
    const int r = id;
    barrier(CLK_LOCAL_MEM_FENCE);
    if (r < TILE_ROWS) {
        const backward_params params = read_backward_params(state), *p = &params;
        score_row row = tile_row(&p->forward, data, tile, r);
        const float4 own = terms[totals_index(&p->forward.score, 0, &row)];
        row.end = r < tile->rows ? row.end : 0;
        state->rows[r] = row;
        state->q_starts[r] = row_start(&p->forward.q, &row);
        state->grad_starts[r] = row_start(&p->out_grad, &row);
        state->sum_starts[r] = totals_index(&p->forward.score, copy, &row) * CEIL_DIV(HEAD_SIZE, 4);
        state->shift[r] = own.x;
        state->factor[r] = own.y;
        state->mean[r] = own.z;
    }
    if (r < ACROSS)
        state->seen[r] = 0;
    barrier(CLK_LOCAL_MEM_FENCE);
}

// This split's share of the rows that see any of `keys`.
INLINE int2 rows_to_visit(const attention_params *p, const score_data *data,
                          const attention_tile *tile, int2 keys, local int *bounds)
{
    const int key = keys.x + LOCAL_ID;
    const bool shown = key < keys.y && (!(p->score.flags & SCORE_KEY_MASK) ||
                                        key_mask_shows(&p->score, data, tile->item, key));
    keys = group_range(shown ? (int2)(key, key + 1) : NO_KEYS, bounds);
    int2 rows = NO_KEYS;
    NO_UNROLL
    for (int r = LOCAL_ID; r < tile->rows; r += GROUP_SIZE) {
        const score_row row = tile_row(p, data, tile, r);
        if (max(row.first, keys.x) < min(row.end, keys.y))
            rows = (int2)(min(rows.x, r), r + 1);
    }
    return split_range(p, tile, group_range(rows, bounds + 2));
}

// Turns the products into the weights as applied, and the gradient of those into that of the
// products.
INLINE void differentiate_tile(int id, const score_data *data, local tile_state *state, int key,
                               int shown, float4 *weights, float4 *grads)
{
    int seen = 0;
    NO_UNROLL
    for (int r = 0; r < OPAQUE(ITEM_ROWS); r++) {
        const score_params options = read_options(&state->params.forward.score), *p = &options;
        const score_row row = read_row(state->rows + OWN_ROW(r));
        const float4 adjusted = adjust_four(p, data, &row, key, shown, weights[0]);
        const float4 weight =
            recomputed_weights(adjusted, state->shift[OWN_ROW(r)]) * state->factor[OWN_ROW(r)];
        const float4 kept = p->flags & SCORE_DROPOUT
                                ? weight_factors(p, dropout_key(&p->dropout), &row, key)
                                : (float4)1;
        const float4 grad = weight * (grads[0] * kept - state->mean[OWN_ROW(r)]) *
                            (p->scale * cap_slope(p, weights[0] * p->scale));
        const int4 hidden = adjusted == -INFINITY; // behind such a key, k and v may be NaN
        seen |= seen_bits(adjusted);
        rotate_rows(weights, hidden ? (float4)0 : weight * kept);
        rotate_rows(grads, hidden ? (float4)0 : grad);
    }
    atomic_or(&state->seen[ITEM_X], seen);
}

INLINE void fetch_rows(int id, piece *ahead, const operand *b, const int width, int first)
{
    FOR_PIECES (right_stage(b->type, STEPS_FOR(width), width))
        ahead[n] = fetch_piece(b, INTERLEAVED(first + PIECE_ROW, ITEM_ROWS, DOWN), PIECE_COLUMN,
                               b->size % (4 * ACROSS) == 0);
}

// sums[4][width] += scores^T b, for keys 4Y to 4Y + 3. A stage has all the rows of some work-items.
// It `clears` the NaN in q: a row that sees a key has already spread it through its scores.
INLINE void add_weighted_rows(int id, float4 *sums, const int width, const float4 *scores,
                              const operand *b, const bool clears, double_buffer *staging)
{
    const int steps = STEPS_FOR(width);
    const stage shape = right_stage(b->type, steps, width);
    piece ahead[LARGER(RIGHT_AHEAD(HEAD_WIDTH, TYPE_F32), RIGHT_AHEAD(VALUE_WIDTH, TYPE_F32))];
    fetch_rows(id, ahead, b, width, 0);
    NO_UNROLL
    for (int first = 0; first < OPAQUE(TILE_ROWS); first += steps) {
        local float4 *left = next_slot(staging), *right = left + steps * ACROSS;
        if (ITEM_Y * ITEM_ROWS / steps * steps == first) {
            UNROLL
            for (int r = 0; r < ITEM_ROWS; r++)
                left[(ITEM_Y * ITEM_ROWS % steps + r) * ACROSS + ITEM_X] = scores[r];
        }
        FOR_PIECES (shape) {
            local float4 *own = right + PIECE_ROW * shape.row_pitch + PIECE_COLUMN / 4;
            UNROLL
            for (int four = 0; four < 2; four++) {
                const float4 values = unpack(b->type, ahead[n], four);
                if (four < each / 4)
                    own[four] = !clears ? values : nonfinite_bits(values) != 0 ? (float4)0 : values;
            }
        }
        barrier(CLK_LOCAL_MEM_FENCE);
        if (first + steps < TILE_ROWS)
            fetch_rows(id, ahead, b, width, first + steps);
        left += ITEM_Y;
        right += ITEM_X;
        FOR_STAGE (step, steps) {
            const float4 keys = left[step * ACROSS];
            UNROLL
            for (int c = 0; c < width; c++) {
                const float4 row = right[(step * width + c) * ACROSS];
                sums[c] += keys.x * row;
                sums[width + c] += keys.y * row;
                sums[2 * width + c] += keys.z * row;
                sums[3 * width + c] += keys.w * row;
            }
        }
    }
}

// q_sums += grads x K, as many columns at a time as the work-items are wide, to spare registers.
INLINE void add_to_queries(int id, global float4 *q_sums, int rows, const float4 *grads,
                           operand keys, local const tile_state *state, double_buffer *staging)
{
    NO_UNROLL
    for (int c = 0; c < OPAQUE(HEAD_WIDTH); c++) {
        piece ahead[RIGHT_AHEAD(1, KV_TYPE)];
        float4 sums[ITEM_ROWS];
        keys.first_column = c * 4 * ACROSS;
        fetch_keys(id, ahead, &keys, 1, 0);
        CLEAR(sums, ITEM_ROWS);
        add_weighted_keys(id, sums, 1, grads, &keys, ahead, state->seen, staging);
        UNROLL
        for (int r = 0; r < ITEM_ROWS; r++)
            if (OWN_ROW(r) < rows && OWN_COLUMN(c) < HEAD_SIZE)
                q_sums[state->sum_starts[OWN_ROW(r)] + OWN_COLUMN(c) / 4] += sums[r];
    }
}

// A split of the walk writes batch items of its own.
INLINE void store_keys(int id, const attention_params *p, const attention_tile *tile, int2 keys,
                       const view_params *view, global void *grad, const int size,
                       const float4 *sums)
{
    const int width = WIDTH_OF(size), item = tile->split * p->score.items + tile->item;
    UNROLL
    for (int c = 0; c < width; c++) {
        float4 column[4] = {sums[c], sums[width + c], sums[2 * width + c], sums[3 * width + c]};
        NO_UNROLL
        for (int key = keys.x + 4 * ITEM_Y; key < min(keys.x + 4 * ITEM_Y + 4, keys.y); key++) {
            store_four(view->type, grad, index_of(view, item, tile->kv_head, key, 0), OWN_COLUMN(c),
                       size, column[0]);
            rotate_fours(column, 4, 0);
        }
    }
}

// q_grad is packed f32 [key_tiles, B, H, Lq, D rounded up to 4].
KERNEL backward_gpu(long first_group, DISTINCT_SCORE_ARGUMENTS(backward_params, BACKWARD_BUFFERS))
{
    local float4 slots[2 * SLOT];
    local tile_state state;
    double_buffer staging = {slots, SLOT, 0};
    int id = LOCAL_ID;

    if (LOCAL_ID == 0)
        state.params = p;
    barrier(CLK_LOCAL_MEM_FENCE);
    const attention_params first = read_params(&state.params.forward), *forward = &p.forward;
    const score_data data = SCORE_DATA;
    const int copy = GROUP_ID % p.key_tiles, first_key = p.first_key + copy * TILE_COLUMNS;
    const int2 keys = (int2)(first_key, min(first_key + TILE_COLUMNS, forward->score.keys));
    attention_tile tile = whole_key_head(&first, &data, GROUP_ID / p.key_tiles);
    const int2 walk = rows_to_visit(&first, &data, &tile, keys, state.bounds);

    const int shown =
        shown_keys(&state.params.forward.score, &data, tile.item, keys.x + 4 * ITEM_X);

    float4 k_sums[4 * HEAD_WIDTH], v_sums[4 * VALUE_WIDTH];
    CLEAR(k_sums, 4 * HEAD_WIDTH);
    CLEAR(v_sums, 4 * VALUE_WIDTH);
    for (int start = walk.x; start < walk.y; start += TILE_ROWS) {
        id = FRESH_ID(start);
        tile.first_row = start;
        tile.rows = min(TILE_ROWS, walk.y - start);
        list_rows(id, &data, &tile, copy, terms, &state);
        const operand q_rows = {Q_TYPE, HEAD_SIZE, IS_ALIGNED(forward, Q_TYPE, HEAD_SIZE),
                                true,   q,         state.q_starts},
                      grad_rows = {TYPE_F32, VALUE_SIZE, IS_ALIGNED(forward, TYPE_F32, VALUE_SIZE),
                                   true,     out_grad,   state.grad_starts},
                      k_rows = key_operand(&forward->k, k, HEAD_SIZE,
                                           IS_ALIGNED(forward, KV_TYPE, HEAD_SIZE), &tile, keys, 0),
                      v_rows =
                          key_operand(&forward->v, v, VALUE_SIZE,
                                      IS_ALIGNED(forward, KV_TYPE, VALUE_SIZE), &tile, keys, 0);
        float4 weights[ITEM_ROWS], grads[ITEM_ROWS];
        CLEAR(grads, ITEM_ROWS);
        multiply_rows(id, weights, &q_rows, &k_rows, &staging);
        if (GRADS != GRAD_V)
            multiply_rows(id, grads, &grad_rows, &v_rows, &staging);
        differentiate_tile(id, &data, &state, keys.x + 4 * ITEM_X, shown, weights, grads);
        if (GRADS & GRAD_V)
            add_weighted_rows(id, v_sums, VALUE_WIDTH, weights, &grad_rows, false, &staging);
        if (GRADS & GRAD_K) // its barriers also complete `seen`
            add_weighted_rows(id, k_sums, HEAD_WIDTH, grads, &q_rows, true, &staging);
        if (GRADS & GRAD_Q)
            add_to_queries(id, q_grad, tile.rows, grads, k_rows, &state, &staging);
    }

    id = LOCAL_ID;
    const backward_params last = read_backward_params(&state);
    if (GRADS & GRAD_K && last.head_grad.type != TYPE_ABSENT)
        store_keys(id, &last.forward, &tile, keys, &last.head_grad, k_grad, HEAD_SIZE, k_sums);
    if (GRADS & GRAD_V && last.v_grad.type != TYPE_ABSENT)
        store_keys(id, &last.forward, &tile, keys, &last.v_grad, v_grad, VALUE_SIZE, v_sums);
}
