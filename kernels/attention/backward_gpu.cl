// The fused backward pass for GPUs. It recomputes the weights a block at a time.
//
// GRADS says which gradients it makes. For q's, a work-group takes ROWS rows through their keys;
// for k's and v's, ROWS keys through the rows that see them. So each sum has one owner and stays in
// registers, and no atomics are needed. A split of the walk writes its own batch items.
#include "gpu_products.cl"

#define BY_KEY (GRADS != GRAD_Q)
#if BY_KEY
#define QUERIES COLUMNS
#define KEYS ROWS
#define SCORE_AT(row, key) ((row)*ROW_PITCH * 4 + (key))
#else
#define QUERIES ROWS
#define KEYS COLUMNS
#define SCORE_AT(row, key) ((key)*ROW_PITCH * 4 + (row))
#endif
#include "gpu_scores.cl"

#define HEAD_WIDTH WIDTH_OF(HEAD_SIZE)
#define VALUE_WIDTH WIDTH_OF(VALUE_SIZE)

typedef struct {
    backward_params params;
    long q_starts[QUERIES], grad_starts[QUERIES];
    score_row rows[QUERIES];
    float shift[QUERIES], factor[QUERIES], mean[QUERIES]; // as in row_terms.cl
} block_rows;

// As read_options(): the kernel's own copy would hold registers all through the walk.
INLINE backward_params read_params(local const block_rows *block)
{
    read_mem_fence(CLK_LOCAL_MEM_FENCE);
    backward_params params = block->params;
    params.forward.score.flags &= OPTIONS;
    return params;
}

// Lists the tile's rows. Those past its end see no key, and none sees one from `end` on.
INLINE void list_rows(const score_data *data, const attention_tile *tile, int end,
                      global const float4 *terms, local block_rows *block)
{
    NO_UNROLL
    for (int r = LOCAL_ID; r < OPAQUE(QUERIES); r += GROUP_SIZE) {
        const backward_params params = read_params(block), *p = &params;
        score_row row = tile_row(&p->forward, data, tile, r);
        const float4 own = terms[totals_index(&p->forward.score, 0, &row)];
        row.end = r < tile->rows ? min(row.end, end) : 0;
        block->rows[r] = row;
        block->q_starts[r] = row_start(&p->forward.q, &row);
        block->grad_starts[r] = row_start(&p->out_grad, &row);
        block->shift[r] = own.x;
        block->factor[r] = own.y;
        block->mean[r] = own.z;
    }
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

// Turns the block's products into what the gradient needs. For v's that is the weights as applied.
// Otherwise it is the weights times the cap's slope, negated where dropout took them. With neither
// option the two are the same, and only then may one run make both k's and v's.
INLINE void weigh_block(const score_data *data, local const block_rows *block, int first_key,
                        local float *scores)
{
    FOR_OWN_KEYS (j) {
        const score_params options = read_options(&block->params.forward.score), *p = &options;
        const score_row row = read_row(block->rows + SCORE_ROW);
        const score_rows lanes = in_every_lane(&row);
        const float4 scaled = read_keys(scores, j) * p->scale;
        const float4 adjusted =
            adjust_scores(p, p->flags, data, &lanes, first_key + j + LANE_INDEX, scaled);
        float4 weights =
            recomputed_weights(adjusted, block->shift[SCORE_ROW]) * block->factor[SCORE_ROW];
        if (GRADS != GRAD_V)
            weights *= cap_slope(p, scaled);
        write_keys(scores, j, adjusted == -INFINITY ? (float4)0 : weights);
    }
    FOR_OWN_KEYS (j) {
        const score_params options = read_options(&block->params.forward.score), *p = &options;
        if (p->flags & SCORE_DROPOUT) {
            const score_row row = read_row(block->rows + SCORE_ROW);
            const float4 kept = weight_factors(p, dropout_key(&p->dropout), &row, first_key + j);
            const float4 sign = kept == 0 ? (float4)-1 : (float4)1;
            write_keys(scores, j, read_keys(scores, j) * (GRADS == GRAD_V ? kept : sign));
        }
    }
}

// Turns the block into the gradient of the scaled products, given that of the applied weights.
INLINE void differentiate_block(const score_params *p, local const block_rows *block,
                                const float4 *weight_grads, local float4 *scores)
{
    const float kept = p->flags & SCORE_DROPOUT ? p->dropout.factor : 1;
    UNROLL
    for (int column = 0; column < 4; column++) {
        const float4 weights = scores[OWN_SCORES(0, column)];
        const float4 mean =
            BY_KEY ? (float4)block->mean[TILE_X * 4 + column] : vload4(TILE_Y, block->mean);
        const float4 grad = weights < 0 ? (float4)0 : column_of(weight_grads, column) * kept;
        // Behind a hidden key, the value may be NaN.
        scores[OWN_SCORES(0, column)] = weights == 0 ? (float4)0 : fabs(weights) * (grad - mean);
    }
}

// Stores the sums of the work-group's keys, or of its rows, times `factor`.
INLINE void store_sums(const attention_params *p, const attention_tile *tile, int2 keys,
                       local const block_rows *block, const view_params *view, global void *grad,
                       const int size, const float4 *sums, float factor)
{
    const int width = WIDTH_OF(size), item = tile->split * p->score.items + tile->item;
    UNROLL
    for (int r = 0; r < OWN_ROWS; r++) {
        const int own = OWN_ROW(r);
        const long start =
            BY_KEY ? index_of(view, item, tile->kv_head, keys.x + own, 0)
                   : index_of(view, item, block->rows[own].head, block->rows[own].query, 0);
        UNROLL
        for (int c = 0; c < WIDTH_OF(LARGER(HEAD_SIZE, VALUE_SIZE)); c++)
            if (c < width && own < (BY_KEY ? keys.y - keys.x : tile->rows))
                store_four(view->type, grad, start, OWN_COLUMN(c, width), size,
                           sums[r * width + c] * factor);
    }
}

KERNEL backward_gpu(long first_group, SCORE_ARGUMENTS(backward_params, BACKWARD_BUFFERS))
{
    local float4 scores[COLUMNS * ROW_PITCH], stage[STAGE_SIZE(LARGER(HEAD_SIZE, VALUE_SIZE))];
    local block_rows block;
    local int bounds[4];

    p.forward.score.flags &= OPTIONS; // the code of the others, and its registers, fall away
    const attention_params *forward = &p.forward;
    const score_params *score = &forward->score;
    const score_data data = SCORE_DATA;
    if (LOCAL_ID == 0)
        block.params = p;
#if BY_KEY
    const int tiles = CEIL_DIV(score->keys, KEYS), first_key = GROUP_ID % tiles * KEYS;
    const int2 keys = (int2)(first_key, min(first_key + KEYS, score->keys));
    attention_tile tile = whole_key_head(forward, GROUP_ID / tiles);
    const int2 walk = rows_to_visit(forward, &data, &tile, keys, bounds);
#else
    const attention_tile tile = locate_tile(forward, GROUP_ID);
    const score_row row = tile_row(forward, &data, &tile, SCORE_ROW);
    const int2 walk = keys_to_visit(forward, &data, &tile, &row, bounds);
    list_rows(&data, &tile, walk.y, terms, &block);
#endif

    float4 head_sums[OWN_ROWS * HEAD_WIDTH], v_sums[OWN_ROWS * VALUE_WIDTH];
    CLEAR_SUMS(head_sums, HEAD_WIDTH);
    CLEAR_SUMS(v_sums, VALUE_WIDTH);
    for (int start = walk.x; start < walk.y; start += COLUMNS) {
#if BY_KEY
        tile.first_row = start;
        tile.rows = min(QUERIES, walk.y - start);
        list_rows(&data, &tile, keys.y, terms, &block);
#else
        const int2 keys = (int2)(start, walk.y);
#endif
        const operand_rows q_rows = {Q_TYPE, HEAD_SIZE, q, true, block.q_starts},
                           grad_rows = {p.out_grad.type, VALUE_SIZE, out_grad, true,
                                        block.grad_starts},
                           k_rows = key_rows(&forward->k, k, HEAD_SIZE, &tile, keys),
                           v_rows = key_rows(&forward->v, v, VALUE_SIZE, &tile, keys);
        float4 products[OWN_ROWS];
        multiply_rows(products, BY_KEY ? &k_rows : &q_rows, BY_KEY ? &q_rows : &k_rows, stage);
        store_products(scores, products);
        barrier(CLK_LOCAL_MEM_FENCE);
        weigh_block(&data, &block, keys.x, (local float *)scores);
        if (GRADS & GRAD_V)
            add_weighted_rows(v_sums, VALUE_WIDTH, scores, &grad_rows, KEEP_NONFINITE, stage);
        if (GRADS != GRAD_V) {
            multiply_rows(products, BY_KEY ? &v_rows : &grad_rows, BY_KEY ? &grad_rows : &v_rows,
                          stage);
            differentiate_block(score, &block, products, scores);
            // A NaN in q or k has already spread through every score that it is seen in.
            add_weighted_rows(head_sums, HEAD_WIDTH, scores, BY_KEY ? &q_rows : &k_rows,
                              CLEAR_NONFINITE, stage);
        }
    }

    barrier(CLK_LOCAL_MEM_FENCE);
#if !BY_KEY
    const int2 keys = walk;
#endif
    const backward_params last = read_params(&block);
    if (GRADS != GRAD_V)
        store_sums(&last.forward, &tile, keys, &block, &last.head_grad, BY_KEY ? k_grad : q_grad,
                   HEAD_SIZE, head_sums, last.forward.score.scale);
    if (GRADS & GRAD_V)
        store_sums(&last.forward, &tile, keys, &block, &last.v_grad, v_grad, VALUE_SIZE, v_sums, 1);
}
