// The online softmax of the GPU kernels. The includer defines ROWS, KEYS and SCORE_PITCH: the block
// of scores is [KEYS][SCORE_PITCH] floats.
#define QUERIES ROWS
#define SCORE_AT(row, key) ((key)*SCORE_PITCH + (row))
#include "gpu_scores.cl"

typedef struct {
    local score_row *row;
    local score_params *options;
    float largest; // of the whole row so far
    float sum;     // of this work-item's part
} softmax_state;

// Starts this work-item's row, and returns the range of keys that the work-group must visit.
// `rows` and `q_starts` are filled in for all ROWS; `bounds` holds four integers.
INLINE int2 begin_softmax(const attention_params *p, const score_data *data,
                          const attention_tile *tile, softmax_state *state,
                          local score_params *options, local score_row *rows, local long *q_starts,
                          local int *bounds)
{
    score_row row = tile_row(p, data, tile, SCORE_ROW);
    state->row = rows + SCORE_ROW;
    state->options = options;
    if (LOCAL_ID == 0)
        *options = p->score;
    state->largest = -INFINITY;
    state->sum = 0;
    const int2 range = keys_to_visit(p, data, tile, &row, bounds);
    row.end = min(row.end, range.y);
    if (SCORE_PART == 0) {
        *state->row = row;
        q_starts[SCORE_ROW] = row_start(&p->q, &row);
    }
    barrier(CLK_LOCAL_MEM_FENCE);
    return range;
}

// Turns the products of the keys from `start` on into weights, and leaves in keep[ROWS] what each
// row's earlier output shrinks by. `exchange` holds GROUP_SIZE floats. Starts and ends with a
// barrier.
INLINE void softmax_block(const score_data *data, softmax_state *state, int start,
                          local float *scores, local float *exchange, local float *keep)
{
    barrier(CLK_LOCAL_MEM_FENCE);
    float largest = state->largest;
    FOR_OWN_KEYS (j) {
        const score_params options = read_options(state->options), *p = &options;
        const score_row row = read_row(state->row);
        const score_rows lanes = in_every_lane(&row);
        const float4 adjusted = adjust_scores(p, p->flags, data, &lanes, start + j + LANE_INDEX,
                                              read_keys(scores, j) * p->scale);
        write_keys(scores, j, adjusted);
        largest = fmax(largest, lane_max(adjusted));
    }
    exchange[LOCAL_ID] = largest;
    barrier(CLK_LOCAL_MEM_FENCE);
    UNROLL_BY(4)
    for (int part = 0; part < PARTS; part++)
        largest = fmax(largest, exchange[part * ROWS + SCORE_ROW]);

    const float shift = SOFTMAX_SHIFT(largest), shrink = exp(state->largest - shift);
    state->largest = largest;
    state->sum *= shrink;
    if (SCORE_PART == 0)
        keep[SCORE_ROW] = shrink;
    FOR_OWN_KEYS (j) {
        const score_params options = read_options(state->options), *p = &options;
        float4 weights = exp2((read_keys(scores, j) - shift) * M_LOG2E_F);
        state->sum += lane_sum(weights);
        if (p->flags & SCORE_DROPOUT) {
            const score_row row = read_row(state->row);
            weights *= weight_factors(p, dropout_key(&p->dropout), &row, start + j);
        }
        write_keys(scores, j, weights);
    }
    barrier(CLK_LOCAL_MEM_FENCE);
}

// Leaves each row's last factor in factors[ROWS], and where its output goes in starts[ROWS].
INLINE void end_softmax(const attention_params *p, const score_data *data,
                        const attention_tile *tile, const softmax_state *state,
                        local float *exchange, local float *factors, local long *starts,
                        global float *lse, global float2 *totals)
{
    barrier(CLK_LOCAL_MEM_FENCE);
    exchange[LOCAL_ID] = state->sum;
    barrier(CLK_LOCAL_MEM_FENCE);
    if (LOCAL_ID < tile->rows) {
        const score_row row = read_row(state->row);
        float sum = 0;
        NO_UNROLL
        for (int part = 0; part < PARTS; part++)
            sum += exchange[part * ROWS + LOCAL_ID];
        factors[LOCAL_ID] =
            finish_row(p, data, tile->split, &row, state->largest, sum, lse, totals);
        starts[LOCAL_ID] = out_start(p, tile->split, &row);
    }
    barrier(CLK_LOCAL_MEM_FENCE);
}
