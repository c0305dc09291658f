// The online softmax of the GPU kernels, on a block of scores in local memory.
//
// The includer defines ROWS, KEYS and SCORE_PITCH: the block is [KEYS][SCORE_PITCH] floats. Each
// work-item has one row and a part of the keys, so the options cost the registers of one row.
#include "attention.cl"

#define PARTS (TEAM / ROWS)
#define SOFTMAX_ROW (MEMBER % ROWS)
#define SOFTMAX_PART (MEMBER / ROWS)

typedef struct {
    score_row row;
    float largest; // of the whole row so far
    float sum;     // of this work-item's part
} softmax_state;

INLINE float4 read_keys(local const float *scores, int key)
{
    scores += key * SCORE_PITCH + SOFTMAX_ROW;
    return (float4)(scores[0], scores[SCORE_PITCH], scores[2 * SCORE_PITCH],
                    scores[3 * SCORE_PITCH]);
}

INLINE void write_keys(local float *scores, int key, float4 values)
{
    scores += key * SCORE_PITCH + SOFTMAX_ROW;
    scores[0] = values.x;
    scores[SCORE_PITCH] = values.y;
    scores[2 * SCORE_PITCH] = values.z;
    scores[3 * SCORE_PITCH] = values.w;
}

// Starts this work-item's row, and returns the range of keys that the work-group must visit.
// `bounds` holds four integers.
INLINE int2 begin_softmax(const attention_params *p, const score_data *data,
                          const attention_unit *unit, softmax_state *state, local int *bounds)
{
    state->row = unit_row(p, data, unit, SOFTMAX_ROW);
    state->largest = -INFINITY;
    state->sum = 0;
    if (MEMBER < 4)
        bounds[MEMBER] = MEMBER % 2 ? 0 : INT_MAX;
    barrier(CLK_LOCAL_MEM_FENCE);
    if (SOFTMAX_PART == 0 && state->row.first < state->row.end) {
        atomic_min(&bounds[0], state->row.first);
        atomic_max(&bounds[1], state->row.end);
    }
    barrier(CLK_LOCAL_MEM_FENCE);
    int2 range = split_range(p, unit, (int2)(bounds[0], bounds[1]));
    // Padding at either end of a key mask is skipped.
    int2 shown = range;
    if (p->score.flags & SCORE_KEY_MASK) {
        shown = NO_KEYS;
        for (int key = range.x + MEMBER; key < range.y; key += TEAM)
            if (key_mask_shows(&p->score, data, unit->item, key))
                shown = (int2)(min(shown.x, key & ~15), key + 1);
    }
    if (MEMBER == 0 || p->score.flags & SCORE_KEY_MASK) {
        atomic_min(&bounds[2], shown.x);
        atomic_max(&bounds[3], shown.y);
    }
    barrier(CLK_LOCAL_MEM_FENCE);
    range = (int2)(bounds[2], bounds[3]);
    state->row.end = min(state->row.end, range.y);
    return range;
}

// Turns the products of the keys from `start` on into weights, and leaves in keep[ROWS] what each
// row's earlier output shrinks by. `exchange` holds TEAM floats. Starts and ends with a barrier.
INLINE void softmax_block(const score_params *p, const score_data *data, softmax_state *state,
                          int start, local float *scores, local float *exchange, local float *keep)
{
    const score_rows lanes = in_every_lane(&state->row);
    float largest = state->largest;
    barrier(CLK_LOCAL_MEM_FENCE);
    NO_UNROLL
    for (int j = SOFTMAX_PART * 4; j < KEYS; j += PARTS * 4) {
        const float4 adjusted = adjust_scores(p, p->flags, data, &lanes, start + j + LANE_INDEX,
                                              read_keys(scores, j) * p->scale);
        write_keys(scores, j, adjusted);
        largest = fmax(largest, lane_max(adjusted));
    }
    exchange[MEMBER] = largest;
    barrier(CLK_LOCAL_MEM_FENCE);
    for (int part = 0; part < PARTS; part++)
        largest = fmax(largest, exchange[part * ROWS + SOFTMAX_ROW]);

    const float shift = SOFTMAX_SHIFT(largest), shrink = exp(state->largest - shift);
    state->largest = largest;
    state->sum *= shrink;
    if (SOFTMAX_PART == 0)
        keep[SOFTMAX_ROW] = shrink;
    NO_UNROLL
    for (int j = SOFTMAX_PART * 4; j < KEYS; j += PARTS * 4) {
        float4 weights = exp2((read_keys(scores, j) - shift) * M_LOG2E_F);
        state->sum += lane_sum(weights);
        if (p->flags & SCORE_DROPOUT)
            weights *= weight_factors(p, dropout_key(&p->dropout), &state->row, start + j);
        write_keys(scores, j, weights);
    }
    barrier(CLK_LOCAL_MEM_FENCE);
}

// Leaves each row's last factor in factors[ROWS], and where its output goes in starts[ROWS].
INLINE void end_softmax(const attention_params *p, const score_data *data,
                        const attention_unit *unit, const softmax_state *state,
                        local float *exchange, local float *factors, local long *starts,
                        global float *lse, global float2 *totals)
{
    barrier(CLK_LOCAL_MEM_FENCE);
    exchange[MEMBER] = state->sum;
    barrier(CLK_LOCAL_MEM_FENCE);
    if (MEMBER < unit->rows) {
        float sum = 0;
        for (int part = 0; part < PARTS; part++)
            sum += exchange[part * ROWS + MEMBER];
        factors[MEMBER] =
            finish_row(p, data, unit->split, &state->row, state->largest, sum, lse, totals);
        starts[MEMBER] = out_start(p, unit->split, &state->row);
    }
    barrier(CLK_LOCAL_MEM_FENCE);
}
